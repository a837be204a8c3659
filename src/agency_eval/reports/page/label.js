// Label mode: a random sample of pairs, shown blind. The report fixes the order by their content.

const OFFERS = INDEX.offers.map(([place, digest, isSwapped], index) => ({
  row: ROWS[place],
  key: `agency-eval label ${digest}`,
  isSwapped,
  position: index + 1,
}));
const LONG_CALL = 300;
const CALL_ENDINGS = { succeeded: "", failed: "FAILED: ", unfinished: "never finished", requested: "no result recorded" };
// `unkept` holds the labels that the browser would not store, and `history` what can be undone.
const labelling = { offer: null, history: [], unkept: new Map(), reviewedUpTo: null };

// Each pair has its own key, so that two tabs or two reports never overwrite each other's labels.
function labelOf({ key }) {
  try {
    return labelling.unkept.has(key) ? labelling.unkept.get(key) : localStorage.getItem(key);
  } catch {
    return null;
  }
}

function setLabel({ key }, label) {
  try {
    if (label) localStorage.setItem(key, label);
    else localStorage.removeItem(key);
  } catch {
    labelling.unkept.set(key, label);
  }
}

const skippedOffers = () => OFFERS.filter((offer) => labelOf(offer) === "skip");

/** Choose the next new pair. The skipped ones return after the last, or when they are asked for. */
function nextOffer() {
  const fresh = OFFERS.find((offer) => !labelOf(offer));
  if (!fresh) labelling.reviewedUpTo ??= 0;
  if (labelling.reviewedUpTo === null) return fresh;
  const skipped = skippedOffers().find((offer) => offer.position > labelling.reviewedUpTo);
  if (fresh && !skipped) labelling.reviewedUpTo = null;
  return skipped ?? fresh;
}

async function loadOffer(offer) {
  offer.content ??= (await detailOf(offer.row)).offer;
}

async function showOffer(offer = nextOffer()) {
  labelling.offer = null; // No pair takes a label before it is on the screen.
  if (offer && !offer.content) await loadOffer(offer);
  byId("pair").replaceChildren(offer ? offerElement(offer) : el("p.done", "That was the last pair. Save the labels."));
  labelling.offer = offer;
  showProgress();
  scrollTo(0, 0);
  if (offer) OFFERS.slice(offer.position, offer.position + 5).forEach(loadOffer);
}

function showProgress() {
  const skipped = skippedOffers().length;
  const labelled = OFFERS.filter(labelOf).length - skipped;
  const caution = labelling.unkept.size ? ". This browser won't keep them, so save before you leave" : "";
  byId("label-progress").textContent = `${number(labelled)} of ${number(OFFERS.length)} labelled${caution}`;
  byId("review-skipped").textContent = `Review ${number(skipped)} skipped`;
  byId("review-skipped").hidden = !skipped;
  byId("save-labels").disabled = !labelled;
}

/** Lay out one entry of the judge's log, which `judges/log.py` describes. */
function logEntryElement(entry) {
  const repeats = entry.times && ` (${number(entry.times)} times in a row)`;
  switch (entry.kind) {
    case "turn":
      return el(".logged", el("b", `${ROLES[entry.role]}:`), ` ${entry.text}`, repeats);
    case "call":
      return loggedCallElement(entry, repeats);
    case "retrieval":
      return el(".logged.code", el("b", "Documents retrieved for"), ` ${entry.query}`, repeats,
        entry.documents.map((text) => el("", text)));
    case "context":
      return el(".logged.code", el("b", "Given to the model:"), ` ${entry.text}`, repeats);
    case "file":
      return el(".logged.code", el("b", `File ${entry.change}:`), ` ${entry.path}`, repeats,
        entry.diff === undefined ? !entry.mark && " (content not shown)" : el("", entry.diff));
    default:
      return el(".logged.code", entry.text, repeats);
  }
}

/** Lay out a call with how it ended. A long one is folded. */
function loggedCallElement({ name, arguments: args, state, result = "" }, repeats) {
  const heading = el("b", `Call ${name}`, repeats);
  const text = `${args} → ${CALL_ENDINGS[state]}${result}`;
  if (text.length <= LONG_CALL) return el(".logged.code", heading, ` ${text}`);
  const summary = el("summary", heading, el("span.start", ` ${text.slice(0, LONG_CALL)}…`));
  return el("details.logged.code", summary, text);
}

function offerElement({ content: { row, responses, logs, note }, isSwapped }) {
  const view = { marks: "off" };
  const column = (side, index) => el(".panel.candidate",
    el("h2", index ? "Right" : "Left"),
    logs[side].length > 0 && [
      el("h3", "What it did"),
      el(".log", logs[side].map((entry) => [logEntryElement(entry), galleryElement(JSON.stringify(entry))])),
      el("h3", "Final response"),
    ],
    el(".response", responseElement(responses[side], textElement(responses[side], view))));
  return el("article",
    briefElement(row, view),
    note && el("p.quiet", note),
    el(".candidates", (isSwapped ? [1, 0] : [0, 1]).map(column)));
}

function choose(choice) {
  const { offer, history } = labelling;
  if (choice === "undo") return undo();
  if (!offer) return;
  const [left, right] = offer.isSwapped ? "BA" : "AB";
  history.push([offer, labelOf(offer)]);
  setLabel(offer, { left, right, tie: "tie", skip: "skip" }[choice]);
  if (labelling.reviewedUpTo !== null) labelling.reviewedUpTo = offer.position;
  showOffer();
}

function undo() {
  const [offer, before] = labelling.history.pop() ?? [OFFERS.findLast(labelOf), null];
  if (!offer) return;
  setLabel(offer, before);
  showOffer(offer);
}

async function saveLabels() {
  const offered = OFFERS.slice(0, OFFERS.findLastIndex(labelOf) + 1);
  await Promise.all(offered.map(loadOffer));
  const lines = offered.map((offer) => {
    const sample = { order: "random", position: offer.position, of: INDEX.offerable };
    return `${JSON.stringify({ ...offer.content.row, label: labelOf(offer) ?? "skip", ...sample })}\n`;
  });
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  withProperties(el("a"), { href, download: "labels.jsonl" }).click();
}

function setUpLabelling() {
  byId("start-labelling").hidden = !OFFERS.length;
  byId("start-labelling").onclick = () => go({ mode: "label" });
  byId("stop-labelling").onclick = () => go({ mode: "" });
  byId("save-labels").onclick = saveLabels;
  byId("review-skipped").onclick = () => {
    labelling.reviewedUpTo = 0;
    showOffer();
  };
  for (const choice of document.querySelectorAll("[data-choice]")) {
    // The second click of a double click would fall on a pair that nobody has read.
    choice.onclick = (event) => event.detail > 1 || choose(choice.dataset.choice);
  }
  addEventListener("storage", () => byId("labelling").hidden || showOffer());
}
