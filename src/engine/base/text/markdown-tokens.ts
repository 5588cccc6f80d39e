import MarkdownIt, { type Env, type StateBlock, type StateInline, type Token } from "markdown-it";
import { InputError } from "../errors.ts";
import { LIMITS } from "../limits.ts";

// markdown-it takes time in proportion to its input, where parsers that keep positions take minutes over 16 KB of
// nested lists or stars. It keeps none itself, so a first rule of ours calls the others and notes what they consume.

/** For a block, offsets in the source. For an inline token, offsets in the content of its block. */
export interface Span {
  start: number;
  end: number;
}

/** `continues`: it belongs with the paragraph or definition before it, in whatever quote or list that is. */
export type Placed = Token & { place?: Span; continues?: boolean };
export const placeOf = ({ place }: Placed): Span => place ?? { start: 0, end: 0 };

function place(token: Placed, start: number, end: number): void {
  token.place = { start, end };
}

export function checkDepth(depth: number): void {
  if (depth <= LIMITS.markdownDepth) return;
  throw new InputError(
    `Its Markdown nests more than ${LIMITS.markdownDepth} quotes, lists, brackets or emphases. Put pasted output between two lines of \`\`\`.`,
  );
}

// Past its own limit, the parser would leave the rest unread without a word.
const parser = new MarkdownIt("commonmark", { maxNesting: Number.POSITIVE_INFINITY }).disable("strip_references");
// Nothing is rendered, and a link that the parser took for text could hide words in its title.
parser.validateLink = () => true;
parser.normalizeLink = parser.normalizeLinkText = (url) => url;

const blockRules = parser.block.ruler.getRules("");
const proseRules = new MarkdownIt("zero").enable(["reference", "lheading"]).block.ruler.getRules("");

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

parser.block.ruler.before("code", "place", (state, line, endLine) => {
  checkDepth(state.level);
  const [start, first] = [(state.bMarks[line] ?? 0) + (state.tShift[line] ?? 0), state.tokens.length];
  const continues = continuesProse(state, line, endLine);
  const matched = (continues ? proseRules : blockRules).some((rule) => rule(state, line, endLine, false));
  const token = state.tokens[first];
  if (token) place(token, start, start);
  if (token && continues) Object.assign(token, { continues });
  return matched;
});

type Reading = StateInline & { lastOf?: Map<string, number>; skipHtmlSpecial?: boolean };

/** Whether `mark` comes later in the block. It is searched for once. */
function follows(state: Reading, mark: string): boolean {
  state.lastOf ??= new Map();
  const last = state.lastOf.get(mark) ?? state.src.lastIndexOf(mark);
  state.lastOf.set(mark, last);
  return last > state.pos;
}

const isAt = ({ src, pos }: Reading, mark: string): boolean => src.startsWith(mark, pos);

/** Pasted logs are full of brackets that are never closed. Where no link can follow, they do not count as nesting. */
const isPlainBracket = (state: Reading): boolean =>
  (isAt(state, "[") || isAt(state, "![")) && !state.env.references && !follows(state, "](");

const HTML_ENDS = Object.entries({ "<!--": "-->", "<![CDATA[": "]]>", "<?": "?>", "<!": ">" });

/** After one of these that is never closed, markdown-it takes every kind for text. GitHub still hides the other kinds. */
function expectHtml(state: Reading): void {
  const [, end] = HTML_ENDS.find(([opening]) => isAt(state, opening)) ?? [];
  if (end) state.skipHtmlSpecial = !follows(state, end);
}

const inlineRules = parser.inline.ruler.getRules("");
parser.inline.ruler.before("text", "place", (state, isLookingAhead) => {
  checkDepth(state.level);
  if (isPlainBracket(state)) {
    if (!isLookingAhead) state.pending += state.src[state.pos];
    state.pos++;
    return true;
  }
  if (isAt(state, "<")) expectHtml(state);
  if (isLookingAhead) return false;
  const [start, first] = [state.pos, state.tokens.length];
  if (!inlineRules.some((rule) => rule(state, false))) return false;
  const [end, added] = [state.pos, state.tokens.slice(first)];
  const [token, last] = [added.find(({ type }) => type !== "text"), added.at(-1)];
  if (token?.type === "link_open" && last) {
    const labelEnd = token.markup === "autolink" ? end - 1 : parser.helpers.parseLinkLabel(state, start, true);
    place(token, start, start + 1);
    place(last, labelEnd, end);
  } else if (token) place(token, start, end);
  // Each star or underscore is a token of text, until it turns out to open or close an emphasis.
  else for (const [at, mark] of added.slice(start - end).entries()) place(mark, start + at, start + at + 1);
  return true;
});

export function tokensOf(source: string): { tokens: Token[]; references: NonNullable<Env["references"]> } {
  const env: Env = {};
  return { tokens: parser.parse(source, env), references: env.references ?? {} };
}

/** What a character reference such as `&shy;` stands for. */
export const decodeEntity = (reference: string): string => parser.utils.unescapeAll(reference);
