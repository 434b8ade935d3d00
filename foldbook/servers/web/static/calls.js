// A tool call: its arguments by name, and an edit as a diff.

import { el } from "./dom.js";

const EDIT_FIELDS = [
  ["old_string", "new_string"], ["oldString", "newString"], ["oldText", "newText"],
  ["old_str", "new_str"], ["old_text", "new_text"],
];
const MOST_LINE_PAIRS = 1e6;
const LINE_CLASSES = { "+": "plus", "-": "minus", "@": "hunk", "*": "hunk" };

// The lines of both texts, each after " ", "-" or "+", by their longest common subsequence.
function lineDiff(before, after) {
  const [a, b] = [before, after].map((text) => (text ? text.split("\n") : []));
  if (a.length * b.length > MOST_LINE_PAIRS) return [...a.map((l) => `-${l}`), ...b.map((l) => `+${l}`)];
  const common = Array.from({ length: a.length + 1 }, () => new Uint32Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = [];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (a[i] === b[j]) lines.push(` ${a[i++]}`), j++;
    else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) lines.push(`-${a[i++]}`);
    else lines.push(`+${b[j++]}`);
  }
  return lines;
}

const diffBox = (lines) => el("pre.diff", lines.map((line) => el(`span.${LINE_CLASSES[line[0]] ?? ""}`, `${line}\n`)));

const textBox = (text) => (text.startsWith("*** Begin Patch") ? diffBox(text.trimEnd().split("\n")) : el("pre", text));

// Numbers keep their spelling, where the browser allows: a long id would be rounded.
function parsedObject(text) {
  const exact = (_, value, context) => (typeof value === "number" && context ? JSON.rawJSON(context.source) : value);
  try {
    const value = JSON.parse(text, exact);
    return isPlainObject(value) ? value : null;
  } catch {
    return null;
  }
}

const isPlainObject = (value) => value != null && Object.getPrototypeOf(value) === Object.prototype;

function valueBox(value) {
  if (typeof value === "string") return textBox(value);
  if (isPlainObject(value) && Object.keys(value).length) return fieldList(value);
  const isLong = (item) => isPlainObject(item) || (typeof item === "string" && item.includes("\n"));
  return Array.isArray(value) && value.some(isLong)
    ? el("div.items", value.map(valueBox))
    : el("pre", JSON.stringify(value));
}

function fieldList(fields) {
  const edit = EDIT_FIELDS.find((names) => names.every((name) => typeof fields[name] === "string")) ?? [];
  const others = Object.entries(fields).filter(([name]) => !edit.includes(name));
  return el("div",
    others.length > 0 && el("dl.fields", others.flatMap(([name, value]) => [el("dt", name), el("dd", valueBox(value))])),
    edit.length > 0 && diffBox(lineDiff(fields[edit[0]], fields[edit[1]])));
}

// For a call's arguments, and for output that may be JSON.
export function dataBox(text) {
  const fields = parsedObject(text);
  return fields && Object.keys(fields).length ? fieldList(fields) : textBox(text);
}
