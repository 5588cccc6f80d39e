import { CST, Lexer, Parser } from "yaml";
import type { z } from "zod";
import { LIMITS } from "../limits.ts";

/** Decodes a file as editors save it: UTF-8 with or without a mark, or UTF-16 with one. */
export function decodeText(bytes: Uint8Array): string {
  const mark = ((bytes[0] ?? 0) << 8) | (bytes[1] ?? 0);
  return new TextDecoder(mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8").decode(bytes);
}

/** Where JSON, which may have comments, first nests too deeply for code that recurses. Undefined if it never does. */
export function tooDeepAt(json: string): number | undefined {
  let depth = 0;
  const marks = /[[\]{}"]|\/[/*]/g;
  for (let found = marks.exec(json); found; found = marks.exec(json)) {
    const [mark] = found;
    if (mark === "[" || mark === "{") depth++;
    else if (mark === "]" || mark === "}") depth = Math.max(0, depth - 1);
    else marks.lastIndex = endOf(json, mark, marks.lastIndex);
    if (depth > LIMITS.jsonDepth) return found.index;
  }
  return undefined;
}

/** The offset after the string or comment that `opening` began. */
function endOf(json: string, opening: string, from: number): number {
  const marks = opening === '"' ? /\\.|["\r\n]/g : opening === "//" ? /[\r\n]/g : /\*\//g;
  marks.lastIndex = from;
  for (let found = marks.exec(json); found; found = marks.exec(json))
    if (!found[0].startsWith("\\")) return marks.lastIndex;
  return json.length;
}

/** Undefined for what is not JSON, or is nested too deeply. */
export function jsonIn(text: string): unknown {
  try {
    return tooDeepAt(text) === undefined ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

/** The JSON object that ends `text`, if it fits `schema`. Agents put words and code fences around it. */
export function lastObjectIn<Schema extends z.ZodType>(text: string, schema: Schema): z.infer<Schema> | null {
  // Each try reads to the end of the object that it opens, so the depth bounds the time.
  const end = tooDeepAt(text) === undefined ? text.lastIndexOf("}") + 1 : 0;
  for (let start = text.indexOf("{"); start >= 0 && start < end; start = text.indexOf("{", start + 1)) {
    try {
      return schema.safeParse(JSON.parse(text.slice(start, end))).data ?? null;
    } catch {
      // It began too early.
    }
  }
  return null;
}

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
