// Laying out a text as prose, code or JSON, with its changes marked.

const FOLD_CHARACTERS = 1500;
const FOLD_LINES = 24;
const DEEPEST_INDENT = 20;
const FENCED = /(^[ \t]*```[^\n]*\n[^]*?(?:^[ \t]*```[ \t]*$|(?![^])))/m;
const CODE_LINE = /[{};]\s*$|^\s*(def|class|import|from \S+ import|return|function|const|SELECT|#include) /;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\[\s*\]|\{\s*\}|[[\]{},:]|[^\s"[\]{},:]+/g;

function isJson(text) {
  try {
    return /^\s*[[{]/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

/** Indent JSON by its tokens, since parsing would round long numbers and reorder keys. */
function indented(text) {
  if (!isJson(text)) return text;
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  return text.match(JSON_TOKEN).map((token) => {
    if (token === "{" || token === "[") depth += 1;
    if (token === "}" || token === "]") depth -= 1;
    if (["{", "[", ","].includes(token)) return token + newLine();
    if (["}", "]"].includes(token)) return newLine() + token;
    return token === ":" ? ": " : token;
  }).join("");
}

function isCode(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  return isJson(text) || (lines.length > 1 && lines.filter((line) => CODE_LINE.test(line)).length >= lines.length / 4);
}

/** Return the part of `text` from `start` to `end`, with a <mark> for each span. */
function withMarks(text, spans, start, end) {
  const nodes = [];
  for (const span of spans.filter(([from, to]) => to > start && from < end)) {
    const [from, to] = [Math.max(span[0], start), Math.min(span[1], end)];
    nodes.push(text.slice(start, from), el("mark", text.slice(from, to)));
    start = to;
  }
  return [nodes, text.slice(start, end)];
}

function plainText(text, spans = [], asCode = false) {
  const parts = asCode ? [text] : text.split(FENCED);
  let end = 0;
  return parts.map((part, index) => {
    const start = end;
    end += part.length;
    const isCodePart = asCode || index % 2 || (parts.length === 1 && isCode(part));
    return part && el(isCodePart ? "pre" : ".prose", withMarks(text, spans, start, end));
  });
}

/** Fold a long text to its start, with a button that shows it all. Its files come after it. */
function folded(text, content, isOpen = false) {
  const gallery = galleryElement(text);
  const box = foldedText(text, content, isOpen);
  return gallery ? el("", box, gallery) : box;
}

function foldedText(text, content, isOpen) {
  const box = el(".text", content);
  if (text.length <= FOLD_CHARACTERS && text.split("\n").length <= FOLD_LINES) return box;
  const toggle = button("button.fold", () => fold(!box.classList.contains("folded")));
  const fold = (isFolded) => {
    box.classList.toggle("folded", isFolded);
    toggle.ariaExpanded = !isFolded;
    toggle.textContent = isFolded ? `Show all ${number(text.length)} characters` : "Show less";
  };
  fold(!isOpen);
  return el("", box, toggle);
}

/** Lay out one text, or the two sides' with their differences. A side that is null stays so. */
function textElements(texts, view, asCode = false) {
  const shown = texts.map((text) => text && indented(text));
  const isRendered = (text) => view.markdown && !asCode && !isJson(text);
  const canMark = view.marks !== "off" && shown.length === 2 && shown.every((text) => text && !isRendered(text));
  const spans = canMark ? changedSpans(...shown, asCode) : [];
  const elements = shown.map((text, side) => text && folded(
    text,
    isRendered(text) ? markdownElement(text) : plainText(text, spans?.[side], asCode),
    Boolean(view.q) && searchPattern(view.q).test(text),
  ));
  return withProperties(elements, { areTooDifferent: !spans });
}

const textElement = (text, view, asCode) => textElements([text], view, asCode)[0];

function responseElement(response, element) {
  return element || el("p.quiet", response === "" ? "An empty response." : "No response.");
}

/** Lay out an input's task, goal and expected answer. */
function briefElement({ task, goal, expected }, view) {
  const fields = { Task: task, Goal: goal === task ? null : goal, Expected: expected };
  const shown = Object.entries(fields).filter(([, text]) => text);
  const field = ([title, text]) => el("", el("h3", title), textElement(text, view));
  return shown.length > 0 && el(".brief", shown.map(field));
}
