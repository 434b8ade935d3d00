// One session: its heading, the controls that choose a version, and the three tabs.

import { drawChart, drawCursor, wireChart } from "./chart.js";
import { conversationTab, forgetRows } from "./conversation.js";
import { byId, compact, count, dotted, el, markCurrent, plural, trouble, visible } from "./dom.js";
import { drawEvents, forgetEvents } from "./events.js";
import { fillsTab } from "./fills.js";
import { forgotTab } from "./forgot.js";
import { go, link, route, within } from "./route.js";
import { ask, isServed } from "./source.js";

const NO_TIMELINE = { points: [], marks: [] };
const MOST_EVENTS_FOLLOWED = 200;

let opened = null; // the session: { name, overview, timeline, timelineRead }
let shownAt = 1;
let auditTurn = 0;

const foldsOf = ({ timeline }) => timeline.marks.filter((mark) => mark.block);

// The chart comes when it is ready, and holds nothing else up.
function readTimeline(session) {
  session.timelineRead = ask("timeline").then((timeline) => {
    session.timeline = timeline;
    if (session !== opened) return;
    drawChart(timeline);
    drawControls();
  }, (error) => byId("legend").replaceChildren(trouble(error)));
}

function drawHeading() {
  const { id, title, source, project, model, messages, requests, parent } = opened.overview;
  document.title = `${visible(title ?? id)} · Foldbook`;
  byId("title").textContent = visible(title ?? id);
  byId("about").replaceChildren(el("span",
    dotted(project, source, model, plural(messages, "message"), requests > 0 && plural(requests, "request")),
    title && el("span.wide", ` · ${id}`),
    parent && [" · ", isServed ? link("", { s: parent }, "its parent") : `under ${parent}`]));
}

const markFrom = (direction) => (direction > 0
  ? opened.timeline.marks.find((mark) => mark.version > shownAt)
  : opened.timeline.marks.findLast((mark) => mark.version < shownAt));

function drawControls() {
  const { v, tab } = route();
  const last = opened.overview.version;
  for (const input of [byId("slider"), byId("version")]) input.max = last;
  byId("slider").value = shownAt;
  if (!byId("version").isEdited) byId("version").value = shownAt;
  byId("versions").textContent = `of ${count(last)}`;
  const usable = { previous: shownAt > 1, next: shownAt < last, "previous-mark": markFrom(-1), "next-mark": markFrom(1), latest: v || shownAt < last };
  for (const [id, isUsable] of Object.entries(usable)) byId(id).setAttribute("aria-disabled", !isUsable);
  const folds = foldsOf(opened).filter((mark) => !mark.undone).length;
  const at = shownAt < last && route().open ? shownAt : v;
  const tabs = [
    [undefined, "Conversation"],
    ["forgot", el("span.wide", "What did it forget?"), el("span.narrow", "Forgotten"), folds > 0 && el("span.badge", count(folds))],
    ["fills", el("span.wide", "What fills its context?"), el("span.narrow", "Context")],
  ];
  const focused = [...byId("tabs").children].indexOf(document.activeElement);
  byId("tabs").replaceChildren(...tabs.map(([name, ...label]) => markCurrent(link("", within({ v: at, tab: name }), ...label), tab === name)));
  byId("tabs").children[focused]?.focus({ preventScroll: true });
  drawCursor(shownAt);
}

async function drawSize(at) {
  const { tokens, counted, sampled } = await ask("point", { at });
  if (at !== shownAt) return;
  byId("size").replaceChildren(sampled ? `About ${compact(tokens)} tokens` : plural(tokens, "token"),
    el("span.quiet", counted ? " in the context, by the last count" : " in the context, estimated"));
}

// The one that the address names, or else the last up to its version.
async function compactionFor({ block, v }) {
  await opened.timelineRead;
  const folds = foldsOf(opened);
  if (block) return folds.findLast((mark) => mark.block === block) ?? { block };
  return folds.findLast((mark) => mark.version <= (v ?? Infinity)) ?? folds[0];
}

async function tabFor({ tab, mark }, sighting, compaction) {
  if (tab === "fills") return fillsTab(shownAt);
  return tab === "forgot" ? forgotTab(foldsOf(opened), compaction?.block) : conversationTab(shownAt, sighting, mark);
}

