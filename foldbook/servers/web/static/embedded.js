// Answers the page's questions from the data in a report, as answers.py does from a ledger.

import { asRef, finder, firstMatch, snippetOf } from "./matching.js";

export function embeddedAnswers({ overview, timeline, changes, tokens, details, members, trimmed, dropped, contexts }) {
  const byKey = new Map(details.map((detail) => [detail.row.key, detail]));
  for (const detail of details) detail.text ||= detail.parts.map((part) => part.text).join("\n");
  let lastView = { at: 0, keys: [] };

  function viewAt(at) {
    let { at: done, keys } = lastView.at <= at ? lastView : { at: 0, keys: [] };
    for (const { added, removed } of changes.slice(done, at)) {
      const gone = new Set(removed);
      if (gone.size) keys = keys.filter((key) => !gone.has(key));
      for (const [position, key] of added) keys.splice(position, 0, key);
    }
    lastView = { at, keys };
    return keys;
  }

  function systemPromptAt(version) {
    const named = changes.findLast((c) => c.version <= version && c.recorded[0]?.startsWith("system "));
    return named ? byKey.get(named.recorded[0]) : { row: { ref: "system", tokens: 0 } };
  }

  function named(key, recorded) {
    if (/^system( \d+)?$/.test(key)) return systemPromptAt(recorded ?? Number(key.slice(7)));
    const same = (detail) => detail.row.ref === (asRef(key) ?? key);
    const found = byKey.get(key) ??
      details.find((detail) => same(detail) && detail.recorded_at === recorded) ?? details.findLast(same);
    if (!found) throw new Error(`${key} was never issued in session ${overview.id}.`);
    return found;
  }

  function locate({ key, recorded }) {
    const { row, recorded_at } = named(key, recorded);
    const left = changes.findLast((change) => change.removed.includes(row.key));
    const version = viewAt(overview.version).includes(row.key) ? overview.version : left && left.version - 1;
    return version
      ? { key: row.key, version, position: viewAt(version).indexOf(row.key) }
      : { key: row.key, version: recorded_at };
  }

  function search({ text, limit }) {
    const find = finder(text);
    const hits = details.toReversed().flatMap(({ row, status, block, recorded_at, ...detail }) =>
      [detail.text, detail.kept_text].map((one) => one && firstMatch(one, find)).filter(Boolean).map((match) => ({
        session: overview.id, ref: row.ref, speaker: row.speaker, status, block,
        version: recorded_at, at: changes[recorded_at - 1].at, ...snippetOf(match),
      })));
    hits.sort((a, b) => new Date(b.at) - new Date(a.at) || b.version - a.version);
    return { hits: hits.slice(0, limit), errors: [] };
  }

  function droppedBy({ block }) {
    const found = dropped.find((one) => one.block === block);
    if (!found) throw new Error(`${block} is no compaction of this session.`);
    return found;
  }

  const pageOf = (keys, { start, limit }) => ({
    total: keys.length, start, rows: keys.slice(start, start + limit).map((key) => byKey.get(key).row),
  });
  const distance = (context, at) => Math.abs(context.version - at);

  return {
    locate,
    dropped: droppedBy,
    search,
    overview: () => overview,
    timeline: () => timeline,
    trimmed: () => trimmed,
    point: ({ at }) => ({
      version: at, tokens: tokens[at - 1], counted: timeline.points.findLast((p) => p.version <= at).counted,
    }),
    changes: ({ start, limit }) => changes.slice(start - 1, start - 1 + limit),
    view: (question) => pageOf(viewAt(question.at), question),
    members: (question) => pageOf(members[question.key] ?? [], question),
    rows: ({ keys }) => keys.split("\n").map((key) => named(key).row),
    detail: ({ key }) => named(key),
    context: ({ at }) => contexts.reduce((a, b) => (distance(b, at) < distance(a, at) ? b : a)),
  };
}
