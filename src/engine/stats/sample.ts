import jStat from "jstat";

/** Sums and differences of scores this large still fit in a double, with room for an interval around them. */
const LARGEST_SCORE = 1e300;

export const capped = (value: number, limit = LARGEST_SCORE): number => Math.max(-limit, Math.min(limit, value));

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
