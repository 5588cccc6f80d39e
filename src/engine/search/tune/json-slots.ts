import { type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { LIMITS } from "../../base/limits.ts";
import { tooDeepAt } from "../../base/text/json.ts";
import { looksFloat, type Scan, type Slot, spellNumber } from "./slot.ts";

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
