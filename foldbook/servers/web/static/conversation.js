// The tab with the view at one version, under the event that made it so.

import { count, dotted, el, plural, time } from "./dom.js";
import { pagedList } from "./paging.js";
import { link, within } from "./route.js";
import { reveal, rowNode } from "./rows.js";
import { ask } from "./source.js";

const SHORT_VIEW = 100;
const FIRST_ROWS = 6;
const LAST_ROWS = 40;
const NEIGHBOURS = 12;
const MOST_ROWS_KEPT = 2000;

// Rows are used again from one version to the next, so that what is open stays open.
let keptRows = new Map();
let openedStretches = [];

export function forgetRows() {
  keptRows = new Map();
  openedStretches = [];
}

function keptRow(row, note) {
  const name = row.ref === "system" ? `system ${row.tokens} ${row.preview}` : row.key;
  if (!keptRows.has(name)) keptRows.set(name, rowNode(row));
  // It moves when the whole list is ready. Until then this stands in for it.
  return Object.assign(el("div.slot"), { row: keptRows.get(name), note });
}

function fillSlots(parent) {
  for (const slot of parent.querySelectorAll(".slot")) slot.replaceWith(placed(slot));
}

function placed({ row, note }) {
  row.classList.remove("target");
  row.querySelector(".note").textContent = note ?? "";
  return row;
}

function movedList(keys, label) {
  const read = async (start, limit) =>
    (await ask("rows", { keys: keys.slice(start, start + limit).join("\n") })).map(rowNode);
  return keys.length > 0 && pagedList(keys.length, [[0, 2], [keys.length - 1, keys.length]], read, "entries")
    .then((list) => el("div", el("h4", `${label}: ${plural(keys.length, "entry", "entries")}`), list));
}

async function changeCard(change) {
  const block = change.kind === "fold" && change.removed.length > 0 && change.recorded[0]?.split(" ")[1];
  return el("section.change",
    Object.assign(el("p", change.text), { id: "sentence" }),
    el("p.quiet", dotted(`Version ${count(change.version)}`, time(change.at), `by ${change.actor}`, change.reason),
      block && [" · ", link("", within({ v: change.version, tab: "forgot", block }), "What did it forget?")]),
    await movedList(change.added.map(([, key]) => key), "Entered"),
    await movedList(change.removed, "Left"));
}

// `sighting` is a row to open, and `phrase` what to mark in it.
export async function conversationTab(at, sighting, phrase) {
  const [[change], { total }, [system, sought]] = await Promise.all([
    ask("changes", { start: at, limit: 1 }),
    ask("view", { at, start: 0, limit: 0 }),
    ask("rows", { keys: [`system ${at}`, ...(sighting ? [sighting.key] : [])].join("\n") }),
  ]);
  if (keptRows.size > MOST_ROWS_KEPT) forgetRows();
  const position = sighting?.version === at ? sighting.position : undefined;
  const added = new Set(change.added.map(([, key]) => key));
  let isShown = false;
  const read = async (start, limit) => (await ask("view", { at, start, limit })).rows
    .map((row) => keptRow(row, added.has(row.key) ? "new" : ""))
    .map((slot) => (isShown ? placed(slot) : slot));
  const around = position === undefined ? [total - LAST_ROWS, total] : [position - NEIGHBOURS, position + NEIGHBOURS + 1];
  const stretches = [[0, total <= SHORT_VIEW ? total : FIRST_ROWS], around, ...openedStretches];
  const [card, list] = await Promise.all([!sighting && changeCard(change), pagedList(total, stretches, read, "entries")]);
  const apart = sought && position === undefined && rowNode(sought);
  const node = el("div", card,
    apart && el("section.change", el("p.quiet", sought.ref === "system" ? "Sent beside the messages" : "It is not in this view"), apart),
    el("h3", `The view at version ${count(at)}`, el("span.quiet", ` · ${plural(total, "entry", "entries")}`)),
    system.tokens > 0 && keptRow(system),
    Object.assign(list, { id: "view" }));
  node.onShown = () => {
    isShown = true;
    fillSlots(node);
    list.addEventListener("focusin", () => (openedStretches = stretches.slice(2)));
    return sighting && reveal(apart || keptRows.get(sighting.key), sighting.key, phrase);
  };
  return node;
}
