import type { z } from "zod";
import { LIMITS } from "../limits.ts";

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
