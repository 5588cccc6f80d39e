export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

const UNIT_MS: [RegExp, number][] = [
  [/^ms$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, HOUR_MS],
  [/^(d|days?)$/, DAY_MS],
];

/** Milliseconds in `90s`, `1h30m` or `2 hours`; NaN for anything else, a bare number included. */
export function durationMs(text: string): number {
  let total = 0;
  const rest = text.toLowerCase().replace(/(?<!\d)(\d+(?:\.\d+)?) ?([a-z]+)/g, (_, amount: string, unit: string) => {
    total += Number(amount) * (UNIT_MS.find(([name]) => name.test(unit))?.[1] ?? Number.NaN);
    return "";
  });
  return rest.trim() === "" && total > 0 ? total : Number.NaN;
}

export function formatSeconds(seconds: number): string {
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}
