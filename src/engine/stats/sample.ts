import jStat from "jstat";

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
  return Math.sqrt(sum(values.map((value) => (value - centre) ** 2)) / (values.length - 1) / values.length);
}

/** How many standard errors the mean of `runs` values exceeds the truth by, with probability `errorRate`. */
export const criticalT = (errorRate: number, runs: number): number => -jStat.studentt.inv(errorRate, runs - 1);
