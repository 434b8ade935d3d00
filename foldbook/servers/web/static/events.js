// The list of events, around the version that is shown.

import { button, byId, count, el, markCurrent, withProps } from "./dom.js";
import { pagedList } from "./paging.js";
import { ask } from "./source.js";

const EVENTS_AROUND = 40;

let eventsWanted = 0;

const eventNode = (version) => byId("events").querySelector(`[data-version="${version}"]`);

export function forgetEvents() {
  eventsWanted++;
  byId("events").replaceChildren();
}

export async function drawEvents(at, last, choose) {
  const box = byId("events");
  const turn = ++eventsWanted;
  const hadFocus = box.contains(document.activeElement);
  if (!eventNode(at) || box.last !== last) {
    const read = async (start, limit) => (await ask("changes", { start: start + 1, limit })).map(({ version, kind, text }) => {
      const node = button(`event.${kind}`, [el("span.number", count(version)), el("span.preview", text)], () => choose(version));
      node.dataset.version = version;
      return withProps(node, { title: text, tabIndex: -1 });
    });
    const list = await pagedList(last, [[at - 1 - EVENTS_AROUND, at + EVENTS_AROUND]], read, "events");
    if (turn !== eventsWanted) return;
    box.replaceChildren(list);
    box.last = last;
  }
  for (const node of box.querySelectorAll("[aria-current]")) markCurrent(node, false).tabIndex = -1;
  const current = withProps(markCurrent(eventNode(at), true), { tabIndex: 0 });
  const offset = current.offsetTop - box.scrollTop;
  if (offset < 0 || offset > Math.min(box.clientHeight, innerHeight - box.getBoundingClientRect().top) - 30) {
    box.scrollTop = current.offsetTop - Math.min(box.clientHeight / 2, 140);
  }
  if (hadFocus) current.focus({ preventScroll: true });
}
