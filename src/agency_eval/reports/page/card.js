const TONES = {
  "A won": "A", "B won": "B", Regression: "bad", Failed: "bad", "Under 50": "bad",
  Passed: "good", "50 or more": "good",
};

// A card's body is built when it is first opened, which keeps a long list quick.
function cardElement(card) {
  const label = card.regressions?.length ? "Regression" : card.group;
  const figure = label === card.group && card.figure != null ? ` · ${card.figure}` : "";
  const badge = card.criteria && figure ? `Score ${card.figure}` : label + figure;
  const details = el("details", "", el("summary", "",
    el("span", `badge ${TONES[label] || "tie"}`, badge),
    el("span", "name", card.id),
    el("span", "remark", (card.regressions?.[0] || card.remark).slice(0, 300))));
  details.addEventListener("toggle", () => details.append(cardBody(card)), { once: true });
  return details;
}

function cardBody(card) {
  const sides = card.sides || [];
  const isPair = sides.length === 2;
  const diffs = isPair && sides.every((side) => side.response)
    ? wordDiff(sides[0].response, sides[1].response) : [];
  const longest = Math.max(1, ...sides.flatMap((side) => (side.steps || []).map((step) => step[3])));
  return el("div", "body",
    (card.regressions || []).map((cause) => el("div", "problem text", `Regression: ${cause}`)),
    briefOf(card),
    sides.length ? el("div", "columns",
      sides.map((side, index) => sideElement(side, isPair ? "AB"[index] : "", diffs[index], longest))) : null,
    card.checks ? card.checks.map(checkElement) : card.criteria?.length ? null : field(card.group, card.remark),
    table(["Shown", "Winner", "Confidence", "Reasoning"], (card.samples || []).map((sample) => [
      `${sample.order[0]} first`, sample.winner ?? "failed", sample.winner ? Math.round(sample.confidence) : "",
      sample.error ?? sample.reasoning,
    ])),
    table(["Criterion", "Weight", "Score", "Explanation"], (card.criteria || []).map((criterion) => [
      criterion.name, criterion.weight, Math.round(criterion.score), criterion.explanation,
    ])));
}

function sideElement(side, tone, diff, longest) {
  const text = diff ? diff.map(([words, isChanged]) => (isChanged ? el("mark", "", words) : words))
    : responseText(side.response);
  return el("div", `side ${tone}`,
    el("h3", "", side.name),
    el("div", "response text", text),
    side.truncated && el("div", "quiet", "Truncated when it was extracted."),
    side.error && el("div", "problem text", side.error),
    side.checks.length ? el("div", "", side.checks.map(checkElement)) : null,
    side.steps ? el("div", "", side.steps.map((step) => stepElement(step, longest)))
      : el("div", "quiet", "No timeline: the record was not found."));
}

function checkElement({ check, status, detail }) {
  const [tone, sign] = { passed: ["good", "✓"], failed: ["bad", "✗"], unknown: ["bad", "?"] }[status] ?? ["", "?"];
  return el("div", `check ${tone}`, el("b", "", `${sign} `), check, detail && el("span", "quiet", ` ${detail}`));
}

function stepElement([kind, name, start, end, detail], longest) {
  const span = el("span", kind);
  span.style.left = `${(100 * start) / longest}%`;
  span.style.width = `${(100 * (end - start)) / longest}%`;
  const took = end - start < 1000 ? `${Math.round(end - start)} ms` : `${((end - start) / 1000).toFixed(1)} s`;
  return el("div", "step", el("span", kind === "failed" ? "problem" : "", name), el("div", "track", span),
    el("span", "quiet time", took), el("span", "quiet detail", detail));
}

function table(header, rows) {
  if (!rows.length) return null;
  return el("div", "scroll", el("table", "",
    el("thead", "", el("tr", "", header.map((title) => el("th", "", title)))),
    el("tbody", "", rows.map((row) => el("tr", "", row.map((cell) => el("td", "", cell)))))));
}
