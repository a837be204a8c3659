// The page's data. The list's rows are at hand, and each input's detail is unpacked when needed.

const INDEX = JSON.parse(byId("index").textContent);
const ROWS = INDEX.rows.map((row, place) => ({ tags: [], ...row, place }));
const PACKS = [...document.querySelectorAll("script[data-first]")].map((node) => ({
  node,
  first: Number(node.dataset.first),
}));

/** Return a pack's details as lines of JSON, one for each row from its first. */
function unpack(pack) {
  pack.lines ??= (async () => {
    const bytes = Uint8Array.fromBase64(pack.node.textContent);
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
    return (await new Response(stream).text()).split("\n");
  })();
  return pack.lines;
}

async function detailOf(row) {
  const pack = PACKS.findLast(({ first }) => first <= row.place);
  return JSON.parse((await unpack(pack))[row.place - pack.first]);
}
