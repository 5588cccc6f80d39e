import { LIMITS } from "../../base/limits.ts";
import { valueIn, withUnit } from "./amount.ts";
import type { LineReader } from "./lines.ts";
import {
  errorIn,
  type Form,
  looseName,
  NAMES_A_PART,
  NAMES_THE_UNIT,
  type Report,
  stepAmong,
  type Target,
} from "./report.ts";

// JSON, and what Python and JavaScript print of a dict or an object. No parser of JSON takes np.float64(0.8), NaN,
// single quotes or bare keys, and all four are common in logs.

interface Entry {
  key: string;
  keyAt: number;
  node: Node;
}

export interface Node {
  start: number;
  end: number;
  /** Missing for a plain value. A list's keys are its indices. */
  entries?: Entry[];
  isList?: boolean;
}

const STRING = String.raw`"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'`;
const KEY = new RegExp(String.raw`(${STRING}|[^\s:=,{}[\]"']+)\s*(?:=>|[:=])\s*`, "y");
const TOKEN = new RegExp(String.raw`${STRING}|\\.|[()[\]{},]`, "g");
const SPACE = /[\s,]*/y;
const QUOTED_LENGTH = 200;

/** Where an object, or a list of objects, may start in a line. */
export const objectStartIn = (line: string): number => line.search(/^\s*\[\s*(?:\{|$)|\{\s*(?:$|["']|[\w./-]+\s*[:=])/);

/** How many more brackets `text` opens than it closes. */
export function depthChangeIn(text: string): number {
  let change = 0;
  TOKEN.lastIndex = 0;
  for (const [token] of text.matchAll(TOKEN)) change += "[{".includes(token) ? 1 : "]}".includes(token) ? -1 : 0;
  return change;
}

function skipSpace(text: string, at: number): number {
  SPACE.lastIndex = at;
  SPACE.test(text);
  return SPACE.lastIndex;
}

/** Null if what starts at `from` is not well formed. */
export function parseNode(text: string, from: number, depth = 0): Node | null {
  const start = skipSpace(text, from);
  const isList = text[start] === "[";
  if (!isList && text[start] !== "{") return parseLeaf(text, start);
  const entries: Entry[] = [];
  for (let at = skipSpace(text, start + 1); depth < LIMITS.jsonDepth; ) {
    if (text[at] === (isList ? "]" : "}")) return { start, end: at + 1, entries, isList };
    KEY.lastIndex = at;
    const key = isList ? String(entries.length) : KEY.exec(text)?.[1];
    const node = key === undefined ? null : parseNode(text, isList ? at : KEY.lastIndex, depth + 1);
    if (key === undefined || !node) return null;
    entries.push({ key: unquoted(key), keyAt: at, node });
    at = skipSpace(text, node.end);
  }
  return null;
}

function parseLeaf(text: string, start: number): Node | null {
  let depth = 0;
  TOKEN.lastIndex = start;
  for (let token = TOKEN.exec(text); token; token = TOKEN.exec(text)) {
    if ("([{".includes(token[0])) depth++;
    else if (depth === 0 && ",)]}".includes(token[0])) return token.index > start ? { start, end: token.index } : null;
    else if (")]}".includes(token[0])) depth--;
  }
  return null;
}

const unquoted = (text: string): string =>
  /^["']/.test(text)
    ? text
        .slice(1, -1)
        .replace(/\\u([\da-f]{4})|\\(.)/gi, (_, code: string | undefined, plain: string) =>
          code ? String.fromCharCode(Number.parseInt(code, 16)) : plain,
        )
    : text;

interface Place {
  /** Every key above, and those of them that tell one number from another. */
  keys: string[];
  path: string[];
  words: string[];
  step: number | undefined;
  error: string | undefined;
  unit: string | undefined;
  /** Whether an enclosing key has the name, so that every number inside may be meant. */
  named: boolean;
}

/** The reports of one name in a parsed object. A key hides keys of the same name in the objects beside it. */
export function reportsInObject(text: string, root: Node, target: Target, lines: LineReader): Report[] {
  const reports: Report[] = [];
  const rawOf = ({ start, end }: Node) => text.slice(start, end);
  const wanted = `.${target.name.replaceAll("/", ".").replace(/\[(\d+)\]/g, ".$1")}`;
  const dotted = (keys: string[]) => `.${keys.join(".").replaceAll("/", ".")}`;
  const isNamed = (keys: string[]) =>
    keys.at(-1) === target.name ||
    (wanted.includes(".", 1) && keys.some((_, from) => dotted(keys.slice(from)) === wanted));
  const isSpread = rawOf(root).includes("\n");
  const holdsObjects = (node: Node) => node.entries?.some((entry) => !node.isList || entry.node.entries) === true;

  const report = ({ key, keyAt, node }: Entry, place: Place, exact: boolean): void => {
    const value = withUnit(valueIn(rawOf(node), target.decimal), place.unit);
    if (value.kind === "text" && !exact) return;
    const isWhole = wanted === dotted([...place.keys, key]);
    const path = isWhole ? [] : place.path;
    const kind: Form["kind"] = exact && (path.length === 0 || isSpread) ? "result" : "variant";
    const before = text.slice(Math.max(0, keyAt - QUOTED_LENGTH), keyAt).replace(/^.*\n/s, "");
    const line = before + text.slice(keyAt, node.start + QUOTED_LENGTH).replace(/\n.*/s, "");
    reports.push({
      form: { kind, label: key, path, nth: 0, words: place.words },
      value,
      line,
      nameAt: before.length,
      valueAt: before.length + node.start - keyAt,
      step: place.step,
      error: place.error,
      key: [...place.keys, key].join("."),
    });
  };

  const visit = ({ entries = [], isList }: Node, outer: Place): void => {
    const fields = isList ? [] : entries.flatMap(({ key, node }) => (node.entries ? [] : [field(key, rawOf(node))]));
    const step = stepAmong(fields);
    // The items of a list that count their steps are one series.
    const isItem = /^\d+$/.test(outer.path.at(-1) ?? "") && (step !== undefined || target.joins);
    const place: Place = {
      ...outer,
      path: isItem ? outer.path.slice(0, -1) : outer.path,
      words: [...outer.words, ...fields.flatMap(([key, raw]) => (NAMES_A_PART.test(key) ? unquoted(raw.trim()) : []))],
      step: step ?? outer.step,
      error: entries.map(({ key, node }) => errorIn(key, rawOf(node))).find(Boolean) ?? outer.error,
      unit: fields.flatMap(([key, raw]) => (NAMES_THE_UNIT.test(key) ? unquoted(raw.trim()) : []))[0],
    };
    const named = entries.filter(({ key }) => isNamed([...place.keys, key]));
    for (const entry of named.length > 0 ? named : entries) {
      const { key, node } = entry;
      const exact = named.length > 0;
      if (holdsObjects(node))
        visit(node, { ...place, keys: [...place.keys, key], path: [...place.path, key], named: exact || place.named });
      else if (exact || place.named || looseName(key) === looseName(target.name)) report(entry, place, exact);
      else if (/^["']/.test(text[node.start] ?? "") && lines.mention.test(rawOf(node)))
        reports.push(...lines.reportsIn(unquoted(rawOf(node).trim()), []).map(asVariant));
    }
  };
  visit(root, { keys: [], path: [], words: [], step: undefined, error: undefined, unit: undefined, named: false });
  return reports;
}

const field = (key: string, raw: string): [string, string] => [key, raw];

/** A number inside a message is weaker evidence than a key. */
const asVariant = (report: Report): Report => ({ ...report, form: { ...report.form, kind: "variant" } });
