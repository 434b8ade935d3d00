"use strict";

const byId = (id) => document.getElementById(id);
const { id, title, source, items, steps } = JSON.parse(byId("data").textContent);
const EVENTS_AROUND = 60;
const PLOT = { left: 60, right: 12, top: 14, bottom: 20 };
const SHAPES = {
  fold: "m-6 -5h12l-6 11z",
  rewind: "m0 -6l6 6l-6 6l-6 -6z",
  sweep: "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0 -10 0",
};

let version = steps.findLastIndex((step) => step.added.length || step.removed.length) + 1 || steps.length;
let view = [];

const count = (n) => n.toLocaleString("en");
const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
const time = (step) => new Date(step.at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

// Strings become text nodes here, so nothing from a conversation is ever parsed as markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function viewAt(target) {
  let entries = [];
  for (const { added, removed } of steps.slice(0, target)) {
    if (removed.length) {
      const gone = new Set(removed);
      entries = entries.filter((number) => !gone.has(number));
    }
    for (const [position, number] of added) entries.splice(position, 0, number);
  }
  return entries;
}

// Rows

function row(number, { kind = "", note = "", preview } = {}) {
  const item = items[number];
  const summary = element(
    "summary", "",
    element("span", "ref", item.ref),
    element("span", "role quiet", item.role),
    element("span", "preview", ...(preview ?? [item.text.slice(0, 240)])),
    element("span", "note", note),
    element("span", "quiet", count(item.tokens)),
  );
  const details = element("details", `${kind} ${item.members ? "block" : ""}`, summary);
  details.addEventListener("toggle", () => details.append(content(number)), { once: true });
  return details;
}

function content(number) {
  const { text, members, kept } = items[number];
  const box = element("div", "content", element("pre", "", text));
  if (members?.length) box.append(element("p", "quiet", "It stands for:"), list(members, row));
  if (kept) box.append(element("p", "quiet", "What its source kept:"), element("pre", "", kept));
  const first = steps.findIndex((step) => step.known > number) + 1;
  if (first && first !== version) {
    const button = element("button", "", `Go to version ${count(first)}, where it arrived`);
    button.onclick = () => go(first);
    box.append(button);
  }
  return box;
}

// Shows both ends of a long list, and the middle on request.
function list(numbers, render, head = 30, tail = 70) {
  const rows = (part) => part.map((number) => render(number));
  if (numbers.length <= head + tail + 2) return element("div", "", ...rows(numbers));
  const middle = numbers.slice(head, numbers.length - tail);
  const more = element("button", "more", `Show more (${count(middle.length)} hidden)`);
  more.onclick = () => {
    const expanded = list(middle, render, 200, 200);
    more.replaceWith(expanded);
    expanded.querySelector("summary").focus();
  };
  return element("div", "", ...rows(numbers.slice(0, head)), more, ...rows(numbers.slice(numbers.length - tail)));
}

// Chart

function shape(tag, attributes, text = "") {
  const node = document.createElementNS(byId("chart").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

const plotWidth = () => byId("chart").clientWidth - PLOT.left - PLOT.right;
const xAt = (at, width = plotWidth()) => PLOT.left + (width * (at - 1)) / Math.max(1, steps.length - 1);

function drawChart() {
  const chart = byId("chart");
  const width = plotWidth();
  const floor = chart.clientHeight - PLOT.bottom;
  const peak = steps.reduce((most, step) => Math.max(most, step.tokens), 10);
  const unit = 10 ** Math.floor(Math.log10(peak)) / 5;
  const ceiling = Math.ceil(peak / unit) * unit;
  const yAt = (tokens) => floor - ((floor - PLOT.top) * tokens) / ceiling;
  const shapes = [0, ceiling / 2, ceiling].flatMap((tokens) => [
    shape("path", { class: "grid", d: `M${PLOT.left} ${yAt(tokens)}h${width}` }),
    shape("text", { x: PLOT.left - 8, y: yAt(tokens) + 4, "text-anchor": "end" },
      tokens.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 })),
  ]);
  const line = `M${PLOT.left} ${floor}` +
    steps.map((step, i) => `H${xAt(i + 1, width).toFixed(1)}V${yAt(step.tokens).toFixed(1)}`).join("");
  shapes.push(shape("path", { class: "area", d: `${line}V${floor}z` }), shape("path", { class: "line", d: line }));
  for (const [mark, outline] of Object.entries(SHAPES)) {
    const d = steps.map((step, i) => (step.mark === mark ? `M${xAt(i + 1, width)} ${yAt(step.tokens)}${outline}` : ""));
    shapes.push(shape("path", { class: `mark ${mark}`, d: d.join("") }));
  }
  const labels = width > 640 ? [[0, "start"], [0.5, "middle"], [1, "end"]] : [[1, "end"]];
  for (const [share, anchor] of labels) {
    const at = 1 + Math.round(share * (steps.length - 1));
    shapes.push(shape("text", { x: PLOT.left + share * width, y: floor + 16, "text-anchor": anchor },
      `v${count(at)} · ${time(steps[at - 1])}`));
  }
  chart.replaceChildren(...shapes, shape("path", { id: "cursor", class: "cursor" }));
  drawCursor();
}

function drawCursor() {
  byId("cursor").setAttribute("d", `M${xAt(version)} 0V${byId("chart").clientHeight - PLOT.bottom}`);
}

