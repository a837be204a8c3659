// Markdown as elements. marked parses it; its HTML is never used, so nothing can run or load.

const MARKDOWN_BLOCKS = { paragraph: "p", blockquote: "blockquote" };
const MARKDOWN_TAGS = { strong: "strong", em: "em", del: "del", list_item: "li" };

const markdownNodes = (tokens) => tokens.map(markdownNode);

function markdownElement(text) {
  try {
    return el(".markdown", markdownNodes(marked.lexer(text)));
  } catch {
    return el(".prose", text); // A model that loops on "> " or "- " nests too deeply to parse.
  }
}

function withoutEntities(text) {
  return text.replace(/&#?\w+;/g, (entity) => new DOMParser().parseFromString(entity, "text/html").body.textContent);
}

function markdownNode(token) {
  const children = () => (token.tokens ? markdownNodes(token.tokens) : withoutEntities(token.text));
  const block = (selector, content) => withProperties(el(selector, content), { dir: "auto" });
  const cells = (tag, row) => el("tr", row.map((cell) => block(tag, markdownNodes(cell.tokens))));
  switch (token.type) {
    case "heading":
      return block(token.depth < 3 ? "h4" : "h5", children());
    case "list":
      return withProperties(block(token.ordered ? "ol" : "ul", markdownNodes(token.items)), { start: token.start });
    case "table":
      return el("table",
        el("thead", cells("th", token.header)),
        el("tbody", token.rows.map((row) => cells("td", row))));
    case "code":
      return el("pre", token.text);
    case "codespan":
      return el("code", token.text);
    case "link":
      return [el("u", children()), token.text !== token.href && el("span.quiet", ` (${token.href})`)];
    case "image":
      return el("span.quiet", `[Image: ${token.text} (${token.href})]`);
    case "hr":
    case "br":
      return el(token.type);
    case "space":
      return null;
    case "text":
    case "escape":
      return children();
    case "paragraph":
    case "blockquote":
      return block(MARKDOWN_BLOCKS[token.type], children());
    default:
      return token.type in MARKDOWN_TAGS ? el(MARKDOWN_TAGS[token.type], children()) : token.raw;
  }
}
