import { CST, Lexer, Parser } from "yaml";
import { LIMITS } from "../limits.ts";

const BLANK = ["space", "newline", "comment", "doc-mode"];

/**
 * The first place where YAML passes a limit, with the fix. It is asked before a document is built, which recurses,
 * compares each key with every other, and searches the whole for each alias.
 */
export function yamlExcess(source: string): { offset: number; text: string } | undefined {
  const parser = new Parser();
  let [aliases, tokens, isText] = [0, 0, false];
  for (const lexeme of new Lexer().lex(source)) {
    const { offset } = parser;
    const type: string | null = isText ? null : CST.tokenType(lexeme);
    isText = type === "scalar";
    if (type === "alias") aliases++;
    if (type && !BLANK.includes(type)) tokens++;
    Array.from(parser.next(lexeme));

    if (aliases > LIMITS.yamlAliases)
      return { offset, text: `it has more than ${LIMITS.yamlAliases} aliases. Write the values out.` };
    if (tokens > LIMITS.yamlTokens)
      return {
        offset,
        text: `it has more than ${LIMITS.yamlTokens} keys, values and signs. Move data to a file of its own.`,
      };
    if (parser.stack.length > LIMITS.yamlDepth && parser.stack.filter(CST.isCollection).length > LIMITS.yamlDepth)
      return { offset, text: `it nests more than ${LIMITS.yamlDepth} levels. Close each bracket, or flatten it.` };
  }
  return undefined;
}

/** Text that was copied from a web page has no-break spaces. */
export const tidiedYaml = (source: string): string => source.replace(/\r(?!\n)/g, "\n").replaceAll("\u00a0", " ");

export const FRONT_MATTER = /^---[ \t]*\n([\s\S]*?\n)(?:---|\.\.\.)[ \t]*(?:\n|$)/;