// The chosen version

function drawEvents() {
  const events = byId("events");
  const hadFocus = events.contains(document.activeElement);
  const start = Math.max(0, version - 1 - EVENTS_AROUND);
  events.replaceChildren(...steps.slice(start, version + EVENTS_AROUND).map((step, i) => {
    const at = start + i + 1;
    const button = element("button", step.mark, element("span", "number", at), element("span", "preview", step.text));
    button.onclick = () => go(at);
    button.tabIndex = at === version ? 0 : -1;
    if (at === version) button.setAttribute("aria-current", "step");
    return element("li", "", button);
  }));
  const current = events.querySelector("[aria-current]");
  events.scrollTop = current.offsetTop - Math.min(events.clientHeight / 2, 160);
  if (hadFocus) current.focus({ preventScroll: true });
}

function go(target) {
  version = Math.min(steps.length, Math.max(1, Math.round(target) || 1));
  view = viewAt(version);
  const step = steps[version - 1];
  const added = new Set(step.added.map(([, number]) => number));
  const change = step.tokens - (steps[version - 2]?.tokens ?? 0);
  byId("slider").value = byId("version").value = version;
  byId("sentence").textContent = step.text;
  byId("stamp").textContent = [
    time(step), `by ${step.actor}`, step.reason, `${change < 0 ? "−" : "+"}${plural(Math.abs(change), "token")}`,
  ].filter(Boolean).join(" · ");
  byId("added").replaceChildren(list([...added], (n) => row(n, { kind: "added", note: "+ entered" }), 2, 2));
  byId("removed").replaceChildren(list(step.removed, (n) => row(n, { kind: "removed", note: "− left" }), 2, 2));
  byId("view-heading").textContent =
    `The view at version ${count(version)}: ${plural(view.length, "entry", "entries")}, ${plural(step.tokens, "token")}`;
  byId("view").replaceChildren(list(view, (n) => row(n, added.has(n) ? { kind: "added", note: "new" } : {})));
  for (const [name, direction] of [["previous", -1], ["next", 1]]) {
    byId(name).setAttribute("aria-disabled", !steps[version - 1 + direction]);
    byId(`${name}-mark`).setAttribute("aria-disabled", markFrom(direction) === version);
  }
  drawCursor();
  drawEvents();
  drawHits();
}

function markFrom(direction) {
  for (let at = version + direction; steps[at - 1]; at += direction) {
    if (steps[at - 1].mark) return at;
  }
  return version;
}

// Search

let pattern = null;
let hits = [];

function search() {
  const words = byId("search").value;
  pattern = words ? new RegExp(words.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "iu") : null;
  hits = pattern ? [...items.keys()].filter((n) => pattern.test(items[n].text) || items[n].ref === words) : [];
  drawHits();
}

function drawHits() {
  byId("results").hidden = !pattern;
  if (!pattern) return;
  const whereabouts = new Map(view.map((number) => [number, "in view"]));
  for (const top of view) {
    const pending = [top];
    while (pending.length) {
      for (const member of items[pending.pop()].members ?? []) {
        if (whereabouts.has(member)) continue;
        whereabouts.set(member, `under ${items[top].ref}`);
        pending.push(member);
      }
    }
  }
  byId("results-heading").textContent = `${plural(hits.length, "match", "matches")}, as of version ${count(version)}`;
  byId("hits").replaceChildren(list(hits, (number) => row(number, {
    note: whereabouts.get(number) ?? (number < steps[version - 1].known ? "out of view" : "not yet said"),
    preview: excerpt(items[number].text),
  }), 8, 4));
}

function excerpt(text) {
  const match = pattern.exec(text);
  if (!match) return [text.slice(0, 240)];
  const start = Math.max(0, match.index - 24);
  const end = match.index + match[0].length;
  return [(start ? "…" : "") + text.slice(start, match.index), element("mark", "", match[0]), text.slice(end, end + 160)];
}

// Wiring

document.title = `${title ?? id} · Foldbook audit`;
byId("title").textContent = title ?? id;
byId("about").textContent = [
  `Session ${id}`, plural(steps.length, "event"), source && `reconstructed from ${source}`,
].filter(Boolean).join(" · ");
byId("slider").max = byId("version").max = steps.length;
byId("versions").textContent = `of ${count(steps.length)}`;
byId("slider").oninput = byId("version").onchange = (event) => go(Number(event.target.value));
byId("previous").onclick = () => go(version - 1);
byId("next").onclick = () => go(version + 1);
byId("previous-mark").onclick = () => go(markFrom(-1));
byId("next-mark").onclick = () => go(markFrom(1));
byId("search").oninput = search;
byId("chart").onclick = (event) => {
  const x = event.clientX - byId("chart").getBoundingClientRect().left;
  go(1 + ((x - PLOT.left) / plotWidth()) * (steps.length - 1));
};
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=range])")) return;
  const inEvents = byId("events").contains(event.target);
  const direction = { ArrowLeft: -1, ArrowRight: 1, ...(inEvents && { ArrowUp: -1, ArrowDown: 1 }) }[event.key];
  if (direction) go(event.shiftKey ? markFrom(direction) : version + direction);
  else if (event.key === "/") byId("search").focus();
  else return;
  event.preventDefault();
};
window.onresize = drawChart;
drawChart();
go(version);
