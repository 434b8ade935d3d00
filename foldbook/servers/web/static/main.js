// Shows the screen that the address names, and follows the ledger if it is served.

import { followAudit, showAudit, wireAudit } from "./audit.js";
import { byId } from "./dom.js";
import { showHome } from "./home.js";
import { showResults } from "./results.js";
import { go, onRoute, route } from "./route.js";
import { isServed } from "./source.js";

const SCREENS = { results: showResults, home: showHome, audit: showAudit };
const FOLLOW_MILLISECONDS = 1500;
const TYPING_MILLISECONDS = 150;

const screenOf = ({ q, s }) => (q?.trim() ? "results" : s || !isServed ? "audit" : "home");

async function show() {
  const [place, address] = [route(), location.hash];
  const screen = screenOf(place);
  if (byId(screen).hidden) scrollTo(0, 0);
  for (const id of Object.keys(SCREENS)) byId(id).hidden = id !== screen;
  byId("trouble").hidden = true;
  byId("search").value = place.q ?? "";
  byId("search").placeholder = `Search ${place.s || !isServed ? "this session" : place.project ? "this project" : "all sessions"}  ( / )`;
  document.body.setAttribute("aria-busy", true);
  try {
    await SCREENS[screen](place);
  } catch (error) {
    if (address !== location.hash) return;
    byId("trouble").textContent = `Error: ${error.message}`;
    byId("trouble").hidden = false;
    byId(screen).hidden = true;
  }
  if (address === location.hash) document.body.setAttribute("aria-busy", false);
}

// It rests for longer after slow answers, so that following never keeps the server busy.
async function follow() {
  const started = performance.now();
  try {
    if (!document.hidden && screenOf(route()) === "home") await showHome(route());
    if (!document.hidden && screenOf(route()) === "audit") await followAudit();
    byId("connection").textContent = "";
  } catch (error) {
    byId("connection").textContent = `Not following: ${error.message}`;
  }
  setTimeout(follow, FOLLOW_MILLISECONDS + 4 * (performance.now() - started));
}

function wireSearch() {
  const box = byId("search");
  let typing;
  box.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => go({ ...route(), q: box.value }, { replace: Boolean(route().q) }), TYPING_MILLISECONDS);
  };
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== box && !event.ctrlKey && !event.metaKey) box.select(), box.focus();
    else if (event.key === "Escape" && route().q) go({ ...route(), q: "" });
    else return;
    event.preventDefault();
  });
}

byId("brand").href = "#";
wireSearch();
wireAudit();
onRoute(show);
show();
if (isServed) setTimeout(follow, FOLLOW_MILLISECONDS);
