const MAX_DIFF_CELLS = 9e6;

// For each text, its runs as [text, isChanged], by the longest common subsequence of words.
function wordDiff(one, other) {
  const split = (text) => text.match(/[\p{L}\p{N}\p{M}]+\s*|\S\s*|\s+/gu) || [];
  const tokens = [split(one), split(other)];
  const [a, b] = tokens.map((words) => words.map((word) => word.trim()));
  const changed = [a.map(() => true), b.map(() => true)];
  const keep = (i, j) => (changed[0][i] = changed[1][j] = false);

  let start = 0, endA = a.length, endB = b.length;
  for (; start < endA && start < endB && a[start] === b[start]; start++) keep(start, start);
  while (endA > start && endB > start && a[endA - 1] === b[endB - 1]) keep(--endA, --endB);

  const width = endB - start + 1;
  if ((endA - start + 1) * width <= MAX_DIFF_CELLS) {
    const common = new Uint16Array((endA - start + 1) * width);
    const at = (i, j) => (i - start) * width + j - start;
    for (let i = endA - 1; i >= start; i--) {
      for (let j = endB - 1; j >= start; j--) {
        common[at(i, j)] = a[i] === b[j]
          ? common[at(i + 1, j + 1)] + 1
          : Math.max(common[at(i + 1, j)], common[at(i, j + 1)]);
      }
    }
    for (let i = start, j = start; i < endA && j < endB; ) {
      if (a[i] === b[j]) keep(i++, j++);
      else if (common[at(i + 1, j)] >= common[at(i, j + 1)]) i++;
      else j++;
    }
  }
  return tokens.map((words, side) => {
    const runs = [];
    words.forEach((word, index) => {
      if (runs.at(-1)?.[1] === changed[side][index]) runs.at(-1)[0] += word;
      else runs.push([word, changed[side][index]]);
    });
    return runs;
  });
}
