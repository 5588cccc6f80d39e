import { isSign, type Node, nameOf, type Slot, splitAt } from "./syntax.ts";

// What a list of arguments would print. An f-string, a format with its arguments, a sum of strings and a key with its
// value all become the same thing: text with slots in it.

/** Stands for a slot in a template's text. The digits are its place in `slots`. */
export const SLOT = "\uE000\\d+\uE001";

export interface Template {
  text: string;
  slots: Slot[];
  /** The strings and names that stand alone before a value, as keys do, by the offset at which they end. */
  keyEnds: Set<number>;
}

const PLACEHOLDER =
  /%%|%(?:\((\w+)\))?([-+ #0]{0,5}\d{0,4}(?:\.\d{1,4})?l{0,2}[dfgeisrvu])|\{(\w{0,60})([.[][\w.[\]]{1,60})?(?:![rs])?(?::([^{}]{0,20}))?\}/g;
/** Their arguments are data, where other functions' named arguments are settings, as in `compile(loss="mse")`. */
const TAKES_FIELDS = /^(dict|Dict|list|c|frame|DataFrame|log\w*|report|update|record|print\w*|info|set_postfix)$/;

const MAX_ARGUMENTS = 100;

const isString = (node: Node | undefined) => node?.kind === "string";
const isNamed = (item: Node[]): boolean => item[0]?.kind === "name" && isSign(item[1], "=");

/** `opener` is the function that `nodes` are given to, or their bracket. */
export function templateOf(nodes: Node[], opener: string): Template {
  const template: Template = { text: "", slots: [], keyEnds: new Set() };
  const addText = (text: string) => {
    template.text += text.replace(/[\uE000\uE001]/g, "");
  };
  const addSlot = (slot: Slot) => {
    const [only] = slot.nodes;
    if (only?.kind === "string" && slot.nodes.length === 1) addString(only.parts, null);
    else template.text += `\uE000${template.slots.push(slot) - 1}\uE001`;
  };
  /** Returns how many of `args` the string's placeholders used. */
  const addString = (parts: (string | Slot)[], args: Node[][] | null): number => {
    const named = new Map(args?.filter(isNamed).map((item) => [nameOf(item[0]), item.slice(2)]));
    let used = 0;
    for (const part of parts) {
      if (typeof part !== "string") {
        addSlot(part);
        continue;
      }
      let from = 0;
      for (const match of args ? part.matchAll(PLACEHOLDER) : []) {
        const [whole, , printf, , attribute, braces] = match;
        const key = match[1] ?? match[3] ?? "";
        const captured: Node[] = [{ kind: "name", text: key }];
        const value =
          whole === "%%" ? null : key === "" ? args?.[used++] : (args?.[Number(key)] ?? named.get(key) ?? captured);
        if (!value) continue;
        addText(part.slice(from, match.index));
        addSlot({
          nodes: attribute ? [...value, { kind: "sign", text: attribute }] : value,
          format: printf ?? braces ?? "",
        });
        from = match.index + whole.length;
      }
      addText(part.slice(from));
    }
    return used;
  };
  const addKey = (parts: (string | Slot)[]) => {
    addString(parts, null);
    template.keyEnds.add(template.text.length);
    template.text += " ";
  };

  const items = splitAt(nodes, ",");
  const holdsFields = opener === "{" || TAKES_FIELDS.test(opener);
  let isFormatted = false;
  for (let index = 0; index < items.length; index++) {
    const item = items[index] ?? [];
    const [first] = item;
    const isField = isSign(item[1], ":", "=", "=>") && (isString(first) || holdsFields);
    if (isField || (opener === "{" && item.length === 1 && first?.kind === "name")) {
      template.text += "\n";
      addKey(first?.kind === "string" ? first.parts : [nameOf(first)]);
      addSlot({ nodes: isField ? item.slice(2) : item, format: "" });
    } else if (first?.kind === "string" && item.length === 1 && first.parts.every(hasNoPlaceholder)) {
      addKey(first.parts);
      continue;
    } else if (!item.some(isString)) {
      if (!isNamed(item)) addSlot({ nodes: item, format: "" });
    } else {
      for (const operand of splitAt(item, "+", "<<", "..")) {
        const start = operand.findIndex(isString);
        const end = operand.findLastIndex(isString) + 1;
        const strings = operand.slice(start, end).flatMap((node) => (node.kind === "string" ? node.parts : []));
        const rest = operand.slice(end);
        const own = start < 0 ? null : formatArguments(rest);
        if (start < 0) addSlot({ nodes: operand, format: "" });
        else if (own || isFormatted) addString(strings, own);
        else {
          isFormatted = true;
          index += addString(
            strings,
            /^(print|echo|puts)$/.test(opener) ? null : items.slice(index + 1, index + MAX_ARGUMENTS),
          );
        }
        if (start >= 0 && !own && rest.length > 0 && !isSign(rest[0], ".")) addSlot({ nodes: rest, format: "" });
      }
    }
    template.text += " ";
  }
  return template;
}

const hasNoPlaceholder = (part: string | Slot): boolean => typeof part !== "string" || part.search(PLACEHOLDER) < 0;

/** The arguments that follow a string as `.format(a, b)` or `% (a, b)`. */
function formatArguments(rest: Node[]): Node[][] | null {
  const [sign, second, third] = rest;
  if (nameOf(second) === "format" && third?.kind === "group") return splitAt(third.nodes, ",");
  if (!isSign(sign, "%")) return null;
  return second?.kind === "group" && rest.length === 2 ? splitAt(second.nodes, ",") : [rest.slice(1)];
}
