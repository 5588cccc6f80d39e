/** The numbers that the harness takes of the `run` command by itself. */
export const MEASURED = [
  "measured.seconds",
  "measured.cpu_seconds",
  "measured.memory_mb",
  "measured.gpu_memory_mb",
] as const;
export type MeasuredName = (typeof MEASURED)[number];
export type Measured = Partial<Record<MeasuredName, number>>;

export const isMeasured = (name: string | undefined): name is MeasuredName => MEASURED.some((known) => known === name);

const START_UP_SECONDS = 0.5;
const TIMING_NOISE = 0.05;

/** How far a run may pass a limit. Two runs of the same code differ in their times, and short ones by a large share. */
export const slackOf = (name: string, limit: number): number =>
  isMeasured(name) && name.endsWith("seconds") ? START_UP_SECONDS + TIMING_NOISE * Math.abs(limit) : 0;

/** The harness's own number that a name which is not printed may stand for. */
export function measuredFor(name: string): MeasuredName | undefined {
  if (/vram|gpu.*mem/i.test(name)) return "measured.gpu_memory_mb";
  if (/mem|rss|(^|_)ram/i.test(name)) return "measured.memory_mb";
  if (/cpu/i.test(name)) return "measured.cpu_seconds";
  return /sec|time|duration|elapsed|wall|minutes/i.test(name) ? "measured.seconds" : undefined;
}
