// A long list, of which some stretches are shown. Each gap says how long it is, and opens on request.

import { button, count, el, trouble } from "./dom.js";

const PAGE_SIZE = 100;

// A gap is never shorter than three rows. `read(start, limit)` gives elements. `stretches` are [start, stop] pairs, and gain those opened.
export async function pagedList(total, stretches, read, noun) {
  async function rows(start, stop) {
    const pages = [];
    for (let at = start; at < stop; at += 5 * PAGE_SIZE) pages.push(read(at, Math.min(5 * PAGE_SIZE, stop - at)));
    return (await Promise.all(pages)).flat();
  }

  function gap(start, stop) {
    if (start >= stop) return [];
    const opener = (label, from, to) => button("", label, async () => {
      node.inert = true;
      const shown = await rows(from, to).catch((error) => [trouble(error)]);
      stretches.push([from, to]);
      node.replaceWith(...gap(start, from), ...shown, ...gap(to, stop));
      const nearest = from > start || !start ? shown.at(-1) : shown[0];
      (nearest.querySelector("summary") ?? nearest).focus();
    });
    const isShort = stop - start <= PAGE_SIZE;
    const node = el("div.gap",
      el("span", `${count(stop - start)} ${start ? "more" : "earlier"} ${noun}`),
      isShort && opener("Show", start, stop),
      !isShort && (start > 0 || stop === total) && opener(`↓ ${PAGE_SIZE}`, start, start + PAGE_SIZE),
      !isShort && stop < total && opener(`↑ ${PAGE_SIZE}`, stop - PAGE_SIZE, stop));
    return [node];
  }

  const pieces = [];
  let done = 0;
  for (const [from, to] of stretches.toSorted((a, b) => a[0] - b[0])) {
    const [start, stop] = [from - done < 3 ? done : from, total - to < 3 ? total : to];
    if (start >= stop) continue;
    pieces.push(gap(done, start), rows(start, stop));
    done = stop;
  }
  return el("div.list", (await Promise.all(pieces)).flat(), gap(done, total));
}
