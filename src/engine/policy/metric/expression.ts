import { isSign, type Node, nameOf, splitAt } from "./syntax.ts";

/** These change a number's type or its place in memory, and not its value. */
const CONVERSION = /^(float|str|repr|Number|String|double|toString|to_string|tostring|item|detach|cpu|numpy|tolist)$/;
const ROUNDING = /^(round|toFixed|toPrecision)$/;
const KEYWORD = /^(await|if|else|and|or|not|math|Math|np|torch|jnp|self|this|expr|bc|echo)$/;
const ARITHMETIC = /^(min|max|minimum|maximum|abs|clip|clamp|round|floor|ceil|int|sqrt|pow|tensor|Tensor)$/;

/** A value without its conversions. `digits` is how many decimals it is rounded to. */
export interface Bare {
  nodes: Node[];
  digits: number;
}

const argumentsOf = (node: Node | undefined): Node[][] | null =>
  node?.kind === "group" && node.open === "(" ? splitAt(node.nodes, ",") : null;

function digitsIn(nodes: Node[] = []): number {
  const last = nodes.at(-1);
  return last?.kind === "number" ? Number(last.text) : 0;
}

export function bare(nodes: Node[], digits = Number.POSITIVE_INFINITY): Bare {
  const kept: Node[] = [];
  for (const node of nodes) {
    const [args, name] = [argumentsOf(node), nameOf(kept.at(-1))];
    const isMethod = isSign(kept.at(-2), ".") && !KEYWORD.test(nameOf(kept.at(-3)));
    const rounds = ROUNDING.test(name);
    if (!args || !(rounds || CONVERSION.test(name)) || (!isMethod && isSign(kept.at(-2), "."))) {
      if (nameOf(node) !== "await") kept.push(node);
      continue;
    }
    kept.length -= isMethod ? 2 : 1;
    if (rounds) digits = Math.min(digits, digitsIn(args[isMethod ? 0 : 1]));
    if (isMethod) continue;
    const inner = bare(args[0] ?? [], digits);
    digits = inner.digits;
    const hasOperator = inner.nodes.some((part) => part.kind === "sign" && part.text !== ".");
    for (const part of hasOperator ? [{ kind: "group", open: "(", nodes: inner.nodes } as const] : inner.nodes)
      kept.push(part);
  }
  const [only, ...others] = kept.length === 1 ? (argumentsOf(kept[0]) ?? []) : [];
  return only && others.length === 0 ? bare(only, digits) : { nodes: kept, digits };
}

/** The words of an expression, without its layout, its kind of quotes and its way to write a number. */
export function wordsOf(nodes: Node[], rename: (name: string) => string[] = (name) => [name]): string[] {
  return nodes.flatMap((node, index): string[] => {
    if (node.kind === "group") return [node.open, ...wordsOf(node.nodes, rename), ")"];
    if (node.kind === "string")
      return node.parts.flatMap((part) => (typeof part === "string" ? `"${part}` : wordsOf(part.nodes, rename)));
    if (node.kind === "number") return [String(Number(node.text.replaceAll("_", "")))];
    if (node.kind === "sign") return node.text === "," && index === nodes.length - 1 ? [] : [node.text];
    return isSign(nodes[index - 1], ".") || argumentsOf(nodes[index + 1]) ? [node.text] : rename(node.text);
  });
}

/** Whether a number or a leading minus takes part in an expression's arithmetic. An index or an argument does not. */
export function hasNumber(nodes: Node[]): boolean {
  return nodes.some((node, index) => {
    if (node.kind === "string")
      return node.parts.some((part) => (typeof part === "string" ? /^-?[\d.]+$/.test(part) : hasNumber(part.nodes)));
    if (node.kind !== "group") return node.kind === "number" || (index === 0 && isSign(node, "-"));
    const before = nodes[index - 1];
    return (!before || before.kind === "sign" || ARITHMETIC.test(nameOf(before))) && hasNumber(node.nodes);
  });
}

/** A variable with its keys and attributes, such as `losses["val"]`, or a function that is called. A computed key is `*`. */
export interface Operand {
  path: string[];
  isCall: boolean;
}

/** What an expression is made from, apart from its numbers. A call's arguments count only where it is plain arithmetic. */
export function operandsOf(nodes: Node[], found: Operand[] = []): Operand[] {
  let open: Operand | null = null;
  for (const [index, node] of nodes.entries()) {
    if (node.kind === "name") {
      if (open && isSign(nodes[index - 1], ".", "::", "->")) open.path.push(node.text);
      else if (KEYWORD.test(node.text)) open = null;
      else {
        open = { path: [node.text], isCall: false };
        found.push(open);
      }
    } else if (node.kind === "group") {
      if (open && node.open === "[") open.path.push(keyIn(node.nodes));
      else if (open && !ARITHMETIC.test(open.path.at(-1) ?? "")) open.isCall = true;
      else {
        if (open) open.path.pop();
        if (open?.path.length === 0) found.pop();
        open = null;
        operandsOf(node.nodes, found);
      }
    } else if (node.kind === "string") {
      for (const part of node.parts) if (typeof part !== "string") operandsOf(part.nodes, found);
    } else if (!isSign(node, ".", "::", "->")) open = null;
  }
  return found;
}

function keyIn([key, ...rest]: Node[]): string {
  const [text, ...slots] = key?.kind === "string" && rest.length === 0 ? key.parts : [];
  return typeof text === "string" && slots.length === 0 ? text : "*";
}
