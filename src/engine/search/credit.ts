import { formatGain, formatInterval, uncertaintyOf } from "../base/text/numbers.ts";
import type { CreditState, Estimate } from "../state/parts/credit.ts";
import { keptWith } from "../state/parts/search.ts";
import { ablationOf, claimOf, overwrittenIn, type TaskState, undoingOf } from "../state/state.ts";
import { allDeviations, noiseOf } from "../stats/belief.ts";
import { DECLARED_DEVIATIONS } from "../stats/claim.ts";
import { capped, criticalT, sum, tidy } from "../stats/sample.ts";

// What a keep is worth. Every report, export, brief and entry of the memory takes its number for a keep from here.

/** A positive gain is better, in either direction. `low` and `high` bound a 95% interval, and are null where the noise is unknown. */
export interface Credit {
  gain: number;
  low: number | null;
  high: number | null;
  /**
   * `ablation`: the result was run with and without it, on fresh seeds. `earlier-ablation`: the same, but the result has
   * changed since. `search`: estimated from the run that won.
   */
  source: "ablation" | "earlier-ablation" | "search";
  /** The rounds that the figure is for: several if they were only ever measured together. */
  rounds: number[];
}

export const isAblated = (credit: Credit | null): boolean => credit !== null && credit.source !== "search";

/** Each source as it reads after "by". */
export const SOURCES: Record<Credit["source"], string> = {
  ablation: "ablation",
  "earlier-ablation": "ablation of an earlier result",
  search: "the search's estimate",
};

/** Null if the round's change is not part of the result, or no score was measured for it. */
export function creditOf(task: TaskState, round: number): Credit | null {
  if (undoingOf(task, round) || overwrittenIn(task).has(round)) return null;
  return (
    byFigure(ablationOf(task)?.figures, round, "ablation") ??
    byClaim(task, round) ??
    byFigure(task.credit.lastFigures, round, "earlier-ablation") ??
    bySearch(task, round)
  );
}

/** The rounds whose change is part of the result, in the order of keeping. */
export function heldRounds(task: TaskState): number[] {
  const overwritten = overwrittenIn(task);
  return task.credit.estimates
    .flatMap(({ round }) => keptWith(task.search, round))
    .filter((round) => !undoingOf(task, round) && !overwritten.has(round));
}

/** The keeps that this one alone has replaced, and those that they had. Its worth is over the code without any of them. */
export function replacedBy(task: TaskState, round: number): number[] {
  const heirs = keptWith(task.search, round);
  const overwritten = [...overwrittenIn(task)];
  const owned = new Set(heirs);
  for (let known = 0; known < owned.size; ) {
    known = owned.size;
    // Where several keeps that are still held each replaced a part, nothing measured whose part the gain was.
    for (const [earlier, by] of overwritten) if (by.length > 0 && by.every((it) => owned.has(it))) owned.add(earlier);
  }
  return overwritten.flatMap(([earlier]) => (owned.has(earlier) && !heirs.includes(earlier) ? earlier : []));
}

function byFigure(figures: CreditState["lastFigures"], round: number, source: Credit["source"]): Credit | null {
  const { gain = null, low = null, high = null } = figures?.find((it) => it.round === round) ?? {};
  return gain === null ? null : { gain, low, high, source, rounds: [round] };
}

/** Without its only change the result is the baseline, so the claim is that change's ablation. */
function byClaim(task: TaskState, round: number): Credit | null {
  const claim = claimOf(task);
  if (!claim || claim.low === null || claim.oneSeed || task.search.pushes.length > 0) return null;
  const [only, ...others] = heldRounds(task);
  if (only !== round || others.length > 0) return null;
  return { gain: claim.gain, low: claim.low, high: claim.high, source: "ablation", rounds: [round] };
}

function bySearch(task: TaskState, round: number): Credit | null {
  const overwritten = overwrittenIn(task);
  const rounds = keptWith(task.search, round);
  // If one of the rounds in a shared commit is gone, the gain of the others is unknown.
  if (rounds.some((it) => undoingOf(task, it) || overwritten.has(it))) return null;
  const counted = [...replacedBy(task, round), ...rounds];
  const parts = task.credit.estimates.filter((it) => keptWith(task.search, it.round).every((n) => counted.includes(n)));
  if (!parts.some((it) => rounds.includes(it.round))) return null;
  const gain = tidy(capped(sum(parts.map((it) => it.gain))));
  const margin = Math.hypot(...parts.map((it) => marginOf(task, it)));
  const [low, high] = Number.isFinite(margin) ? [gain - margin, gain + margin] : [null, null];
  return { gain, low, high, source: "search", rounds };
}

const ERROR_RATE = 0.025;
/** A gain is the difference of two runs, each with the noise. */
const SPREAD = Math.SQRT2;

/** The noise of the keep's own time counts. If none had shown by then, that of today stands in. */
function marginOf({ search: { belief } }: TaskState, then: Estimate): number {
  const noise = then.noise || noiseOf(belief);
  if (!noise) return noise ?? Number.NaN;
  const deviations = then.noise ? (then.deviations ?? DECLARED_DEVIATIONS) : allDeviations(belief).length;
  return SPREAD * noise * criticalT(ERROR_RATE, deviations + 1);
}

/** Such as "0.218 (0.19 to 0.246)". An exact figure has no interval. */
export function formatCredit(credit: Pick<Credit, "gain" | "low" | "high">): string {
  const uncertainty = uncertaintyOf(credit);
  const gain = formatGain(credit.gain, uncertainty);
  return uncertainty === 0 ? gain : `${gain} (${formatInterval(credit) || "no interval"})`;
}

/**
 * Groups, the largest gains first. Every interval of a group lies above all those of the later groups. Inside a group,
 * what was ablated comes first and by its gain, and the rest stay in the order given, since their order would be luck.
 */
export function ranked<Item extends { credit: Credit | null }>(items: Item[]): Item[][] {
  const lowOf = ({ credit }: Item) => credit?.low ?? Number.NEGATIVE_INFINITY;
  const highOf = ({ credit }: Item) => credit?.high ?? Number.POSITIVE_INFINITY;
  const ablated = ({ credit }: Item) => (credit && isAblated(credit) ? credit.gain : -Number.MAX_VALUE);
  const scored = items.filter(({ credit }) => credit).sort((a, b) => (b.credit?.gain ?? 0) - (a.credit?.gain ?? 0));
  const groups: Item[][] = [];
  let group: Item[] = [];
  for (const [index, item] of scored.entries()) {
    group.push(item);
    const rest = scored.slice(index + 1);
    if (rest.length > 0 && Math.min(...group.map(lowOf)) <= Math.max(...rest.map(highOf))) continue;
    groups.push(items.filter((it) => group.includes(it)).sort((a, b) => ablated(b) - ablated(a)));
    group = [];
  }
  const unscored = items.filter(({ credit }) => !credit);
  return unscored.length > 0 ? [...groups, unscored] : groups;
}
