// Showing the view that the address names, and the keys of each view.

const TITLE = document.title;
const VIEWS = ["overview", "input", "labelling"];
const KEYS = {
  overview: {
    "/": () => byId("search").focus(),
    j: () => moveInList(1),
    k: () => moveInList(-1),
  },
  input: {
    "/": () => adjust({ input: "", trial: "" }).then(() => byId("search").focus()),
    j: () => byId("next").click(),
    k: () => byId("previous").click(),
    d: () => byId("marks")?.click(),
    m: () => byId("markdown")?.click(),
    escape: () => byId("back").click(),
  },
  labelling: {
    arrowleft: () => choose("left"),
    arrowright: () => choose("right"),
    t: () => choose("tie"),
    s: () => choose("skip"),
    u: () => choose("undo"),
    escape: () => go({ mode: "" }),
  },
};
const page = { view: null, row: null, scroll: 0 };

/** Show one view. Returns whether another was showing. */
function switchTo(name) {
  if (page.view === name) return false;
  if (page.view === "overview") page.scroll = scrollY;
  for (const each of VIEWS) byId(each).hidden = each !== name;
  page.view = name;
  return true;
}

async function show() {
  const [view, shownAddress] = [address(), location.hash];
  if (view.mode === "label" && OFFERS.length) {
    document.title = "Label mode";
    if (switchTo("labelling")) await showOffer();
    return byId("labelling").focus({ preventScroll: true });
  }
  const row = ROWS.length === 1 ? ROWS[0] : ROWS.find(({ id }) => id === view.input);
  const [detail] = await Promise.all([row && detailOf(row), updateList(view)]);
  if (location.hash !== shownAddress) return;
  document.title = row && ROWS.length > 1 ? `${row.id} · ${TITLE}` : TITLE;
  if (row) showInput(row, detail, view);
  else showOverview(view);
}

function showOverview(view) {
  const isFirst = page.view === null;
  byId("unknown-input").hidden = !view.input;
  if (switchTo("overview") && !isFirst) {
    scrollTo(0, page.scroll);
    focusRow(list.rows.indexOf(page.row));
  } else if (isFirst && (view.filter || view.tag || view.q || view.input)) {
    byId("inputs").scrollIntoView();
  }
  page.row = null;
}

function showInput(row, detail, view) {
  const isAlone = ROWS.length === 1; // Then it has no list, and follows the summary.
  const [holder, focused] = [byId(isAlone ? "only-input" : "shown-input"), document.activeElement.id];
  holder.replaceChildren(inputElement(row, detail, view));
  highlight(holder, view.q);
  const position = list.rows.indexOf(row);
  byId("position").textContent = position < 0 ? "" : `${number(position + 1)} of ${number(list.rows.length)}`;
  byId("previous").disabled = position < 1;
  byId("next").disabled = !list.rows[position + 1];
  if ((switchTo(isAlone ? "overview" : "input") || page.row !== row) && !isAlone) {
    scrollTo(0, 0);
    byId("input").focus({ preventScroll: true });
  } else if (focused) {
    byId(focused).focus({ preventScroll: true });
  }
  page.row = row;
}

function moveToInput(step) {
  const { input } = address();
  const row = list.rows[list.rows.findIndex(({ id }) => id === input) + step];
  if (row) go({ input: row.id, trial: "" });
}

async function leaveSearch(event) {
  if (!["Escape", "Enter", "ArrowDown"].includes(event.key)) return;
  event.preventDefault();
  event.target.blur();
  if (event.key === "Escape") return;
  await show();
  focusRow(0);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === byId("search")) return leaveSearch(event);
  const action = KEYS[page.view]?.[event.key.toLowerCase()];
  if (!action || event.target === byId("tag")) return;
  event.preventDefault();
  if (!(event.repeat && page.view === "labelling")) action();
}

setUpList();
setUpLabelling();
byId("back").onclick = () => go({ input: "", trial: "" });
byId("previous").onclick = () => moveToInput(-1);
byId("next").onclick = () => moveToInput(1);
for (const shortcut of document.querySelectorAll(".summary a[href^='#']")) {
  shortcut.addEventListener("click", () => byId("inputs").scrollIntoView());
}
addEventListener("keydown", onKey);
addEventListener("hashchange", show);
show();
