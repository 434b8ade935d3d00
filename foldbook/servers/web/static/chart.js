// The context's size over time, stacked by kind, with a mark wherever it was cut.

import { KINDS, byId, compact, count, dotted, el, plural, swatch, time } from "./dom.js";

const PLOT = { left: 44, right: 10, top: 22, bottom: 20 };
const MARK_REACH = 14; // a click this many pixels from a mark means that mark
const MARK_SPACING = 7;
const MARKS = {
  fold: { sign: "▼", label: "fold or compaction", outline: "m-6 -5h12l-6 11z" },
  rewind: { sign: "◆", label: "rewind or edit", outline: "m0 -5l5 5l-5 5l-5 -5z" },
  sweep: { sign: "●", label: "sweep", outline: "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0 -10 0" },
  unsweep: { sign: "○", label: "unsweep", outline: "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0 -8 0" },
};
const MARK_NAMES = {
  fold: "Summary added", reactivate: "Block reactivated", retire: "Messages left", replace: "Messages replaced",
  deactivate: "Block deactivated", sweep: "Sweep", unsweep: "Unsweep",
};

let plotted = { points: [], marks: [] };
let cursorAt = 1;

const lastPlotted = () => plotted.points.at(-1)?.version ?? 1;
const plotWidth = () => byId("plot").clientWidth - PLOT.left - PLOT.right;
const plotFloor = () => byId("plot").clientHeight - PLOT.bottom;
// A version has a slot of its own, and begins at the slot's left edge.
const xAt = (version, width = plotWidth()) => PLOT.left + (width * (version - 1)) / lastPlotted();

