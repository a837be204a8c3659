// One input: the judge's reason, the task, and each trial's responses and transcripts.

const CHECK_SIGNS = {
  passed: ["good", "✓"],
  failed: ["bad", "✗"],
  unknown: ["caution", "?"],
  unjudged: ["plain", "?"],
};

function inputElement(row, detail, view) {
  const { trials, regressions = [] } = detail;
  const trial = trialToShow(detail, view);
  const { sides, opinions = [] } = trial;
  const isBadgeRepeated = trials.length === 1 && opinions[0]?.badge.text === row.badge.text;
  return el("article",
    (ROWS.length > 1 || trials.length > 1) && headingElement(row, !isBadgeRepeated),
    trials.length > 1 && trialTabs(trials, trial, view),
    trial.note && el("p.quiet", trial.note),
    opinions.map(opinionElement),
    regressions.length > 0 && el(".callout.bad.regressions",
      el("h3", "What broke"), regressions.map((cause) => el(".prose", cause))),
    briefElement(detail, view),
    optionsElement(sides, view),
    el(".panel.trial",
      sides.length === 2 && el(".side-names", sideBySide(INDEX.sides.map((name) => el("h3", name)))),
      outcomeElement(sides, view),
      responsesElement(sides, view),
      transcriptElement(sides, view),
      plainLogElement(sides, view),
      filesElement(sides, view),
      timingElement(sides)));
}

/** Choose the trial that the address names, or else one that holds the search, or the most telling. */
function trialToShow({ trials, firstTrial }, view) {
  const telling = trials.find((trial) => trial.number === firstTrial) ?? trials[0];
  const holdsQuery = (trial) => view.q && holds(searchPattern(view.q), detailTexts({ trials: [trial] }));
  const named = trials.find((trial) => trial.number === Number(view.trial));
  return named ?? [telling, ...trials].find(holdsQuery) ?? telling;
}

function headingElement(row, withBadge) {
  return el("header.input-heading",
    el("h2", row.id),
    copyButton("Copy id", () => row.id),
    copyButton("Copy link", () => location.href),
    el(".facts", withBadge && badgeElement(row.badge), row.tally && el("span.quiet", row.tally),
      row.tags.map((tag) => link("a.tag", linkTo({ tag }, {}), tag))));
}

function copyButton(label, text) {
  const copy = async () => {
    await navigator.clipboard.writeText(text());
    node.textContent = "Copied";
    setTimeout(() => (node.textContent = label), 1500);
  };
  const node = button("button.small", copy, label);
  // Browsers keep the clipboard from a page that is served over plain HTTP.
  return navigator.clipboard && node;
}

function trialTabs(trials, shown, view) {
  return withProperties(el("nav.trials", trials.map((trial) => withProperties(
    link("a.chip", linkTo({ trial: trial.number }, view), `Trial ${trial.number} `, badgeElement(trial.badge)),
    { ariaCurrent: trial === shown },
  ))), { ariaLabel: "Trials" });
}

function opinionElement({ badge, reason, by, note, samples = [], criteria = [] }) {
  const sampleRow = ({ order, winner, confidence, reasoning, error }) => [
    `${order[0]} shown first`, winner ?? "failed", winner && `${Math.round(confidence)}`, error ?? reasoning,
  ];
  const criterionRow = ({ name, weight, score, explanation }) =>
    [name, `${Math.round(score)}`, `${weight}`, explanation];
  return el(`section.callout.opinion.${badge.tone}`,
    el("h3", by && el("span", by), badgeElement(badge), note && el("span.quiet", note)),
    reason && el(".prose", reason),
    criteria.length > 0 && table(["Criterion", "Score", "Weight", "Explanation"], criteria.map(criterionRow)),
    samples.length > 0 && disclosure("details.more", `The judge's ${counted(samples.length, "sample")}`, () =>
      table(["Order", "Winner", "Confidence", "Reason"], samples.map(sampleRow))));
}

function optionsElement(sides, view) {
  const option = (id, label, checked, changes) => el("label",
    withProperties(el("input"), { type: "checkbox", id, checked, onchange: () => adjust(changes) }), label);
  const isMarking = view.marks !== "off";
  return el(".options",
    sides.length === 2 && option("marks", "Mark differences", isMarking, { marks: isMarking ? "off" : "" }),
    option("markdown", "Render Markdown", Boolean(view.markdown), { markdown: view.markdown ? "" : "on" }),
    sides.length === 2 && isMarking && el("span.legend", view.markdown ? "Rendered text has no marks."
      : [el("span.key.A", "only in A"), el("span.key.B", "only in B")]));
}

function outcomeElement(sides, view) {
  const cells = sides.map(({ error, notes = [], checks = [], amounts = {} }) => [
    error && el(".problem", textElement(error, { ...view, markdown: "" })),
    checks.map(checkElement),
    Object.keys(amounts).length > 0 && el(".amounts",
      Object.entries(amounts).map(([name, amount]) => el("span", `${name} `, el("b", amount)))),
    notes.map((note) => el("p.quiet", note)),
  ].flat().filter(Boolean));
  return cells.flat().length > 0 && el("section.outcome", sideBySide(cells.map((cell) => cell.length > 0 && cell)));
}

function checkElement({ check, status, detail, critical }) {
  const [tone, sign] = CHECK_SIGNS[status];
  return el(`.check.${tone}`,
    withProperties(el("b", sign), { role: "img", ariaLabel: status }),
    el("span", check, critical && " (critical)", detail && el("span.quiet", ` ${detail}`)));
}

function responsesElement(sides, view) {
  const responses = sides.map((side) => side.response);
  const texts = textElements(responses, view);
  const areSame = Boolean(responses[0]) && responses[0] === responses[1];
  const remark = areSame ? "The same on both sides" : texts.areTooDifferent && "Too different to mark";
  return el("section.responses",
    el("h3", "Final response", remark && el("span.quiet", remark)),
    sideBySide(responses.map((response, side) => el(".response", responseElement(response, texts[side]))), areSame));
}
