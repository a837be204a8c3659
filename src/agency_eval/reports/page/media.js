// Images and documents. A text holds a mark for each, and the page holds each file once.

const FILE_MARK = /\[(?:image|pdf|audio|video|file) (?:[0-9a-f]{12}|not held)\]/g;
const FILES = new Map([...document.querySelectorAll("script[data-mark]")].map((node) => [node.dataset.mark, node]));

/** Lay out the files whose marks are in a text. */
function galleryElement(text) {
  const marks = [...new Set(text?.match(FILE_MARK))];
  return marks.length > 0 && el(".gallery", marks.map(mediaElement));
}

function mediaElement(mark) {
  const node = FILES.get(mark);
  if (!node) return el("figure.quiet", `${mark} is not in this report.`);
  const { drawn, name } = node.dataset;
  if (!drawn) return el("figure", downloadLink(node, name), el("figcaption", mark));
  // In an <img>, an SVG runs and loads nothing. The button takes the clicks, so it can't be opened by itself.
  const image = withProperties(el("img"), { src: `data:${drawn};base64,${node.textContent}`, alt: mark });
  const frame = button("button.picture", () => frame.classList.toggle("whole"), image);
  return el("figure", withProperties(frame, { title: "Enlarge or shrink" }), el("figcaption", mark));
}

/** Link a file so that it is saved, and never opened within the page's own origin. */
function downloadLink(node, name) {
  const bytes = Uint8Array.fromBase64(node.textContent);
  node.url ??= URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  const label = `Save ${name} (${number(Math.ceil(bytes.length / 1000))} KB)`;
  return withProperties(link("a.chip", node.url, label), { download: name });
}
