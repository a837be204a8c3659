const PAIRS = CARDS.filter(({ sides, goal }) =>
  goal && sides?.length === 2 && !sides.some((side) => side.error) && sides[0].response !== sides[1].response);
const STORAGE_KEY = `agency-eval labels ${document.body.dataset.generated} ${document.title}`;
const LABEL_KEYS = { arrowleft: "left", arrowright: "right", t: "tie", s: "skip", u: "undo" };

// `order` holds [index into PAIRS, whether B is on the left], and `labels` the answers so far.
let session = null;

function storedSession() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORAGE_KEY));
    return stored?.order.length === PAIRS.length ? stored : null;
  } catch {
    return null; // The browser keeps nothing for this page.
  }
}

function newSession() {
  const order = PAIRS.map((_, index) => [index, Math.random() < 0.5, Math.random()]);
  return { order: order.sort((x, y) => x[2] - y[2]).map((entry) => entry.slice(0, 2)), labels: [] };
}

function showLabelling(isOpen) {
  session ??= storedSession() ?? newSession();
  session.isOpen = isOpen;
  byId("report").hidden = isOpen;
  byId("labelling").hidden = !isOpen;
  showPair();
  byId(isOpen ? "labelling" : "start-labelling").focus();
}

function showPair() {
  const labelled = session.labels.filter(Boolean).length;
  let progress = `${labelled} of ${PAIRS.length} labelled`;
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(session));
  } catch {
    progress += "; a reload would lose them, so save first";
  }
  byId("label-progress").textContent = progress;
  byId("save-labels").disabled = !labelled;
  const turn = session.order[session.labels.length];
  if (!turn) return byId("pair").replaceChildren(el("p", "rest", "That was the last pair. Save the labels."));
  const card = PAIRS[turn[0]];
  const sides = turn[1] ? [card.sides[1], card.sides[0]] : card.sides;
  byId("pair").replaceChildren(briefOf(card), el("div", "columns", sides.map((side, index) =>
    el("div", "", el("h3", "", index ? "Right" : "Left"), el("div", "response text", responseText(side.response))))));
}

function choose(choice) {
  const turn = session.order[session.labels.length];
  if (choice === "undo") session.labels.pop();
  else if (turn) session.labels.push({ left: "AB"[+turn[1]], right: "BA"[+turn[1]], tie: "tie", skip: null }[choice]);
  showPair();
  scrollTo(0, 0);
}

function saveLabels() {
  const lines = session.labels.flatMap((label, position) => {
    const { id, task, goal, expected, sides } = PAIRS[session.order[position][0]];
    const row = { id, task, goal, expected, a: sides[0].response, b: sides[1].response, label };
    return label ? [JSON.stringify(row) + "\n"] : [];
  });
  const link = el("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = "labels.jsonl";
  link.click();
}

byId("start-labelling").hidden = !PAIRS.length;
byId("start-labelling").addEventListener("click", () => showLabelling(true));
byId("stop-labelling").addEventListener("click", () => showLabelling(false));
byId("save-labels").addEventListener("click", saveLabels);
for (const button of document.querySelectorAll("[data-choice]")) {
  button.addEventListener("click", () => choose(button.dataset.choice));
}
document.addEventListener("keydown", (event) => {
  if (byId("labelling").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const choice = LABEL_KEYS[event.key.toLowerCase()];
  if (event.key === "Escape") showLabelling(false);
  else if (choice) { event.preventDefault(); choose(choice); }
});
if (storedSession()?.isOpen) showLabelling(true);
