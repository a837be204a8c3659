// Searching all that the page holds of each input.

const PACKS_AT_ONCE = 4;
const escaped = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");

/** Match a query in any letter case, and however the text is spaced: JSON is shown indented. */
function searchPattern(query, flags = "i") {
  return new RegExp(query.trim().split(/\s+/).map(escaped).join("\\s*"), flags);
}

const stepTexts = ([, name, text, result, problem]) => [name, text, result, problem];

function detailTexts({ task, goal, expected, regressions, trials }) {
  const ofSide = ({ response, error, log, checks = [], steps = [], files = [] }) => [
    response,
    error,
    log,
    checks.map(({ check, detail }) => [check, detail]),
    steps.map(stepTexts),
    files.map(({ path, diff }) => [path, diff]),
  ];
  const ofOpinion = ({ reason, samples = [], criteria = [] }) => [
    reason,
    samples.map((sample) => sample.reasoning),
    criteria.map((criterion) => criterion.explanation),
  ];
  const ofTrial = ({ sides, opinions = [] }) => [sides.map(ofSide), opinions.map(ofOpinion)];
  return [task, goal, expected, regressions, trials.map(ofTrial)];
}

function holds(pattern, texts) {
  return Array.isArray(texts) ? texts.some((text) => holds(pattern, text)) : pattern.test(texts ?? "");
}

/** Return the rows whose own line in the list holds a query, which needs no unpacking. */
function rowsNaming(query) {
  const pattern = searchPattern(query);
  return new Set(ROWS.filter((row) => holds(pattern, [row.id, row.remark, row.tags])));
}

/** Return the rows that hold a query. It gives up, with some of them, once `isStale()`. */
async function rowsHolding(query, isStale) {
  const [pattern, found] = [searchPattern(query), rowsNaming(query)];
  // Only a line that has each word, as JSON spells it, is worth parsing.
  const words = query.trim().split(/\s+/).map((word) => searchPattern(JSON.stringify(word).slice(1, -1)));
  const search = async (pack) => {
    for (const [offset, line] of (await unpack(pack)).entries()) {
      const row = ROWS[pack.first + offset];
      if (found.has(row) || !words.every((word) => word.test(line))) continue;
      if (holds(pattern, detailTexts(JSON.parse(line)))) found.add(row);
    }
  };
  for (let start = 0; start < PACKS.length && !isStale(); start += PACKS_AT_ONCE) {
    await Promise.all(PACKS.slice(start, start + PACKS_AT_ONCE).map(search));
  }
  return found;
}

/** Highlight a query wherever `root` shows it, also across the marks of differences. */
function highlight(root, query) {
  const highlights = new Highlight();
  CSS.highlights.set("found", highlights);
  if (!query.trim()) return;
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  let [node, nodeStart] = [walker.nextNode(), 0];
  const pointAt = (offset) => {
    while (offset > nodeStart + node.length) [node, nodeStart] = [walker.nextNode(), nodeStart + node.length];
    return [node, offset - nodeStart];
  };
  for (const { index, 0: found } of root.textContent.matchAll(searchPattern(query, "gi"))) {
    const range = new Range();
    range.setStart(...pointAt(index));
    range.setEnd(...pointAt(index + found.length));
    highlights.add(range);
  }
}
