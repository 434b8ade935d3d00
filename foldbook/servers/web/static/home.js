// The first screen of a served ledger: its sessions, by project.

import { button, byId, compact, count, dotted, el, markCurrent, plural, time, withProps } from "./dom.js";
import { link } from "./route.js";
import { ask } from "./source.js";

const SESSIONS_PER_PAGE = 50;

let listed = { project: null, pages: 1, drawn: "" };

const SAYS_LITTLE = /[/\\](\d+|.|cwd|src|main|repo|tmp|work|workspace)$/;

const folderName = (path, depth = SAYS_LITTLE.test(path) ? 2 : 1) => path.split(/[/\\]/).filter(Boolean).slice(-depth).join("/") || path;

// Two projects of one name are told apart by the folder above.
function projectName(path, projects) {
  const namesakes = projects.filter((other) => folderName(other.path) === folderName(path));
  return folderName(path, namesakes.length > 1 ? 2 : undefined);
}

function sessionNode(info) {
  const { id: s, title, project, source, model, messages, compactions, updated, unreadable, parent } = info;
  return el("article.session",
    link("name", { s },
      el("b.preview", title ?? s),
      el("span.preview.quiet", dotted(time(updated), project && folderName(project), source, parent && "sub-session", model, plural(messages, "message")))),
    unreadable ? withProps(el("span.badge.bad", "cannot be read"), { title: unreadable }) : [
      compactions > 0 && withProps(link("chip.fold", { s, tab: "forgot" }, `▼ ${plural(compactions, "compaction")}`), { title: "What did it forget?" }),
      withProps(link("chip.size", { s, tab: "fills" }, `${compact(info.context_tokens ?? info.tokens)} tokens`), { title: "What fills its context?" }),
    ]);
}

async function readSessions({ project, pages }) {
  const sessions = [];
  while (sessions.length < pages * SESSIONS_PER_PAGE) {
    const page = await ask("sessions", { project, limit: SESSIONS_PER_PAGE, after: sessions.at(-1)?.id });
    sessions.push(...page);
    if (page.length < SESSIONS_PER_PAGE) break;
  }
  return sessions;
}

// It is also how the list follows the ledger, so it draws only what has changed.
export async function showHome({ project }) {
  if (listed.project !== project) listed = { project, pages: 1, drawn: "" };
  const wanted = listed;
  document.title = "Foldbook";
  const [projects, sessions] = await Promise.all([ask("projects"), readSessions(wanted)]);
  const drawn = JSON.stringify([projects, sessions]);
  if (wanted !== listed || drawn === listed.drawn) return;
  listed.drawn = drawn;
  const choice = (folder, name, total) => markCurrent(withProps(
    link("", { project: folder }, el("span.preview", name), total && el("span.quiet", count(total))), { title: folder ?? "" }), folder === project);
  byId("projects").replaceChildren(
    choice(undefined, "All sessions"),
    ...projects.map(({ path, sessions }) => choice(path, projectName(path, projects), sessions)));
  const more = () => {
    listed.pages++;
    listed.drawn = "";
    showHome({ project });
  };
  byId("sessions").replaceChildren(el("div",
    el("h1", project ? folderName(project) : "All sessions"),
    el("p.quiet", project ?? "The most recently active come first."),
    sessions.length ? el("div.list", sessions.map(sessionNode)) : el("p.empty", "No sessions yet. `foldbook import` brings in those of your agents."),
    sessions.length === listed.pages * SESSIONS_PER_PAGE && el("div.gap", button("", "Show more", more))));
}
