import { type DecimalMark, decimalMarkOn, type Value, valueIn } from "./amount.ts";
import { errorOn } from "./lines.ts";
import { type Report, stepIn } from "./report.ts";

const AROUND_LENGTH = 300;
const NOT_FINITE = /(?<![\p{L}\d_])(?:nan|inf(?:inity)?)(?![\p{L}\d_])/giu;

/** The reports that a `read.pattern` finds in a line. It has the flags g and d, and one group. */
export function matchesIn(line: string, pattern: RegExp, decimal: DecimalMark | undefined): Omit<Report, "form">[] {
  // A pattern of digits would skip "nan", and an earlier value would hide that the run diverged. So it is tried as zeros.
  const digits = line.replace(NOT_FINITE, (word) => "0".repeat(word.length));
  const found = [...line.matchAll(pattern)];
  return (found.length > 0 || digits === line ? found : [...digits.matchAll(pattern)]).flatMap((match) => {
    const [start, end] = match.indices?.[1] ?? [];
    if (start === undefined || end === undefined) return [];
    const from = Math.max(0, start - AROUND_LENGTH);
    const shown = line.slice(from, end + AROUND_LENGTH);
    const isOpenEnded = end === match.index + match[0].length;
    const value = captured(
      line.slice(start, end),
      line.slice(end, end + 40),
      isOpenEnded,
      decimal ?? decimalMarkOn(shown),
    );
    return [{ value, line: shown, nameAt: 0, valueAt: start - from, step: stepIn(shown), error: errorOn(shown) }];
  });
}

/** A group may stop short of the rest of its number or of its unit, and 1.4 s must not become less than 980 ms. */
function captured(group: string, after: string, isOpenEnded: boolean, decimal: DecimalMark | undefined): Value {
  if (!/\d$/.test(group)) return valueIn(group, decimal);
  if (isOpenEnded && /^[.,]\d/.test(after)) return valueIn(group + after, decimal);
  const ending = /^(?:e[-+]?\d+)?(?: ?[([]?(?:%|[\p{L}]+(?:\/\p{L}+)?).?.?)?/u.exec(after)?.[0] ?? "";
  const whole = valueIn(group + ending, decimal);
  return whole.kind === "amount" && (whole.unit.certain || whole.unit.text === "") ? whole : valueIn(group, decimal);
}
