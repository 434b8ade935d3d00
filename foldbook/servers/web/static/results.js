// What a search finds, in one session or in all.

import { button, byId, count, dotted, el, marked, plural, time, trouble } from "./dom.js";
import { asRef } from "./matching.js";
import { link } from "./route.js";
import { speakerTag } from "./rows.js";
import { ask, isServed } from "./source.js";

const FIRST_HITS = 100;
const MOST_HITS = 1000;
const HIT_STATUS = { live: "in view", folded: "folded", retired: "retired", excluded: "swept", inactive: "inactive" };

let searchTurn = 0;

function hitNode(hit, { s, q }, titles) {
  const { session, ref, speaker, status, block, snippet, spans, version } = hit;
  const characters = [...snippet]; // spans count characters, and a string counts an emoji as two
  const offset = (n) => characters.slice(0, n).join("").length;
  const isElsewhere = isServed && !s;
  return link("hit", { s: isServed && session, open: ref, from: version, mark: q },
    el("span.facts",
      el("span.ref", ref), speakerTag(speaker),
      el("span.preview.quiet", dotted(time(hit.at), isElsewhere && (titles.get(session) ?? session))),
      HIT_STATUS[status] && el(`span.badge.${status === "live" ? "good" : ""}`, block ? `hidden by ${block}` : HIT_STATUS[status])),
    el("span.snippet", marked(snippet, spans.map((span) => span.map(offset)))));
}

async function namedRow({ s, q }) {
  const ref = (s || !isServed) && asRef(q);
  const [row] = ref ? await ask("rows", { keys: ref }).catch(() => []) : [];
  return row && link("hit", { s, open: row.ref },
    el("span.facts", el("span.ref", row.ref), speakerTag(row.speaker), el("span.quiet", "has this ref")),
    el("span.snippet", row.preview));
}

export async function showResults(place, limit = FIRST_HITS) {
  const { s, q, project } = place;
  const turn = ++searchTurn;
  const [{ hits, errors, titles }, named] = await Promise.all([ask("search", { text: q, project, limit }), namedRow(place)]);
  if (turn !== searchTurn) return;
  const titlesById = new Map(titles);
  const isCut = hits.length === limit;
  const scope = s || !isServed ? "this session" : project ?? "all sessions";
  byId("results").replaceChildren(el("div",
    el("div.bar",
      el("h1", isCut ? `The newest ${count(limit)} matches` : plural(hits.length + (named ? 1 : 0), "match", "matches"), el("span.quiet", ` in ${scope}`)),
      el("p", isServed && (s || project) && [link("", { q }, "Search all sessions"), " · "], link("", { ...place, q: "" }, "Close"))),
    errors.map(trouble),
    el("div.list", named, hits.map((hit) => hitNode(hit, place, titlesById))),
    isCut && el("div.gap", limit < MOST_HITS
      ? button("", "Show more", () => showResults(place, MOST_HITS))
      : "There may be more. Add words, or use `foldbook search`.")));
}
