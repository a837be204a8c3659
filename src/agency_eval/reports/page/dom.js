// Making elements. Users' text only ever enters the page as text nodes, through `el`.

const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Make an element from a selector such as "p.quiet". Empty children are left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  if (classes.length) node.className = classes.join(" ");
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const withProperties = Object.assign;
const link = (selector, href, ...children) => withProperties(el(selector, children), { href });
const button = (selector, onclick, ...children) => withProperties(el(selector, children), { onclick });
const badgeElement = ({ text, tone }) => el(`span.badge.${tone}`, text);

/** Make a <details> whose body is built when it is first opened. */
function disclosure(selector, summary, makeBody, isOpen = false) {
  const details = withProperties(el(selector, el("summary", summary)), { open: isOpen });
  if (isOpen) details.append(makeBody());
  else details.addEventListener("toggle", () => details.append(makeBody()), { once: true });
  return details;
}

/** Make a table. On a phone each row is a block, whose cells are named by their columns. */
function table(header, rows) {
  const cell = (content, column) => {
    const node = el(column ? "td" : "th", content);
    node.dataset.column = header[column];
    return node;
  };
  return el("table.stacks",
    el("thead", el("tr", header.map((title) => el("th", title)))),
    el("tbody", rows.map((row) => el("tr", row.map(cell)))));
}
