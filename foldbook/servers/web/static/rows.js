// A message or a block: one line that opens to all of it.

import { dataBox } from "./calls.js";
import { compact, count, el, later, marked, plural, withProps } from "./dom.js";
import { finder, firstMatch } from "./matching.js";
import { pagedList } from "./paging.js";
import { link, within } from "./route.js";
import { ask } from "./source.js";

const SPEAKERS = ["user", "assistant", "tool", "host", "summary", "system", "developer"];
const MOST_MARKED = 200;
const STATUS_NOTES = {
  retired: "It has left the conversation.",
  excluded: "A sweep has taken it out of the view.",
  inactive: "It is inactive.",
};

export const speakerTag = (speaker) => el(`span.speaker.${SPEAKERS.includes(speaker) ? `is-${speaker}` : ""}`, speaker);

export function rowNode(row) {
  const blank = row.speaker === "summary" ? "No summary that can be read" : "No text that can be read";
  const node = el("details.row", el("summary",
    el("span.ref", row.ref),
    speakerTag(row.speaker),
    el("span.preview",
      row.failed && el("span.badge.bad", "failed"),
      row.tool && el("b.tool", row.tool),
      row.preview ? el("bdi", row.preview) : el("i.quiet", row.tool ? "" : blank)),
    el("span.note"),
    withProps(el("span.tokens", compact(row.tokens), el("small", " tok")), { title: plural(row.tokens, "token") })));
  let content;
  node.fill = () => {
    content ??= node.appendChild(later(ask("detail", { key: row.key }).then(detailNode)));
    return content.ready;
  };
  node.addEventListener("toggle", node.fill);
  return node;
}

async function detailNode(detail) {
  const { row, parts, images, members, kept_text, callers } = detail;
  const calls = (await Promise.all(callers.map((key) => ask("detail", { key })))).flatMap((caller) => caller.parts);
  const media = parts.filter((part) => part.kind === "media");
  const callOf = (part) => part.kind === "result" && calls.find((c) => c.kind === "call" && c.call_id === part.call_id);
  const readMembers = async (start, limit) => (await ask("members", { key: row.key, start, limit })).rows.map(rowNode);
  return el("div.detail",
    whereabouts(detail),
    parts.filter((part) => part.kind !== "media").map((part) => partNode(part, row.speaker, callOf(part))),
    images.map((src) => withProps(el("img"), { src, alt: `An image in ${row.ref}` })),
    media.length > images.length &&
      el("p.quiet", `${plural(media.length - images.length, "attachment")} not shown: only embedded PNG, JPEG, GIF and WebP images are.`),
    !parts.length && el("p.quiet", "Its source kept no text that can be read."),
    kept_text && section("kept", "What its source kept of the originals", el("pre", kept_text)),
    members > 0 && el("h4", `It stands for ${plural(members, "entry", "entries")}`),
    members > 0 && await pagedList(members, [[0, 20], [members - 10, members]], readMembers, "entries"));
}

function whereabouts({ row, status, block, recorded_at }) {
  return el("p.whereabouts",
    block
      ? el("span", "No longer in the view: ", link("", within({ open: block }), `hidden by ${block}`), " · ",
        link("", within({ tab: "forgot", block }), "what else it dropped"))
      : el("span", STATUS_NOTES[status]),
    row.ref !== "system" && link("arrival", within({ v: recorded_at }), `Arrived at version ${count(recorded_at)}`));
}

const section = (name, label, ...content) => el(`section.part.${name}`, el("h4", label), ...content);

function partNode({ kind, text, tool = "a tool", failed, injected }, speaker, call) {
  const prose = el("div.prose", text || el("i.quiet", kind === "thinking" ? "Encrypted thinking" : "No text that can be read"));
  if (kind === "thinking") return section("of-thinking", "Thinking", prose);
  if (kind === "call") return section("of-call", `Call to ${tool}`, dataBox(text));
  if (kind === "other") return section("of-other", "Data", dataBox(text));
  if (kind === "result") {
    const label = failed ? `Failed: ${tool}` : `Result of ${tool}`;
    return el("div", call && withProps(partNode(call), { className: "part of-call borrowed" }),
      section(failed ? "failed" : "of-result", label, text ? dataBox(text) : el("i.quiet", "No output")));
  }
  if (speaker === "summary") return section("of-summary", "Summary", prose);
  if (speaker === "system" || speaker === "developer") return section("of-system", "System prompt", prose);
  if (injected) return section("of-injected", "Injected by the host", prose);
  return speaker === "assistant" ? section("of-reply", "Reply", prose) : section("of-prompt", "Prompt", prose);
}

// Opens a row, marks a phrase in it, and brings that into sight.
export async function reveal(node, key, phrase) {
  node.open = true;
  node.classList.add("target");
  await node.fill();
  if (phrase && !node.querySelector("mark")) await markPhrase(node, key, finder(phrase));
  node.querySelector("summary").focus({ preventScroll: true });
  (node.querySelector("mark") ?? node.firstChild).scrollIntoView({ block: "center" });
}

async function markPhrase(node, key, find) {
  for (const part of node.querySelectorAll(".part:not(.borrowed)")) {
    const texts = [...part.querySelectorAll("pre, pre span, dt, .prose")].flatMap((box) => [...box.childNodes]);
    for (const text of texts.filter((child) => child instanceof Text)) {
      const spans = find(text.data, MOST_MARKED);
      if (spans.length) text.replaceWith(...marked(text.data, spans));
    }
  }
  if (node.querySelector("mark")) return;
  // The match runs across parts, or through the JSON of a call, so the text is shown as it is stored.
  const { text, kept_text = "" } = await ask("detail", { key });
  const match = firstMatch(text, find) ?? firstMatch(kept_text, find);
  if (match) node.querySelector(".whereabouts").after(section("of-other", "As search reads it", el("pre", marked(match.text, [match.span]))));
}
