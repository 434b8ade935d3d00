// The tab that tells what fills the context.

import { KINDS, count, el, later, plural, swatch, withProps } from "./dom.js";
import { pagedList } from "./paging.js";
import { link, within } from "./route.js";
import { speakerTag } from "./rows.js";
import { ask } from "./source.js";

const SHARES_SHOWN = 6;

export const fillsTab = (at) => later(ask("context", { at }).then((context) => contextNode(context, at)));

function meter(kind, share) {
  const bar = el(`i.of-${kind}`);
  bar.style.width = `${100 * share}%`;
  return bar;
}

async function shareTable(title, shares, total, describe) {
  const largest = Math.max(...shares.map(([, tokens]) => tokens));
  const line = ([name, tokens]) => {
    const [kind, ...label] = describe(name);
    return el("div.share",
      withProps(el("span.preview", label), { title: name }),
      el("span.meter", meter(kind, tokens / largest)),
      el("span.tokens", count(tokens)),
      el("span.tokens", tokens < total / 100 ? "<1%" : `${Math.round((100 * tokens) / total)}%`));
  };
  const shown = title === "By kind" ? shares.length : SHARES_SHOWN;
  return shares.length > 0 && el("section",
    el("h3.bar", title, el("span.quiet", "tokens")),
    await pagedList(shares.length, [[0, shown]], (start, limit) => shares.slice(start, start + limit).map(line), "names"));
}

// The end of a path says the most.
const fileName = (path) => path.split(/[/\\]/).slice(-2).join("/");

async function contextNode(context, at) {
  const { version, tokens, counted, request, unaccounted, largest } = context;
  const sorted = (shares) => Object.entries(shares).filter(([, n]) => n > 0).sort((a, b) => b[1] - a[1]);
  const kinds = sorted({ ...context.by_kind, unaccounted });
  const total = kinds.reduce((sum, [, n]) => sum + n, 0);
  if (!total) return el("p.empty", `The context is empty at version ${count(version)}.`);
  return el("div.fills",
    version !== at && el("p.notice", "A report has this breakdown for some versions, and ",
      link("", within({ v: version, tab: "fills" }), `version ${count(version)}`), " is the nearest. `foldbook serve` has all."),
    el("p", el("b.total", plural(tokens, "token")), el("span.quiet", ` at version ${count(version)}, `,
      !counted ? "estimated" : request ? `as counted for request ${count(request)}` : "from the provider's last count")),
    el("div.stack", kinds.map(([kind, n]) => withProps(meter(kind, n / total), { title: KINDS[kind] }))),
    el("div.tables",
      await shareTable("By kind", kinds, total, (kind) => [kind, swatch(kind), KINDS[kind]]),
      el("div",
        await shareTable("By tool", sorted(context.by_tool), total, (tool) => ["result", tool]),
        await shareTable("By file", sorted(context.by_file), total, (file) => ["result", fileName(file)]))),
    el("h3", "The largest entries"),
    el("div.list", largest.map((entry) => link("line", within({ open: entry.ref }),
      el("span.ref", entry.ref), speakerTag(entry.speaker),
      el("span.preview", entry.tool && el("b.tool", entry.tool), entry.file ?? entry.text),
      el("span.tokens", count(entry.tokens), el("small", " tok"))))),
    counted && el("p.quiet", unaccounted >= 0
      ? "The parts are estimates. What they leave of the provider's count is “not in the transcript”: instructions and tools that the host did not record, and the estimates' error."
      : `The parts are estimates, and come to ${plural(-unaccounted, "token")} more than the provider's count.`));
}