export async function showAudit(place, { keepPanel = false } = {}) {
  const turn = ++auditTurn;
  if (!opened || opened.name !== place.s) {
    const overview = await ask("overview");
    if (turn !== auditTurn) return;
    opened = { name: place.s, overview, timeline: NO_TIMELINE };
    forgetRows();
    forgetEvents();
    drawChart(NO_TIMELINE);
    for (const id of ["panel", "legend", "marks", "size"]) byId(id).replaceChildren();
    readTimeline(opened);
  }
  const sighting = place.open && await ask("locate", { key: place.open, recorded: Number(place.from) || undefined });
  const compaction = place.tab === "forgot" && await compactionFor(place);
  if (turn !== auditTurn) return;
  shownAt = inRange(Number(place.v) || sighting?.version || compaction?.version || Infinity);
  drawHeading();
  drawControls();
  await Promise.all([
    drawSize(shownAt),
    (keepPanel && byId("events").matches(":hover")) || drawEvents(shownAt, opened.overview.version, choose),
    keepPanel || tabFor(place, sighting, compaction).then((panel) => turn === auditTurn && showPanel(panel)),
  ]);
}

function showPanel(panel) {
  const [focused, top] = [document.activeElement, scrollY];
  const scrolled = [...byId("panel").querySelectorAll("pre, .prose")].map((box) => [box, box.scrollTop]);
  byId("panel").replaceChildren(panel);
  const shown = panel.onShown?.();
  // A row that has moved to the new panel has lost these.
  for (const [box, position] of scrolled) box.scrollTop = position;
  if (panel.contains(focused)) focused.focus({ preventScroll: true });
  scrollTo(0, top);
  return shown;
}

// Takes in new events. A reader at the latest version moves on with them.
export async function followAudit() {
  const session = opened;
  if (!session || session.name !== route().s) return;
  const [known, overview] = [session.overview.version, await ask("overview")];
  const news = overview.version - known;
  if (!news || session !== opened) return;
  const changes = news > 0 && news <= MOST_EVENTS_FOLLOWED && await ask("changes", { start: known + 1, limit: news });
  if (session !== opened) return;
  // After a redaction or a fold, what is on the page may be out of date at any version.
  const hasOnlyGrown = changes && changes.every(({ kind }) => kind === "record" || kind === "request");
  if (!hasOnlyGrown) forgetRows();
  session.overview = overview;
  readTimeline(session);
  const place = route();
  await showAudit(place, { keepPanel: hasOnlyGrown && Boolean(place.v || place.open || place.tab === "forgot") });
  await session.timelineRead;
}

const inRange = (version) => Math.min(opened.overview.version, Math.max(1, Math.round(version) || 1));

function choose(version, options) {
  go(within({ v: inRange(version), tab: route().tab === "fills" ? "fills" : undefined }), options);
}

function chooseMark(mark) {
  if (mark?.block) go(within({ v: mark.version, tab: "forgot", block: mark.block }));
  else if (mark) choose(mark.version);
}

// Unlike a click on the chart, a step stays with the tab that is open.
function stepToMark(direction) {
  const mark = markFrom(direction);
  if (route().tab === "forgot") chooseMark(mark);
  else if (mark) choose(mark.version);
}

function onArrow(event) {
  const { target, key } = event;
  const isTaken = target.closest("input:not([type=range]), details[open]");
  if (byId("audit").hidden || !opened || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  const direction = { ArrowLeft: -1, ArrowRight: 1, ...(target.closest("#events") && { ArrowUp: -1, ArrowDown: 1 }) }[key];
  if (!direction) return;
  event.preventDefault();
  if (event.shiftKey) stepToMark(direction);
  else choose(shownAt + direction, { replace: event.repeat });
}

export function wireAudit() {
  const [slider, version] = [byId("slider"), byId("version")];
  // A drag is one step of the history, taken when it ends. Until then only the cursor follows.
  slider.oninput = () => drawCursor((version.value = slider.valueAsNumber));
  slider.onchange = () => choose(slider.valueAsNumber);
  version.oninput = () => (version.isEdited = true);
  version.onchange = () => {
    version.isEdited = false;
    choose(version.valueAsNumber);
    version.value = shownAt;
  };
  byId("previous").onclick = () => choose(shownAt - 1);
  byId("next").onclick = () => choose(shownAt + 1);
  byId("previous-mark").onclick = () => stepToMark(-1);
  byId("next-mark").onclick = () => stepToMark(1);
  byId("latest").onclick = () => go(within({ tab: route().tab }));
  addEventListener("keydown", onArrow);
  wireChart(chooseMark);
}
