// The steps and the changed files of one trial, or of two side by side.

const PREVIEW_CHARACTERS = 160;
const ROLES = { user: "User", assistant: "Agent" };
const CHANGES = { added: "added", missing: "missing", changed: "changed", "new result": "with a new result" };
const DIFF_LINES = { "+": ".plus", "-": ".minus", "@": ".hunk" };

function stepsOf(side) {
  return (side.steps ?? []).map(([kind, name, text, result = "", problem = "", start = 0, took = 0]) =>
    ({ kind, name, text, result, problem, start, took }));
}

/** Make a row with a cell for each side. A phone shows cells that are the same only once. */
function sideBySide(cells, areSame = false) {
  if (cells.length === 1) return el(".sides", el(".side", cells[0]));
  return el(`.sides.two${areSame ? ".same" : ""}`,
    cells.map((cell, side) => el(`.side.${"AB"[side]}${cell ? "" : ".absent"}`, cell)));
}

function transcriptElement(sides, view) {
  const lists = sides.map((side) => stepsOf(side).filter((step) => step.kind !== "model"));
  if (!lists.flat().length) return null;
  const canCompare = sides.length === 2 && sides.every((side) => side.steps);
  const byName = (step) => `${step.kind} ${step.name}`;
  const rows = sides.length === 2
    ? lineUp(...lists, [(step) => `${byName(step)} ${step.text}`, byName])
    : lists[0].map((step) => [step]);
  const changes = rows.map((steps) => (canCompare ? changeOf(...steps) : null));
  return el("section.transcript",
    el("h3", "Turns and tool calls", canCompare && changeCounts(changes)),
    el(".steps", rows.map((steps, index) =>
      (steps.find(Boolean).kind === "turn" ? turnRow(steps, view) : callRow(steps, changes[index], view)))));
}

/** Lay out the logs of which only the text is left. */
function plainLogElement(sides, view) {
  const logs = sides.map((side) => side.log);
  if (!logs.some(Boolean)) return null;
  return el("section.plain-log",
    el("h3", "What it did"),
    sideBySide(textElements(logs, view, true), logs[0] === logs[1]));
}

function changeOf(a, b) {
  if ((a ?? b).kind === "turn") return null;
  if (!a || !b) return a ? "missing" : "added";
  if (a.text !== b.text) return "changed";
  return a.result === b.result && a.problem === b.problem ? null : "new result";
}

function changeCounts(changes) {
  const counts = Object.entries(CHANGES).flatMap(([change, words]) => {
    const count = changes.filter((each) => each === change).length;
    return count ? `${number(count)} ${words}` : [];
  });
  return counts.length > 0 && el("span.quiet", `Calls in B: ${counts.join(", ")}`);
}

function turnRow(steps, view) {
  const texts = textElements(steps.map((step) => step?.text), view);
  const cells = steps.map((step, side) =>
    step && el(`.turn${step.name === "user" ? ".user" : ""}`, el(".role", ROLES[step.name] ?? step.name), texts[side]));
  return sideBySide(cells, steps[0]?.text === steps[1]?.text);
}

function callRow(calls, change, view) {
  const preview = (text) => (text.length > PREVIEW_CHARACTERS ? `${text.slice(0, PREVIEW_CHARACTERS)}…` : text);
  const previews = calls.map((call) => call && preview(call.text));
  const spans = change === "changed" && view.marks !== "off" ? changedSpans(...previews, true) : null;
  const flag = change && el(`span.change.${change.replace(" ", "-")}`, change);
  const heads = calls.map((call, side) => call && el(".call",
    el(".call-name", el("code", call.name), (side === 1 || !calls[1]) && flag),
    el(".preview.arguments", withMarks(previews[side], spans?.[side] ?? [], 0, previews[side].length)),
    call.problem && el(".problem", preview(call.problem)),
    call.result && el(".preview.result", `→ ${preview(call.result)}`)));
  const areSame = calls.every(Boolean) && !change;
  const body = () => {
    const parts = Object.entries({ Arguments: "text", Result: "result", Error: "problem" }).map(([title, field]) =>
      textElements(calls.map((call) => call?.[field]), view, true).map((text) => text && [el("h4", title), text]));
    return sideBySide(calls.map((call, side) => call && el(".call-body", parts.map((part) => part[side]))), areSame);
  };
  const texts = calls.map((call) => call && [call.text, call.result, call.problem]);
  const isFound = Boolean(view.q) && holds(searchPattern(view.q), texts);
  return disclosure("details.step", sideBySide(heads, areSame), body, isFound);
}

function filesElement(sides, view) {
  const byPath = sides.map((side) => new Map((side.files ?? []).map((file) => [file.path, { ...file, mark: side.fileMarks?.[file.path] }])));
  const content = (file) => file?.mark ?? file?.diff;
  const paths = [...new Set(byPath.flatMap((files) => [...files.keys()]))].sort();
  return paths.length > 0 && el("section.files", el("h3", "Changed files"), el(".steps", paths.map((path) => {
    const files = byPath.map((each) => each.get(path));
    const areSame = Boolean(content(files[0])) && content(files[0]) === content(files[1]);
    return sideBySide(files.map((file) => file && fileElement(file, view)), areSame);
  })));
}

function fileElement({ path, change, diff, mark }, view) {
  const lines = () => diff.match(LINES).map((line) => el(`span${DIFF_LINES[line[0]] ?? ""}`, line));
  return el(".file",
    el(".call-name", el("code", path), el("span.quiet", change)),
    diff ? folded(diff, el("pre.diff", lines()), Boolean(view.q) && searchPattern(view.q).test(diff))
      : galleryElement(mark) || el("p.quiet", "Its content was not kept."));
}

/** Draw when each call of a model or a tool ran, on one scale for both sides. */
function timingElement(sides) {
  const lists = sides.map((side) => stepsOf(side).filter((step) => step.kind !== "turn"));
  const calls = lists.flat();
  if (!calls.some((call) => call.took || call.kind === "model")) return null;
  const end = calls.reduce((latest, call) => Math.max(latest, call.start + call.took), 1);
  const bar = ({ kind, name, text, problem, start, took }) => {
    const span = el(`span.${problem ? "bad" : kind === "call" ? "tool" : "model"}`);
    span.style.cssText = `left: ${(100 * start) / end}%; width: ${(100 * took) / end}%`;
    return el(".timed",
      el("span", el("code", name), kind === "model" && el("span.quiet", ` ${text}`)),
      el(".track", span),
      el("span.quiet", took < 1000 ? `${took} ms` : `${(took / 1000).toFixed(1)} s`));
  };
  return disclosure("details.more.timing", "Timing of model and tool calls", () =>
    sideBySide(lists.map((list) => list.length > 0 && list.map(bar))));
}
