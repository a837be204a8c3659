const PAGE_SIZE = 100;
const list = { filter: "All", matches: [], shown: 0 };

function inFilter(card, filter) {
  return filter === "All" || (filter === "Regressions" ? card.regressions?.length > 0 : card.group === filter);
}

function refreshList() {
  const query = byId("search").value.trim();
  const pattern = new RegExp(query.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"), "i");
  const texts = (card) => [
    card.id, card.task, card.goal, card.remark, ...(card.regressions || []),
    ...(card.sides || []).map((side) => side.response),
  ];
  list.matches = CARDS.filter((card) =>
    inFilter(card, list.filter) && (!query || texts(card).some((text) => text && pattern.test(text))));
  list.shown = 0;
  byId("list").replaceChildren();
  for (const button of byId("filters").children) button.ariaPressed = button.value === list.filter;
  showMore();
}

function showMore() {
  const page = list.matches.slice(list.shown, list.shown + PAGE_SIZE).map(cardElement);
  byId("list").append(...page);
  list.shown += page.length;
  byId("count").textContent = list.matches.length
    ? `Showing ${list.shown.toLocaleString("en")} of ${list.matches.length.toLocaleString("en")}.` : "No input matches.";
  byId("more").hidden = list.shown === list.matches.length;
  return page;
}

for (const filter of ["All", "Regressions", ...new Set(CARDS.map((card) => card.group))]) {
  const count = CARDS.filter((card) => inFilter(card, filter)).length;
  if (!count) continue;
  const button = el("button", "", `${filter} ${count.toLocaleString("en")}`);
  button.value = filter;
  button.addEventListener("click", () => { list.filter = filter; refreshList(); });
  byId("filters").append(button);
}
byId("search").addEventListener("input", refreshList);
byId("more").addEventListener("click", () => showMore()[0].firstChild.focus());

document.addEventListener("keydown", (event) => {
  if (byId("report").hidden || event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey) return;
  const current = event.target.closest("details");
  const next = current ? current.nextElementSibling : byId("list").firstChild;
  const target = { "/": byId("search"), j: next?.firstChild, k: current?.previousElementSibling?.firstChild }[event.key];
  if (target) { event.preventDefault(); target.focus(); }
});

refreshList();
if (CARDS.length === 1) byId("list").firstChild.open = true;
