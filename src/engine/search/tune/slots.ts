import { type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { isMap, isNode, isScalar, isSeq, parseDocument, type Scalar } from "yaml";
import { LIMITS } from "../../base/limits.ts";
import { tooDeepAt, yamlExcess } from "../../base/text/formats.ts";
import type { Value } from "../../config/tune-space.ts";

/** A place in a file where a name is given a value. */
export interface Slot {
  name: string;
  /** Offsets of the value's text. */
  start: number;
  end: number;
  /** What the text can mean, likeliest first: `1` in a shell script is a number or a string. Empty for an expression. */
  readings: Value[];
  /** The text for a new value, in the style of the old one. */
  spell(value: Value): string;
}

export type Scan = { ok: true; slots: Slot[] } | { ok: false; offset: number; text: string };

/** A float keeps its point, because 1 and 1.0 have different types in most languages. */
export function spellNumber(value: number, asFloat: boolean): string {
  const [digits = "", exponent] = String(value).split("e");
  // PyYAML reads 1e-7 as a string, and 1.0e-7 as the float that everything else reads too.
  const point = (asFloat || exponent) && !digits.includes(".") ? ".0" : "";
  return digits + point + (exponent ? `e${exponent}` : "");
}

export const looksFloat = (text: string) => /^[-+]?[\d_]*(\.|\de)/i.test(text);

/** Reads `3e-4`, `.5` or `1_000`. */
export function readNumber(text: string): number | undefined {
  const value = Number(text.replaceAll("_", ""));
  return /^[-+]?(\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)(e[-+]?\d+)?$/i.test(text) && Number.isFinite(value)
    ? value
    : undefined;
}

export function spellBoolean(value: boolean, likeThis: string): string {
  if (/^(True|False)$/.test(likeThis)) return value ? "True" : "False";
  return /^(TRUE|FALSE)$/.test(likeThis) ? String(value).toUpperCase() : String(value);
}

export function scanJson(text: string): Scan {
  const offset = tooDeepAt(text);
  if (offset !== undefined)
    return {
      ok: false,
      offset,
      text: `it nests more than ${LIMITS.jsonDepth} levels. Close each bracket, or flatten it.`,
    };
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true });
  const [error] = errors;
  if (error) {
    const reason = printParseErrorCode(error.error).replace(/\B[A-Z]/g, " $&");
    return {
      ok: false,
      offset: error.offset,
      text: `this is not valid JSON (${reason.toLowerCase()}). Correct the file.`,
    };
  }

  const slotsUnder = (node: Node | undefined, path: string[]): Slot[] => {
    if (!node) return [];
    const end = node.offset + node.length;
    const asFloat = looksFloat(text.slice(node.offset, end));
    const slot: Slot = {
      name: path.join("."),
      start: node.offset,
      end,
      readings: ["number", "string", "boolean"].includes(node.type) ? [node.value] : [],
      spell: (value) => (typeof value === "number" ? spellNumber(value, asFloat) : JSON.stringify(value)),
    };
    const nested = (node.children ?? []).flatMap((child, index) =>
      child.type === "property"
        ? slotsUnder(child.children?.[1], [...path, child.children?.[0]?.value])
        : slotsUnder(child, [...path, String(index)]),
    );
    return path.length > 0 ? [slot, ...nested] : nested;
  };
  return { ok: true, slots: slotsUnder(root, []) };
}

// PyYAML follows YAML 1.1, where these words are booleans too.
const TRUE_WORD = /^(true|yes|on|y)$/i;
const FALSE_WORD = /^(false|no|off|n)$/i;

export function scanYaml(text: string): Scan {
  const excess = yamlExcess(text);
  if (excess) return { ok: false, ...excess };
  const document = parseDocument(text, { prettyErrors: false });
  const [error] = document.errors;
  if (error) {
    const cause =
      error.code === "MULTIPLE_DOCS"
        ? "a second YAML document starts here"
        : `this is not valid YAML (${error.message})`;
    return { ok: false, offset: error.pos[0], text: `${cause}. Correct the file.` };
  }

  const slotsUnder = (node: unknown, path: string[]): Slot[] => {
    if (!isNode(node) || !node.range) return [];
    const [start, end] = node.range;
    const source = text.slice(start, end);
    const slot: Slot = {
      name: path.join("."),
      start,
      end,
      readings: isScalar(node) ? readingsOf(node, source) : [],
      spell: (value) => spell(value, source),
    };
    const nested = isMap(node)
      ? node.items.flatMap(({ key, value }) => slotsUnder(value, [...path, String(key)]))
      : (isSeq(node) ? node.items : []).flatMap((item, index) => slotsUnder(item, [...path, String(index)]));
    return path.length > 0 ? [slot, ...nested] : nested;
  };
  return { ok: true, slots: slotsUnder(document.contents, []) };
}

function readingsOf({ type, value }: Scalar, source: string): Value[] {
  if (type === "BLOCK_FOLDED" || type === "BLOCK_LITERAL") return [];
  if (typeof value === "number" || typeof value === "boolean") return [value];
  if (typeof value !== "string") return [];
  if (TRUE_WORD.test(source) || FALSE_WORD.test(source)) return [value, TRUE_WORD.test(source)];
  const number = readNumber(source);
  return number === undefined ? [value] : [number, value];
}

function spell(value: Value, old: string): string {
  if (typeof value === "number") return spellNumber(value, looksFloat(old));
  if (typeof value === "boolean") return spellBoolean(value, old);
  if (old.startsWith("'") && !value.includes("\n")) return `'${value.replaceAll("'", "''")}'`;
  const plain = /^[a-z_][\w./-]*$/i.test(value) && ![TRUE_WORD, FALSE_WORD, /^null$/i].some((word) => word.test(value));
  return plain && !old.startsWith('"') ? value : JSON.stringify(value);
}
