// Making elements, and wording numbers and times.

export const byId = (id) => document.getElementById(id);

// As in a terminal. A character that overrides the direction of text could make it read falsely.
const CONTROL = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

function escaped(character) {
  const code = character.charCodeAt(0).toString(16);
  return character === "\r" ? "\\r" : code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
}

export const visible = (text) => text.replace(/\r(?=\n)/g, "").replace(CONTROL, escaped);

// `el("p.quiet", "text")`. Strings become text nodes, so nothing is ever parsed as markup.
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".").filter(Boolean);
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const shown = children.flat().filter((child) => child || child === 0);
  node.append(...shown.map((child) => (typeof child === "string" ? visible(child) : child)));
  return node;
}

export const withProps = (node, props) =>
  Object.assign(node, props, typeof props.title === "string" && { title: visible(props.title) });

export const button = (name, label, onclick) => withProps(el(`button.${name}`, label), { onclick });

export function markCurrent(node, isCurrent) {
  if (isCurrent) node.setAttribute("aria-current", "true");
  else node.removeAttribute("aria-current");
  return node;
}

export const trouble = (error) => el("p.trouble", `Error: ${error.message}`);

// A box that is filled once its content has come, or says why it has not.
export function later(promise) {
  const box = el("div", el("p.quiet.waiting", "Reading…"));
  box.ready = promise.catch(trouble).then((content) => box.replaceChildren(content));
  return box;
}

// `text`, with the [start, end] spans marked.
export function marked(text, spans) {
  let done = 0;
  const pieces = spans.flatMap(([start, end]) => {
    const piece = [visible(text.slice(done, start)), el("mark", text.slice(start, end))];
    done = end;
    return piece;
  });
  return [...pieces, visible(text.slice(done))];
}

export const count = (n) => n.toLocaleString("en");
export const compact = (n) => n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const dotted = (...facts) => facts.filter(Boolean).join(" · ");

// A file's name, without its project's folder.
export const relative = (path, project) =>
  (project && path.startsWith(project) && "/\\".includes(path[project.length]) ? path.slice(project.length + 1) : path);

const TIME_FORMAT = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
export const time = (at) => TIME_FORMAT.format(new Date(at));

// What tokens are spent on, from the bottom of the chart to its top.
export const KINDS = {
  unaccounted: "not accounted for",
  system: "system prompt",
  tools: "tool definitions",
  injected: "injected",
  summary: "summaries",
  prompt: "prompts",
  reply: "replies",
  thinking: "thinking",
  call: "tool calls",
  result: "tool results",
  media: "images and files",
  other: "other",
};

export const swatch = (kind) => el(`i.swatch.of-${kind}`);
