import jStat from "jstat";

/** Sums and differences of scores this large still fit in a double, with room for an interval around them. */
const LARGEST_SCORE = 1e300;

export const capped = (value: number, limit = LARGEST_SCORE): number => Math.max(-limit, Math.min(limit, value));

/** Without the noise that sums and differences of binary fractions carry. */
export const tidy = (value: number): number => Number(value.toPrecision(10));

export const sum = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0);

export const allEqual = (values: readonly number[]): boolean => values.every((value) => value === values[0]);

/** Summed around the first value, so that equal values give exactly that value. */
export function mean(values: readonly number[]): number {
  const [first = Number.NaN] = values;
  return first + sum(values.map((value) => value - first)) / values.length;
}

/** Of the mean. Needs two values. */
export function standardError(values: readonly number[]): number {
  const centre = mean(values);
  return Math.hypot(...values.map((value) => value - centre)) / Math.sqrt((values.length - 1) * values.length);
}

/** How many standard errors the mean of `runs` values exceeds the truth by, with probability `errorRate`. */
export const criticalT = (errorRate: number, runs: number): number => -jStat.studentt.inv(errorRate, runs - 1);

/** The value that a `share` of the values do not exceed. It is one of them, so it is as robust as a median. */
export const quantile = (values: readonly number[], share: number): number =>
  values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(share * values.length) - 1)] ?? Number.NaN;

export const rootMeanSquare = (values: readonly number[]): number => Math.hypot(...values) / Math.sqrt(values.length);

/** How far each value fell from the mean of those before it, scaled to the noise of one value. They are independent. */
export const deviationsOf = (values: readonly number[]): number[] =>
  values.slice(1).map((value, i) => Math.abs(value - mean(values.slice(0, i + 1))) * Math.sqrt((i + 1) / (i + 2)));
