// What differs between two texts, and between two lists of steps. jsdiff does the comparing.

const DIFF_TIMEOUT_MS = 400;
const WORDS = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}_]+(?:['’]\p{L}+)?|[^\S\n]+|[^]/gu;
const LINES = /[^\n]*\n|[^\n]+/g;
// Long texts that share less than this are two texts, and not one with changes.
const LEAST_SHARED = 0.5;
const SHORT_TEXT = 80;

/** Return each text's changed spans as [start, end], or null if marks would only be noise. */
function changedSpans(a, b, isCode) {
  const compare = (pieces) =>
    Diff.diffArrays(a.match(pieces) ?? [], b.match(pieces) ?? [], { timeout: DIFF_TIMEOUT_MS });
  const changes = compare(WORDS) ?? compare(LINES);
  if (!changes) return null;
  const spans = [spansOf(a, changes, "removed", "added"), spansOf(b, changes, "added", "removed")];
  const marked = spans[a.length > b.length ? 1 : 0].reduce((sum, [start, end]) => sum + end - start, 0);
  const shorter = Math.min(a.length, b.length);
  const isNoise = !isCode && Math.max(a.length, b.length) > SHORT_TEXT && shorter - marked < LEAST_SHARED * shorter;
  return isNoise ? null : spans;
}

function spansOf(text, changes, own, other) {
  const spans = [];
  let end = 0;
  for (const change of changes.filter((each) => !each[other])) {
    const start = end;
    end += change.value.join("").length;
    if (!change[own]) continue;
    const last = spans.at(-1);
    if (last && [" ", ""].includes(text.slice(last[1], start))) last[1] = end;
    else spans.push([start, end]);
  }
  return spans;
}

/** Line up two lists as [a, b] pairs, by the first key, and what is left by the next ones. */
function lineUp(a, b, [key, ...looserKeys]) {
  if (!key || !a.length || !b.length) {
    return [...a.map((item) => [item, null]), ...b.map((item) => [null, item])];
  }
  const changes = Diff.diffArrays(a.map(key), b.map(key), { timeout: DIFF_TIMEOUT_MS });
  if (!changes) return lineUp(a, b, looserKeys);
  const pairs = [];
  let [i, j, fromA, fromB] = [0, 0, 0, 0];
  const lineUpTheRest = () => pairs.push(lineUp(a.slice(fromA, i), b.slice(fromB, j), looserKeys));
  for (const { added, removed, count } of changes) {
    if (removed) i += count;
    else if (added) j += count;
    else {
      lineUpTheRest();
      pairs.push(Array.from({ length: count }, () => [a[i++], b[j++]]));
      [fromA, fromB] = [i, j];
    }
  }
  lineUpTheRest();
  return pairs.flat();
}
