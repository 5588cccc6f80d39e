import MarkdownIt, { type StateBlock, type StateInline, type Token } from "markdown-it";
import { InputError } from "../errors.ts";
import { LIMITS } from "../limits.ts";

// markdown-it takes time in proportion to its input, where micromark takes minutes over an issue full of lists or stars.
// The two rules below enforce the limit on nesting, and correct the places where it differs from GitHub.

/** A token of markdown-it. One that opens something has all that it encloses as its `children`. */
export type Node = Token & {
  children: Node[] | null;
  /** The source of a code span, or of what follows a link's text. */
  written?: string;
  /** Whether it continues the paragraph or definition before it, inside the same quotes and lists. */
  continues?: boolean;
};

function checkDepth(depth: number): void {
  if (depth <= LIMITS.markdownDepth) return;
  throw new InputError(
    `Its Markdown nests more than ${LIMITS.markdownDepth} quotes, lists, brackets or emphases. Put pasted output between two lines of \`\`\`.`,
  );
}

// Past its own limit, the parser would silently leave the rest unread. The disabled rules discard parts of the source.
const parser = new MarkdownIt("commonmark", { maxNesting: Number.POSITIVE_INFINITY });
parser.disable(["strip_references", "text_join", "newline"]);
// Nothing is rendered, and a link that the parser took for text could hide words in its title.
parser.validateLink = () => true;
parser.normalizeLink = parser.normalizeLinkText = (url) => url;

/**
 * markdown-it ends a paragraph too early in two places, and would take hidden text for code: after a link's definition,
 * and at an indented line that lacks the marks of its quotes.
 */
function continuesProse(state: StateBlock, line: number, endLine: number): boolean {
  const last = state.tokens.findLast(({ nesting, type }) => nesting >= 0 && type !== "inline");
  if (last?.map?.[1] !== line) return false;
  if (last.type === "paragraph_open") return (state.sCount[line] ?? 0) - state.blkIndent >= 4;
  if (last.type !== "reference_definition") return false;
  const { parentType } = state;
  state.parentType = "paragraph";
  const interrupts = parser.block.ruler.getRules("paragraph").some((rule) => rule(state, line, endLine, true));
  state.parentType = parentType;
  return !interrupts;
}

const proseRules = new MarkdownIt("zero").enable(["reference", "lheading"]).block.ruler.getRules("");
parser.block.ruler.before("code", "github", (state, line, endLine) => {
  checkDepth(state.level);
  const first = state.tokens.length;
  if (!continuesProse(state, line, endLine)) return false;
  proseRules.some((rule) => rule(state, line, endLine, false));
  Object.assign(state.tokens[first] ?? {}, { continues: true });
  return true;
});

type Reading = StateInline & { lastOf?: Map<string, number>; skipHtmlSpecial?: boolean };

/** Whether `mark` comes later in the block. It is searched for once. */
function follows(state: Reading, mark: string): boolean {
  state.lastOf ??= new Map();
  const last = state.lastOf.get(mark) ?? state.src.lastIndexOf(mark);
  state.lastOf.set(mark, last);
  return last > state.pos;
}

const HTML_ENDS = Object.entries({ "<!--": "-->", "<![CDATA[": "]]>", "<?": "?>", "<!": ">" });
const inlineRules = parser.inline.ruler.getRules("");
parser.inline.ruler.before("text", "github", (state: Reading, isLookingAhead) => {
  checkDepth(state.level);
  const { src, pos: start } = state;
  const isAt = (mark: string) => src.startsWith(mark, start);
  // Pasted logs are full of brackets that are never closed. Where no link can follow, they do not count as nesting.
  if ((isAt("[") || isAt("![")) && !state.env.references && !follows(state, "](")) {
    if (!isLookingAhead) state.pending += src[start];
    state.pos++;
    return true;
  }
  // After one of these that is never closed, markdown-it takes every kind for text. GitHub still hides the other kinds.
  const [, end] = HTML_ENDS.find(([opening]) => isAt(opening)) ?? [];
  if (end) state.skipHtmlSpecial = !follows(state, end);

  const first = state.tokens.length;
  if (isLookingAhead || !(isAt("[") || isAt("`")) || !inlineRules.some((rule) => rule(state, false))) return false;
  const token: Node | undefined = state.tokens.slice(first).find(({ type }) => type !== "text");
  const from = isAt("[") ? parser.helpers.parseLinkLabel(state, start, true) + 1 : start;
  if (token) token.written = src.slice(from, state.pos);
  return true;
});

/** The top-level blocks of a CommonMark text with Unix line ends. One that is nested too deeply is an InputError. */
export const parseMarkdown = (source: string): Node[] => nested(parser.parse(source, {}));

function nested(tokens: Node[]): Node[] {
  const top: Node[] = [];
  const open: Node[] = [];
  let proseParents: Node[] = [];
  for (const token of tokens) {
    if (token.nesting < 0) {
      open.pop();
      continue;
    }
    ((token.continues ? proseParents : open).at(-1)?.children ?? top).push(token);
    if (token.continues) for (const { map } of proseParents) map?.splice(1, 1, Math.max(map[1], token.map?.[1] ?? 0));
    else if (token.type === "paragraph_open" || token.type === "reference_definition") proseParents = [...open];
    token.children = nested(token.children ?? []);
    if (token.nesting > 0 && open.push(token) && !token.block) checkDepth(open.length);
  }
  return top;
}

/** These nodes and all that are inside them, in the order of the text. */
export const nodesOf = (nodes: Node[], enters: (node: Node) => boolean = () => true): Node[] =>
  nodes.flatMap((node) => [node, ...(enters(node) ? nodesOf(node.children ?? [], enters) : [])]);

/** Text without its Markdown marks. */
export const textOf = (node: Node | undefined, { html = true } = {}): string =>
  nodesOf(node ? [node] : [])
    .filter(({ type, children }) => !children?.length && (html || type !== "html_inline"))
    .map(({ type, content, block }) => (type === "hardbreak" ? "\n" : block ? content.replace(/\n$/, "") : content))
    .join("");

export const isList = (node: Node | undefined): boolean => node?.type.endsWith("_list_open") === true;
export const isCode = ({ type }: Node): boolean => type === "fence" || type === "code_block";
