import type { RoundSummary } from "../../records/records.ts";
import { firstTries } from "../../search/keeps.ts";
import { baselineOf, bestOf, oriented, type TaskState } from "../../state/state.ts";
import { noiseOf } from "../../stats/belief.ts";

const OFFERED = 3;
// A new design often loses by more than the noise until it is retuned, so the widest of three margins counts.
const NOISES = 3;
const SHARE_OF_LEVEL = 0.2;

/** How far a round that was not kept fell short of the incumbent of its time. Null if it has no score to trust. */
export function shortfallOf({ settings }: TaskState, { valid, metric, against }: RoundSummary): number | null {
  return valid && metric !== null && against !== undefined ? oriented(settings.evaluation, against - metric) : null;
}

/** The discarded candidates that are most worth continuing, the nearest first. */
export function nearMisses(task: TaskState, history: RoundSummary[]): RoundSummary[] {
  const [best, baseline] = [bestOf(task), baselineOf(task)];
  if (best === null) return [];
  const hopeless = Math.max(
    NOISES * (noiseOf(task.search.belief) ?? 0),
    Math.abs(best - (baseline ?? best)),
    SHARE_OF_LEVEL * Math.abs(best),
  );
  const misses = history.flatMap((round) => {
    const shortfall = round.verdict === "discarded" && !round.requeued ? shortfallOf(task, round) : null;
    // A score that equals the incumbent's to the digit comes from an edit that the run never reached.
    return shortfall !== null && shortfall !== 0 && shortfall <= hopeless ? { round, shortfall } : [];
  });
  const ranked = misses.sort((a, b) => a.shortfall - b.shortfall || b.round.number - a.round.number);

  // An idea is offered once, and not at all if one of its rounds was kept.
  const firstOf = firstTries(history);
  const seen = new Set(history.flatMap(({ verdict, number }) => (verdict === "kept" ? firstOf(number) : [])));
  const firsts = ranked.filter(({ round: { number } }) => !seen.has(firstOf(number)) && seen.add(firstOf(number)));
  return firsts.slice(0, OFFERED).map(({ round }) => round);
}
