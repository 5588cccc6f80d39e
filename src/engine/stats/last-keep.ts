import { combine } from "./attribute.ts";
import { type Belief, type Incumbent, isBeyondNoise, MOST, noiseOf, usualValues } from "./belief.ts";
import type { Normal } from "./effects.ts";
import { capped } from "./sample.ts";

// The latest keep rests on one run. When later runs speak against it, the incumbent is run without it.

/** In standard errors: how far behind its parent a keep has to seem for a check, and then to be undone. */
const BEHIND = { check: 1, undo: 0.5 };
/** In standard errors. A parent that scores this far from its old level shows that the machine has moved. */
const SURPRISE = 4;
const MOST_CHECKS = 2;

type Keep = NonNullable<Incumbent["keep"]>;

const isBehind = (since: Normal, before: Normal, errors: number, noise: number): boolean =>
  before.mean - since.mean > errors * noise * Math.sqrt(since.variance + before.variance);

/** The keep to leave out of the next run, if it is in doubt. `isSpare`: a run costs no idea, so a jump is checked too. */
export function keepInDoubt(belief: Belief, isSpare: boolean): string | null {
  const { incumbent, keeps, declaredNoise } = belief;
  const keep = incumbent?.keep;
  if (!keep || keep.id !== keeps.at(-1)?.id || keep.checks >= MOST_CHECKS || declaredNoise === 0) return null;
  if (keep.moved !== 0 || (isSpare && keep.isJump && keep.checks === 0 && Boolean(noiseOf(belief)))) return keep.id;
  const wasRepeated = usualValues(incumbent).length > 1 + keep.checks;
  return wasRepeated && isBehind(incumbent.since, keep.before, BEHIND.check, noiseOf(belief) ?? 0) ? keep.id : null;
}

/** Takes in a run without the latest keep. `value` is null if that run failed, or could not be made. */
export function observeParent(belief: Belief, value: number | null): Belief {
  const { incumbent, blame } = belief;
  if (!incumbent?.keep) return belief;
  const { keep, since } = incumbent;
  const noise = noiseOf(belief) ?? 0;
  const { before, shift } =
    value === null ? { before: shifted(keep), shift: keep.moved } : parentBy(keep, value, noise);
  const gain = capped(since.mean - before.mean);
  const earlier = belief.keeps.find(({ id }) => id === keep.id)?.gain ?? gain;
  const isWorse = value !== null && isBehind(since, before, BEHIND.undo, noise);
  const checks = value === null ? MOST_CHECKS : keep.checks + 1;
  return {
    ...belief,
    incumbent: { ...incumbent, keep: { ...keep, before, checks, moved: 0 } },
    keeps: belief.keeps.map((it) => (it.id === keep.id ? { ...it, gain } : it)),
    correction: capped(belief.correction - earlier + gain),
    blame: { ...blame, probes: blame.probes + 1 },
    shifts: !isBeyondNoise(belief, shift, 1)
      ? belief.shifts
      : [...belief.shifts, { afterRounds: belief.rounds, by: shift }].slice(-MOST.shifts),
    // On a machine that is still getting faster, whatever runs last looks best.
    undo: isWorse ? { without: [keep.id], why: { code: "worse" }, level: before, waits: shift > 0 } : null,
  };
}

/** Takes in the run of the incumbent that an undoing waits for. */
export function decideUndoing(belief: Belief, value: number | null): Belief {
  const { undo } = belief;
  if (!undo?.waits) return belief;
  return { ...belief, undo: value === null || value < undo.level.mean ? { ...undo, waits: false } : null };
}

const shifted = ({ before, moved }: Keep): Normal => ({
  mean: capped(before.mean + moved),
  variance: before.variance + 1,
});

/** The parent's level now: where it was, where the incumbent's own move would put it, or else where this run says. */
function parentBy(keep: Keep, value: number, noise: number): { before: Normal; shift: number } {
  const run = { mean: value, variance: 1 };
  const distance = ({ mean }: Normal) => Math.abs(value - mean);
  const nearer = distance(shifted(keep)) < distance(keep.before) ? shifted(keep) : keep.before;
  if (distance(nearer) > SURPRISE * noise * Math.sqrt(nearer.variance + 1))
    return { before: run, shift: capped(value - keep.before.mean) };
  return { before: combine(nearer, run), shift: nearer === keep.before ? 0 : keep.moved };
}
