// All that says where the reader is stands in the address, so reload, Back and sharing work.
//
// s: session   v: version (none: the latest)   tab: forgot or fills   block: a compaction
// open: a row's key or ref   from: the version that recorded it   mark: text to mark in it
// q: a search   project: a folder

import { el, withProps } from "./dom.js";

const listeners = [];

export const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const address = (place) =>
  `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;

export function go(place, { replace = false } = {}) {
  if (address(place) === address(route())) return;
  history[replace ? "replaceState" : "pushState"](null, "", address(place));
  for (const listener of listeners) listener();
}

export function onRoute(listener) {
  listeners.push(listener);
  addEventListener("hashchange", listener);
}

// A place in the session that is open.
export const within = (place) => ({ s: route().s, ...place });

export const link = (name, place, ...children) =>
  withProps(el(`a.${name}`, ...children), { href: address(place) });
