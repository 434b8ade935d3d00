// Finds a phrase as `foldbook search` does: in any case, across any white space, and under
// JSON's escapes. app/queries/search/patterns.py has the original.

const ESCAPE = /\r\n|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]/g;
const ESCAPE_DEPTH = 4;
const SNIPPET_CONTEXT = 48;
const SPACE = "[\\s\\x1c-\\x1f\\x85]+";

// By way of the capitals, ß equals ss.
const caseFolded = (text) => text.toLowerCase().toUpperCase().toLowerCase().replaceAll("ς", "σ");

// A position in the folded text, as one in the text.
function unfolded(position, text, folded) {
  if (folded.length === text.length) return position;
  let [low, high] = [0, text.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (caseFolded(text.slice(0, middle)).length < position) low = middle + 1;
    else high = middle;
  }
  return low;
}

// A function that gives the [start, end] of the first `most` matches in a text.
export function finder(phrase) {
  const words = caseFolded(phrase).split(new RegExp(SPACE)).filter(Boolean);
  const literal = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const pattern = new RegExp(words.map(literal).join(SPACE), "g");
  return (text, most = 1) => {
    const spans = [];
    const folded = words.length ? caseFolded(text) : "";
    for (const { index, 0: match } of folded ? folded.matchAll(pattern) : []) {
      spans.push([unfolded(index + 1, text, folded) - 1, unfolded(index + match.length, text, folded)]);
      if (spans.length === most) break;
    }
    return spans;
  };
}

// The first reading of a text that has a match, with the match.
export function firstMatch(text, find) {
  for (let depth = 0; depth <= ESCAPE_DEPTH; depth++) {
    const [span] = find(text);
    if (span) return { text, span };
    const unescaped = text.replace(ESCAPE, (e) => (e === "\r\n" ? "\n" : JSON.parse(`"${e}"`)));
    if (unescaped === text) break;
    text = unescaped;
  }
  return null;
}

// As a hit has them: one line, and spans that count characters.
export function snippetOf({ text, span: [start, end] }) {
  const line = (from, to) => text.slice(Math.max(0, from), to).replace(/\s+/g, " ");
  const before = (start > SNIPPET_CONTEXT ? "…" : "") + line(start - SNIPPET_CONTEXT, start).trimStart();
  const upto = before + line(start, end);
  const after = line(end, end + SNIPPET_CONTEXT).trimEnd() + (end + SNIPPET_CONTEXT < text.length ? "…" : "");
  return { snippet: upto + after, spans: [[[...before].length, [...upto].length]] };
}

// `m83` as `m00083`, and `B2` as `b2`. Null for what is no ref.
export function asRef(text) {
  const [, letter, digits] = /^([mb])0*(\d{1,15})$/.exec(text.trim().toLowerCase()) ?? [];
  return letter ? letter + digits.padStart(letter === "m" ? 5 : 1, "0") : null;
}
