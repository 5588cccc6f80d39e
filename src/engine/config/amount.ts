import { durationMs, HOUR_MS } from "../base/duration.ts";
import { InputError } from "../base/errors.ts";

export const UNITS = ["rounds", "hours", "usd", "tokens"] as const;
export type Unit = (typeof UNITS)[number];

export type AmountResult = { kind: "amount"; unit: Unit; value: number } | { kind: "unclear"; fix: string };

const FIXES: Record<Unit, string> = {
  rounds: "Write a whole number from 1.",
  hours: 'Write a number of hours above 0, or a time such as "90 minutes".',
  usd: 'Write US dollars above 0, such as 20 or "$7.50".',
  tokens: 'Write a whole number from 1, such as 500000 or "2M".',
};
const NAMES: [Unit, RegExp][] = [
  ["usd", /^(?:us ?)?\$ ?|^usd ?| ?(?:\$|usd|(?:us )?dollars?)$/g],
  ["rounds", / ?rounds?$/g],
  ["tokens", / ?tokens?$/g],
];
const SCALES: Record<string, number> = { k: 1e3, thousand: 1e3, m: 1e6, million: 1e6, b: 1e9, billion: 1e9 };
const GROUPED = /(?<![\d.,])[1-9]\d{0,2}([,_' ])\d{3}(?:\1\d{3})*(?![\d,])/g;

/**
 * One amount of a budget as people write it: "2 hours", "$20", "1,000", "500k tokens". With `wanted`, a bare number is
 * of that unit, and any other unit is refused.
 */
export function parseAmount(written: string, wanted?: Unit): AmountResult {
  const unclear = (fix: string): AmountResult => ({ kind: "unclear", fix });
  const text = written
    .normalize("NFKC")
    .toLowerCase()
    .replace(/\s+/g, " ")
    .trim()
    .replace(GROUPED, (digits) => digits.replace(/\D/g, ""));
  const [comma] = /(?<!\d)\d+,\d+/.exec(text) ?? [];
  if (comma) {
    return unclear(`Its comma is ambiguous. Write ${comma.replace(",", ".")} or ${comma.replace(",", "")}.`);
  }
  const [point] = /(?<![\d.])[1-9]\d{0,2}\.\d\d0(?!\d)/.exec(text) ?? [];
  if (point) return unclear(`Its point is ambiguous. Write ${Number(point)} or ${point.replace(".", "")}.`);

  const [named, name] = NAMES.find(([, pattern]) => text.search(pattern) >= 0) ?? [];
  // "2m" is two million where a count is wanted.
  const time = named || (wanted && wanted !== "hours" && /\d ?m$/.test(text)) ? Number.NaN : hoursIn(text);
  const unit = named ?? (Number.isNaN(time) ? wanted : "hours");
  if (!unit) return unclear('Write it with its unit, such as "10 rounds", "2 hours", "$20" or "2M tokens".');
  if (wanted && unit !== wanted) return unclear(`That is an amount of ${unit}. ${FIXES[wanted]}`);

  const value = Number.isNaN(time) ? numberIn(name ? text.replace(name, "") : text) : time;
  const fits = unit === "rounds" || unit === "tokens" ? Number.isSafeInteger(value) : Number.isFinite(value);
  return fits && value > 0 ? { kind: "amount", unit, value } : unclear(FIXES[unit]);
}

/** As `parseAmount`, but throws an InputError that begins with `place`, such as "The goal sets hours to". */
export function requireAmount(place: string, written: string, wanted?: Unit): { unit: Unit; value: number } {
  const result = parseAmount(written, wanted);
  if (result.kind === "unclear") throw new InputError(`${place} "${written}". ${result.fix}`);
  return { unit: result.unit, value: result.value };
}

const hoursIn = (text: string): number => durationMs(text.replace(/(?<!\d)\./, "0.").replace(" and ", " ")) / HOUR_MS;

function numberIn(text: string): number {
  const [, digits, scale = ""] = /^((?:\d+(?:\.\d+)?|\.\d+)(?:e\+?\d+)?) ?([a-z]*)$/.exec(text) ?? [];
  // The rounding keeps 1.1k whole.
  return Number((Number(digits) * (scale ? Number(SCALES[scale]) : 1)).toPrecision(15));
}
