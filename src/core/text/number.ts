/** Enough digits to tell close results apart, without the noise of binary fractions. */
export function formatMetric(value: number | null): string {
  if (value === null) return "none";
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(7)));
}

export const formatUsd = (usd: number): string => `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`;

/** For a mean or the end of an interval, whose later digits say nothing. */
export const formatEstimate = (value: number): string => String(Number(value.toPrecision(5)));