function shape(tag, attributes, text = "") {
  const node = document.createElementNS(byId("chart").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// The kinds are estimates. They are topped up, or scaled down, to what the provider counted.
function bands({ by_kind, tokens }) {
  const estimated = Object.values(by_kind).reduce((sum, n) => sum + n, 0);
  const scale = Math.min(1, tokens / (estimated || 1));
  const scaled = Object.entries(by_kind).map(([kind, n]) => [kind, Math.round(n * scale)]);
  return { ...Object.fromEntries(scaled), unaccounted: Math.max(0, tokens - estimated) };
}

// A value holds to the end of its version, and slopes only across versions that were not sampled.
function outline(heights, width, yAt) {
  return plotted.points.flatMap(({ version }, n) =>
    [version, version + 1].map((edge) => `${xAt(edge, width).toFixed(1)} ${yAt(heights[n]).toFixed(1)}`));
}

// Leaves out the marks that would be drawn over their neighbours.
function uncrowded(marks, width) {
  let last = -Infinity;
  return marks.filter(({ version }) => xAt(version, width) - last >= MARK_SPACING && (last = xAt(version, width)));
}

function samplingNote({ points, marks }) {
  const drawn = new Set(points.map((point) => point.version));
  if (marks.some((mark) => mark.block && !drawn.has(mark.version))) return "drawn from its peaks, just before compactions";
  return points.some((point) => point.sampled) && "drawn from a sample of its messages";
}

export function drawChart(timeline = plotted) {
  plotted = timeline;
  const { points, marks } = plotted;
  const [width, floor] = [plotWidth(), plotFloor()];
  if (!points.length || width <= 0) return byId("chart").replaceChildren();
  const peak = Math.max(10, ...points.map((point) => point.tokens));
  const unit = 10 ** Math.floor(Math.log10(peak)) / 5;
  const ceiling = Math.ceil(peak / unit) * unit;
  const yAt = (tokens) => floor - ((floor - PLOT.top) * tokens) / ceiling;
  const shapes = [0, ceiling / 2, ceiling].flatMap((tokens) => [
    shape("path", { class: "grid", d: `M${PLOT.left} ${yAt(tokens)}h${width}` }),
    shape("text", { x: PLOT.left - 7, y: yAt(tokens) + 4, "text-anchor": "end" }, compact(tokens)),
  ]);
  shapes.push(shape("text", { x: PLOT.left - 7, y: 10, "text-anchor": "end" }, "tokens"));

  const stacks = points.map(bands);
  const kinds = Object.keys(KINDS).filter((kind) => stacks.some((stack) => stack[kind]));
  let heights = points.map(() => 0);
  for (const kind of kinds) {
    const below = outline(heights, width, yAt).reverse();
    heights = heights.map((height, n) => height + (stacks[n][kind] ?? 0));
    shapes.push(shape("path", { class: `band of-${kind}`, d: `M${[...outline(heights, width, yAt), ...below].join("L")}z` }));
  }
  shapes.push(shape("path", { class: "total", d: `M${outline(heights, width, yAt).join("L")}` }));
  shapes.push(shape("path", { id: "cursor" }), shape("path", { id: "pointer" }));

  const markKinds = Object.keys(MARKS).filter((kind) => marks.some((mark) => mark.kind === kind));
  for (const kind of markKinds.toReversed()) {
    const d = uncrowded(marks.filter((m) => m.kind === kind), width).map((m) => `M${xAt(m.version, width)} 9${MARKS[kind].outline}`);
    shapes.push(shape("path", { class: `mark ${kind}`, d: d.join("") }));
  }
  for (const [point, x, anchor] of [[points[0], 0, "start"], [points.at(-1), width, "end"]]) {
    const label = width > 480 ? dotted(`version ${count(point.version)}`, time(point.at)) : `version ${count(point.version)}`;
    shapes.push(shape("text", { x: PLOT.left + x, y: floor + 15, "text-anchor": anchor }, label));
  }
  byId("chart").replaceChildren(...shapes);
  byId("slider").style.paddingRight = `${width / lastPlotted()}px`; // so that it lines up with the cursor
  byId("legend").replaceChildren(...kinds.toReversed().map((kind) => el("span", swatch(kind), KINDS[kind])));
  byId("marks").replaceChildren(el("span", samplingNote(plotted)),
    ...markKinds.map((kind) => el("span", el(`b.${kind}`, MARKS[kind].sign), ` ${MARKS[kind].label}`)));
  drawCursor();
}

const upright = (version) => `M${xAt(version)} 15V${plotFloor()}`;

export function drawCursor(version = cursorAt) {
  cursorAt = version;
  byId("cursor")?.setAttribute("d", upright(Math.min(version, lastPlotted())));
}

// What the pointer means: a mark if one is near, a compaction before others, or else a version.
function pointedAt(event) {
  const width = plotWidth();
  const x = event.clientX - byId("chart").getBoundingClientRect().left;
  const distance = (mark) => Math.abs(xAt(mark.version, width) - x);
  const near = plotted.marks.filter((mark) => distance(mark) <= MARK_REACH);
  const rank = (mark) => distance(mark) - (mark.block ? MARK_REACH / 2 : 0);
  const [mark] = near.sort((a, b) => rank(a) - rank(b));
  const version = 1 + Math.floor(((x - PLOT.left) / width) * lastPlotted());
  return mark ?? { version: Math.min(lastPlotted(), Math.max(1, version)) };
}

function tooltipLines({ version, kind, event, block, at }) {
  const pointAt = (v) => plotted.points.find((point) => point.version === v);
  if (kind) {
    const [before, after] = [pointAt(version - 1), pointAt(version)];
    return [
      el("b", block ? `Compaction ${block}` : MARK_NAMES[event]),
      el("p.quiet", dotted(`version ${count(version)}`, time(at))),
      before && after && el("p", block ? `at ${plural(before.tokens, "token")}` : `${count(before.tokens)} → ${plural(after.tokens, "token")}`),
      block && el("p.fold", "Click for what it forgot"),
    ];
  }
  const point = plotted.points.findLast((one) => one.version <= version);
  const stack = bands(point);
  return [
    el("b", point.counted && !point.sampled ? plural(point.tokens, "token") : `About ${compact(point.tokens)} tokens`),
    el("p.quiet", dotted(`version ${count(point.version)}`, time(point.at))),
    ...Object.keys(KINDS).reverse().filter((name) => stack[name])
      .map((name) => el("p.bar", el("span", swatch(name), KINDS[name]), compact(stack[name]))),
  ];
}

// `choose` is given a mark, or just a version.
export function wireChart(choose) {
  const [chart, tooltip] = [byId("chart"), byId("tooltip")];
  chart.onclick = (event) => plotted.points.length && choose(pointedAt(event));
  chart.onpointermove = (event) => {
    if (!plotted.points.length) return;
    const target = pointedAt(event);
    const x = xAt(target.version);
    tooltip.replaceChildren(...tooltipLines(target).filter(Boolean));
    tooltip.hidden = false;
    tooltip.style.left = `${Math.max(0, x > plotWidth() / 2 ? x - tooltip.offsetWidth - 14 : x + 14)}px`;
    byId("pointer").setAttribute("d", upright(target.version));
  };
  chart.onpointerleave = () => {
    tooltip.hidden = true;
    byId("pointer")?.removeAttribute("d");
  };
  new ResizeObserver(() => drawChart()).observe(byId("plot"));
}
