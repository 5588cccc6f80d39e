import { isMap, isNode, isScalar, isSeq, parseDocument, type Scalar } from "yaml";
import { yamlExcess } from "../../base/text/yaml.ts";
import type { Value } from "../../config/tune-space.ts";
import { looksFloat, readNumber, type Scan, type Slot, spellBoolean, spellNumber } from "./slot.ts";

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
