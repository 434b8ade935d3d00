// Where the page's data comes from: the report that it is in, or the server that sent it.

import { byId } from "./dom.js";
import { embeddedAnswers } from "./embedded.js";
import { route } from "./route.js";

const reportData = JSON.parse(byId("data").textContent);
const embedded = reportData && embeddedAnswers(reportData);

export const isServed = !embedded;

// Asks about the session that is open, if one is.
export async function ask(name, question = {}) {
  if (embedded) return embedded[name](question);
  const given = Object.entries({ session: route().s, ...question }).filter(([, value]) => value != null);
  const response = await fetch(`${name}?${new URLSearchParams(given)}`).catch(() => {
    throw new Error("the server does not answer. Start `foldbook serve`, and open its new address.");
  });
  if (response.status === 403) throw new Error(await response.text());
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
