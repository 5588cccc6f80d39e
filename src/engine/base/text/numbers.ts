// How every score and gain is rounded for people. Files and JSON keep all digits.

/** The last digit that is shown is the second of the uncertainty. */
const UNCERTAIN_DIGITS = 2;
const MOST_DIGITS = 15;

/** One run's noise, or half an interval's width. 0 if the number is exact, and null if nothing says. */
export type Uncertainty = number | null;

export interface Interval {
  low: number | null;
  high: number | null;
}

const powerOf = (value: number): number => Number(value.toExponential().split("e")[1]);

/** Rounding up the largest numbers would make them infinite, so those keep their digits. */
function rounded(value: number, digits: number): string {
  const near = Number(value.toPrecision(digits));
  return String(Number.isFinite(near) ? near : value);
}

/** Zeros at the end stay, since they say how well it is known, unless the number itself has no more digits. */
function within(value: number, uncertainty: number, leastDigits: number): string {
  const supported = powerOf(value) - powerOf(uncertainty) + UNCERTAIN_DIGITS;
  const digits = Math.min(MOST_DIGITS, Math.max(leastDigits, supported));
  const text = value.toPrecision(digits);
  return text.includes("e+") || Number(text) === Number(value.toPrecision(MOST_DIGITS)) ? rounded(value, digits) : text;
}

const isRoundable = (value: number, uncertainty: Uncertainty): uncertainty is number =>
  uncertainty !== null && uncertainty > 0 && Number.isFinite(uncertainty) && Number.isFinite(value);

/** A number as a run reported it: enough digits to tell close results apart, without the noise of binary fractions. */
export function formatMetric(value: number | null): string {
  if (value === null) return "none";
  return Number.isInteger(value) ? String(value) : rounded(value, 7);
}

/** A point on a curve, or another number that runs report beside the score. Its noise is not measured. */
export const formatReading = (value: number): string => rounded(value, 5);

/** An uncertainty itself, or a ratio. */
export const formatRough = (value: number): string => rounded(value, UNCERTAIN_DIGITS);

/** It keeps two digits however large the noise, which may have been measured where scores were far larger. */
export const formatScore = (value: number | null, uncertainty: Uncertainty): string =>
  value !== null && isRoundable(value, uncertainty) ? within(value, uncertainty, 2) : formatMetric(value);

/** Two scores that are set against each other. If they differ, they read differently. */
export function formatScores(first: number, second: number, uncertainty: Uncertainty): [string, string] {
  const by = (unit: Uncertainty): [string, string] => [formatScore(first, unit), formatScore(second, unit)];
  const [one, other] = by(uncertainty);
  return Number(one) === Number(other) && first !== second ? by(Math.abs(first - second)) : [one, other];
}

/** It keeps one digit however small it is, so that an interval never seems to touch zero when it does not. */
export function formatGain(gain: number, uncertainty: Uncertainty): string {
  if (isRoundable(gain, uncertainty)) return within(gain, uncertainty, 1);
  return uncertainty === 0 ? formatMetric(gain) : rounded(gain, 3);
}

export const formatSigned = (gain: number, uncertainty: Uncertainty): string =>
  `${gain > 0 ? "+" : ""}${formatGain(gain, uncertainty)}`;

export const uncertaintyOf = ({ low, high }: Interval): Uncertainty =>
  low === null || high === null ? null : high / 2 - low / 2;

/** Such as "20 to 300". Empty if the figure is exact, or has no interval. */
export function formatInterval({ low, high }: Interval, format = formatGain): string {
  if (low === null || high === null || low === high) return "";
  const uncertainty = uncertaintyOf({ low, high });
  return `${format(low, uncertainty)} to ${format(high, uncertainty)}`;
}

/** Such as "-2.8%". Empty where a share would mean nothing: from zero, or across it. */
export function formatPercentChange(from: number, to: number): string {
  const percent = ((to - from) / Math.abs(from)) * 100;
  if (!Number.isFinite(percent) || from * to < 0) return "";
  // Only a fall to zero is one of 100%.
  if (percent > -100 && percent < -99) return `${formatGain(percent, 10 * (100 + percent))}%`;
  return `${percent > 0 ? "+" : ""}${Math.abs(percent) >= 100 ? Math.round(percent) : formatRough(percent)}%`;
}
