// Users' text only ever enters the page as text nodes, through `el`.
const byId = (id) => document.getElementById(id);
const CARDS = JSON.parse(byId("cards").textContent);

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

function field(title, text) {
  return text ? el("div", "", el("h3", "", title), el("div", "text", text)) : null;
}

function briefOf(card) {
  const task = card.task === card.goal ? null : card.task;
  const fields = [field("Task", task), field("Goal", card.goal), field("Expected", card.expected)];
  return fields.some(Boolean) ? el("div", "columns", fields) : null;
}

function responseText(response) {
  if (response === null) return el("i", "quiet", "No response");
  return response === "" ? el("i", "quiet", "An empty response") : response;
}
