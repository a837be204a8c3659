// The list of inputs, with its filters.

const PAGE_SIZE = 100;
const list = { key: null, rows: [], shown: 0 };

const listKey = ({ filter, tag, q }) => JSON.stringify([filter, tag, q]);
const isIn = (row, filter) => !filter || row.filters.includes(filter);

/** Make the list match the address. It does nothing if the address changes meanwhile. */
async function updateList(view) {
  const key = listKey(view);
  if (key === list.key) return;
  const isStale = () => listKey(address()) !== key;
  if (byId("search").value !== view.q) byId("search").value = view.q;
  byId("tag").value = view.tag;
  const isSearching = Boolean(view.q.trim());
  if (isSearching && PACKS.filter((pack) => !pack.lines).length > PACKS_AT_ONCE) {
    fillList(view, rowsNaming(view.q)); // Until the transcripts are unpacked.
    byId("count").textContent = "Searching the transcripts…";
  }
  list.key = null;
  const found = isSearching ? await rowsHolding(view.q, isStale) : null;
  if (isStale()) return;
  fillList(view, found);
  list.key = key;
}

function fillList({ filter, tag }, found) {
  const rows = ROWS.filter((row) => (!tag || row.tags.includes(tag)) && (!found || found.has(row)));
  for (const chip of byId("filters").children) {
    chip.ariaPressed = chip.value === filter;
    chip.lastChild.textContent = number(rows.filter((row) => isIn(row, chip.value)).length);
  }
  Object.assign(list, { rows: rows.filter((row) => isIn(row, filter)), shown: 0 });
  byId("list").replaceChildren();
  showRows(PAGE_SIZE);
}

/** Show the first `count` rows of the list, if they are not shown already. */
function showRows(count) {
  const view = address();
  const more = list.rows.slice(list.shown, count);
  for (const row of more) byId("list").append(rowElement(row, view));
  list.shown += more.length;
  byId("count").textContent = list.rows.length
    ? `Showing ${number(list.shown)} of ${number(list.rows.length)}.`
    : "No input matches.";
  byId("more").hidden = list.shown === list.rows.length;
}

function rowElement(row, { filter, tag, q }) {
  const node = link("a.row", linkTo({ filter, tag, q, input: row.id }, {}),
    badgeElement(row.badge),
    el("span.name", row.id),
    withProperties(el("span.remark", row.remark), { dir: "auto" }),
    el("span.tally", row.tally));
  // The link is made once, and the reader's choice of marks and Markdown may change after that.
  node.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go({ input: row.id, trial: "" });
  };
  return node;
}

function focusRow(position) {
  if (!list.rows[position]) return;
  showRows(Math.ceil((position + 1) / PAGE_SIZE) * PAGE_SIZE);
  byId("list").children[position].focus();
}

function moveInList(step) {
  focusRow([...byId("list").children].indexOf(document.activeElement) + step);
}

function setUpList() {
  for (const filter of ["", ...INDEX.filters]) {
    const chip = button("button.chip", () => go({ filter }), `${filter || "All"} `, el("span.count"));
    byId("filters").append(withProperties(chip, { value: filter }));
  }
  const tags = [...new Set(ROWS.flatMap((row) => row.tags))].sort();
  for (const tag of tags) byId("tag").append(new Option(tag, tag));
  byId("tag").hidden = !tags.length;
  byId("tag").onchange = (event) => go({ tag: event.target.value });
  byId("search").oninput = (event) => adjust({ q: event.target.value });
  byId("more").onclick = () => focusRow(list.shown);
}
