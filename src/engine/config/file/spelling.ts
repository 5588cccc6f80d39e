import { type Document, isScalar, visit } from "yaml";
import type { z } from "zod";
import { parseAmount, UNITS } from "../amount.ts";
import { directionOf } from "../fields.ts";

const TRUTHS: Record<string, boolean> = { true: true, yes: true, on: true, false: false, no: false, off: false };
const NUMBER = /^[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:[,_]\d{3})+)(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?$/i;

/** What a text that the schema refused plainly means, or why it cannot be told. Undefined if neither is known. */
export function respell(issue: z.core.$ZodIssue, text: string): { value: unknown } | { fix: string } | undefined {
  const key = issue.path.at(-1);
  const word = text.normalize("NFKC").trim().toLowerCase();
  if (issue.code === "invalid_value") {
    const meant = (/^m(in|ax)/.test(word) && directionOf(word)) || word.replaceAll("_", "-");
    const value = issue.values.find((allowed) => String(allowed) === meant);
    return value === undefined ? undefined : { value };
  }
  // A limit is a number, or a text of one format.
  const expected = issue.code === "invalid_type" ? issue.expected : /format|union/.test(issue.code) && "number";
  if (expected === "boolean") return Object.hasOwn(TRUTHS, word) ? { value: TRUTHS[word] } : undefined;
  if (expected !== "number") return undefined;
  const unit = UNITS.find((name) => name === key);
  if (unit) {
    const amount = parseAmount(text, unit);
    return amount.kind === "amount" ? { value: amount.value } : { fix: amount.fix };
  }
  if (NUMBER.test(word)) return { value: Number(word.replace(/[,_]/g, "")) };
  const percent = issue.code === "invalid_type" && /^([\d.]+) ?%$/.exec(word)?.[1];
  if (!percent) return undefined;
  const share = Number((Number(percent) / 100).toPrecision(12));
  return { fix: `Write it as the evaluation prints it: ${percent} if it prints ${percent}%, or else ${share}.` };
}

/** The first place where valid YAML says something else than its writer meant. */
export function misreading(document: Document): { offset: number; text: string } | undefined {
  let found: { offset: number; text: string } | undefined;
  const refuse = (node: { range?: number[] | null | undefined }, text: string) => {
    found = { offset: node.range?.[0] ?? 0, text };
    return visit.BREAK;
  };
  visit(document, {
    Alias(_, node, ancestors) {
      const anchor = node.resolve(document);
      if (!anchor) return refuse(node, `*${node.source} reads as a YAML alias. Write "*${node.source}", in quotes.`);
      return ancestors.includes(anchor)
        ? refuse(node, `*${node.source} is inside what it stands for. Write the values out.`)
        : undefined;
    },
    Scalar: (_, node) =>
      node.type === "PLAIN" && /^[“”‘’]/.test(node.source ?? "")
        ? refuse(node, `${node.source} is in curly quotes, which YAML takes for text. Write straight ones.`)
        : undefined,
    Pair(_, { key, value }) {
      if (!isScalar(key)) return undefined;
      if (value === null) {
        const fix = 'Put a space after each colon, and quote a value that holds a comma, such as "1,000".';
        return refuse(key, `${key.source} reads as a key without a value. ${fix}`);
      }
      const unit = UNITS.find((name) => name === key.value);
      const source = isScalar(value) && /^\d+\.\d{3}$/.test(value.source ?? "") ? value.source : undefined;
      const amount = unit && source ? parseAmount(source, unit) : undefined;
      return amount?.kind === "unclear" ? refuse(key, `${unit} is ${source}. ${amount.fix}`) : undefined;
    },
  });
  return found;
}
