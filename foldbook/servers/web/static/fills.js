// The tab that tells what fills the context.

import { KINDS, button, compact, count, el, later, plural, relative, swatch, withProps } from "./dom.js";
import { pagedList } from "./paging.js";
import { link, within } from "./route.js";
import { speakerTag } from "./rows.js";
import { ask } from "./source.js";

const SHARES_SHOWN = 6;

const wholeContext = (at) => ask("context", { at }).then((context) => contextNode(context, at));

export const fillsTab = (at) => later(ask("point", { at }).then((point) => (point.sampled ? sampleNode(point) : wholeContext(at))));

const largestFirst = (shares) => Object.entries(shares).filter(([, n]) => n > 0).sort((a, b) => b[1] - a[1]);
const sumOf = (shares) => shares.reduce((sum, [, n]) => sum + n, 0);
const kindTable = (kinds) => shareTable("By kind", kinds, sumOf(kinds), (kind) => [kind, swatch(kind), KINDS[kind]], kinds.length);

// To read all of a very long view takes seconds, so that waits to be asked for.
async function sampleNode({ version, entries, by_kind }) {
  const readAll = button("", "Read all, for tools and files", () => node.replaceWith(later(wholeContext(version))));
  const node = el("div.fills",
    el("p.notice.bar", `This is from a sample of the view's ${count(entries)} entries.`, readAll),
    await kindTable(largestFirst(by_kind)));
  return node;
}

function meter(kind, share) {
  const bar = el(`i.of-${kind}`);
  bar.style.width = `${100 * share}%`;
  return bar;
}

async function shareTable(title, shares, total, describe, shown = SHARES_SHOWN) {
  const largest = Math.max(...shares.map(([, tokens]) => tokens));
  const line = ([name, tokens]) => {
    const [kind, ...label] = describe(name);
    return el("div.share",
      withProps(el("span.preview", label), { title: name }),
      el("span.meter", meter(kind, tokens / largest)),
      el("span.tokens", tokens < 1e6 ? count(tokens) : compact(tokens)),
      el("span.tokens", tokens < total / 100 ? "<1%" : `${Math.round((100 * tokens) / total)}%`));
  };
  return shares.length > 0 && el("section",
    el("h3.bar", title, el("span.quiet", "tokens")),
    await pagedList(shares.length, [[0, shown]], (start, limit) => shares.slice(start, start + limit).map(line), "names"));
}

// The end of a path says the most.
const fileName = (path) => path.split(/[/\\]/).slice(-2).join("/");

async function contextNode(context, at) {
  const { version, tokens, counted, request, unaccounted, largest } = context;
  const kinds = largestFirst({ ...context.by_kind, unaccounted });
  const total = sumOf(kinds);
  if (!total) return el("p.empty", `The context is empty at version ${count(version)}.`);
  return el("div.fills",
    version !== at && el("p.notice", "A report has this breakdown for some versions, and ",
      link("", within({ v: version, tab: "fills" }), `version ${count(version)}`), " is the nearest. ", el("code", "foldbook serve"), " has all."),
    el("p", el("b.total", plural(tokens, "token")), el("span.quiet", ` at version ${count(version)}, `,
      !counted ? "estimated" : request ? `as counted for request ${count(request)}` : "from the provider's last count")),
    el("div.stack", kinds.map(([kind, n]) => withProps(meter(kind, n / total), { title: KINDS[kind] }))),
    el("div.tables",
      await kindTable(kinds),
      el("div",
        await shareTable("By tool", largestFirst(context.by_tool), total, (tool) => ["result", tool]),
        await shareTable("By file", largestFirst(context.by_file), total, (file) => ["result", fileName(relative(file, context.project))]))),
    el("h3", "The largest entries"),
    el("div.list", largest.map((entry) => link("line", within({ open: entry.ref }),
      el("span.ref", entry.ref), speakerTag(entry.speaker),
      el("span.preview", entry.tool && el("b.tool", entry.tool), entry.file ? relative(entry.file, context.project) : entry.text),
      el("span.tokens", count(entry.tokens), el("small", " tok"))))),
    counted && el("p.quiet", unaccounted >= 0
      ? "The parts are estimates. What they leave of the provider's count is “not accounted for”: instructions and tools that the host did not record, and the estimates' error."
      : `The parts are estimates, and come to ${plural(-unaccounted, "token")} more than the provider's count.`));
}
