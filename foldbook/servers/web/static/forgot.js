// The tab that tells what one compaction took out of the context.

import { compact, count, dotted, el, later, markCurrent, plural, relative, time } from "./dom.js";
import { pagedList } from "./paging.js";
import { link, within } from "./route.js";
import { rowNode } from "./rows.js";
import { ask } from "./source.js";

const CHOICES_AROUND = 6;
const OCCASIONS = { rejection: "you refused a call", answer: "you answered a question" };

function trimmedNode({ cut, cleared }, hasCompactions) {
  if (!cut && !cleared) return el("div", !hasCompactions && el("p.empty", "This session has no fold or compaction, so none has dropped anything."));
  return el("p.notice",
    !hasCompactions && "This session has no fold or compaction. ",
    cut > 0 && `The agent has cut ${plural(cut, "message")} from the start of its history. `,
    cleared > 0 && `The agent has cleared the tool output in ${plural(cleared, "message")}. `,
    "The chart marks when, and a click on a mark shows what left.");
}

// `folds` are the chart's marks of compactions.
export function forgotTab(folds, block) {
  const otherwise = later(ask("trimmed").then((trimmed) => trimmedNode(trimmed, Boolean(block))));
  if (!block) return otherwise;
  const index = folds.findLastIndex((mark) => mark.block === block);
  const isNear = (_, n) => Math.abs(n - index) <= CHOICES_AROUND || n === 0 || n === folds.length - 1;
  const choice = (mark) => markCurrent(
    link("chip", within({ v: mark.version, tab: "forgot", block: mark.block }), mark.block), mark.block === block);
  return el("div",
    folds.length > 1 && el("nav.chips", el("span.quiet", "Compaction"), folds.filter(isNear).map(choice)),
    later(ask("dropped", { block }).then(droppedNode)),
    otherwise);
}

function promptNode({ ref, text, quoted, overlap, kind }, hasSummary) {
  const share = `${Math.round(overlap * 100)}% of its words remain`;
  const isCommand = kind === "command";
  return el(`article.prompt.${quoted || isCommand ? "" : "lost"}`,
    el("div.prose", text),
    el("p.verdict",
      isCommand ? el("span.badge", "a command") : el(`span.badge.${quoted ? "good" : "bad"}`, quoted ? "quoted" : "not quoted"),
      OCCASIONS[kind] && el("span.quiet", OCCASIONS[kind]),
      !quoted && hasSummary && overlap > 0 && el("span.quiet", share),
      link("ref", within({ open: ref }), ref)));
}

async function droppedNode(dropped) {
  const { block, prompts_kept, no_longer_quoted, files, edited_files, has_summary, counted, undone } = dropped;
  const commands = dropped.prompts.filter(({ kind }) => kind === "command");
  const prompts = dropped.prompts.filter(({ kind }) => kind !== "command");
  const lost = prompts.filter((prompt) => !prompt.quoted);
  const figure = (value, label) => el("div.figure", el("b", value), el("span.quiet", label));
  const promptList = (some) => pagedList(some.length, [[0, 100]],
    (start, limit) => some.slice(start, start + limit).map((p) => promptNode(p, has_summary)), "prompts");
  const [summary] = await ask("rows", { keys: block });
  return el("div.dropped",
    undone && el("p.notice", `${block} has since been undone, which gave back all that is listed here.`),
    el("div.figures",
      figure(`${compact(dropped.tokens_before)} → ${compact(dropped.tokens_after)}`, counted ? "tokens" : "tokens, estimated"),
      figure(count(dropped.messages), dropped.messages === 1 ? "message dropped" : "messages dropped"),
      prompts.length ? figure(`${count(lost.length)} of ${count(prompts.length)}`, "prompts not quoted") : figure("0", "prompts dropped"),
      figure(count(files.length), files.length === 1 ? "file gone" : "files gone")),
    el("h3", "Your prompts that left the context"),
    el("p.quiet", !prompts.length ? "None of them left it." : has_summary
      ? "“Quoted” means that the summary has all the words, in a row. Fewer than four must also stand out, as in quotation marks. This compares words, not meaning."
      : "The summary cannot be read, so there is no telling what it kept of them."),
    prompts_kept > 0 && el("p.quiet", `The agent kept ${plural(prompts_kept, "prompt")} beside the summary.`),
    await promptList([...lost, ...prompts.filter((prompt) => prompt.quoted), ...commands]),
    no_longer_quoted.length > 0 && [el("h3", "Quoted by an earlier summary, and not by this one"), await promptList(no_longer_quoted)],
    files.length > 0 && [
      el("h3", "Files that it no longer has"),
      el("ul.files", files.map((file) => el("li", el("code", relative(file, dropped.project)), edited_files.includes(file) && el("span.badge", "edited")))),
    ],
    el("h3", "What it has instead"),
    rowNode(summary),
    el("p.quiet", dotted(time(dropped.at), `version ${count(dropped.version)}`), " · ",
      link("", within({ v: dropped.version - 1, tab: "fills" }), "What filled the context just before?")));
}
