// The view is a function of the address, as in #filter=Regressions&q=refund&input=q7&trial=2.

const ADDRESS_KEYS = ["filter", "tag", "q", "input", "trial", "marks", "markdown", "mode"];

function address() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(ADDRESS_KEYS.map((key) => [key, given.get(key) ?? ""]));
}

/** Return the link to a view that differs from `from` by `changes`. */
function linkTo(changes, from = address()) {
  return `#${new URLSearchParams(Object.entries({ ...from, ...changes }).filter(([, value]) => value))}`;
}

function go(changes) {
  location.hash = linkTo(changes);
}

/** Change the view without a new entry in the browser's history. */
function adjust(changes) {
  history.replaceState(null, "", linkTo(changes));
  return show();
}
