/** Enough digits to tell close results apart, without the noise of binary fractions. */
export function formatMetric(value: number | null): string {
  if (value === null) return "none";
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(7)));
}

export const formatUsd = (usd: number): string => `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`;

/** For a mean or the end of an interval, whose later digits say nothing. */
export const formatEstimate = (value: number): string => String(Number(value.toPrecision(5)));

/** One change's gain, which comes from a single run. */
export const formatGain = (value: number): string => String(Number(value.toPrecision(3)));

export const formatSigned = (gain: number): string => `${gain > 0 ? "+" : ""}${formatGain(gain)}`;

/** Such as "-2.8%". Empty where a share would mean nothing: from zero, or across it. */
export function formatPercentChange(from: number, to: number): string {
  const percent = ((to - from) / Math.abs(from)) * 100;
  if (!Number.isFinite(percent) || from * to < 0) return "";
  return `${percent > 0 ? "+" : ""}${Math.abs(percent) >= 100 ? Math.round(percent) : Number(percent.toPrecision(2))}%`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "KB", "MB", "GB"][power]}`;
}
