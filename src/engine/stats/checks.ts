import {
  allDeviations,
  type Belief,
  firstRun,
  hasFailed,
  heldGain,
  type Incumbent,
  noiseOf,
  passed,
  type Sample,
  usualGap,
  usualValues,
  withoutKeeps,
} from "./belief.ts";
import { followsClaim, nextProbe, noteFailure, noteProbe, riskOf } from "./inquiry.ts";
import { keepInDoubt, observeParent } from "./last-keep.ts";
import type { Plan } from "./plan.ts";
import { isUnexplained } from "./repeats.ts";

// The runs that the search makes between ideas, to check what it believes. Each costs an idea, so each needs a reason.

/** A run of the incumbent, less some keeps. Without a `seed`, it gets a new one. */
export interface Check {
  without: string[];
  seed?: number;
}

const REPEAT: Check = { without: [] };

/** Clear losses in a row before the incumbent is suspected of luck. */
const PATIENCE = { unknown: 12, noisy: 7, exact: 4, drifting: 4 };
const PER_FALL = 2;
/** How unlikely a row of losses must be to suggest a shift. */
const UNLIKELY = { tight: 0.0002, spare: 0.01 };

/** The usual gap of a few candidates may be far too small, so where runs cost ideas it is widened. */
const FEW_GAPS = 10;

/** If the incumbent crashes this often in a row, the machine is probably at fault, and more repeats would only spend the hours. */
const MOST_CRASHES = 3;

const keepsCrashing = ({ crashesInARow }: Belief): boolean => crashesInARow >= MOST_CRASHES;

/** The run that explains a surprise, if there has been one. */
export function nextInquiry(belief: Belief, plan: Plan): Check | null {
  const { inquiry, blame, repeats } = belief;
  const without = nextProbe(belief);
  if (inquiry && without && followsClaim(belief)) return { without, seed: inquiry.seed };
  if (Math.max(repeats, blame.probes) >= plan.checks) return null;
  if (belief.undo?.waits || (isUnexplained(belief) && !keepsCrashing(belief))) return REPEAT;
  if (inquiry && without) return { without, seed: inquiry.seed };
  const doubted = keepInDoubt(belief, plan.isSpare);
  return doubted === null ? null : { without: [doubted] };
}

/** The run to make before the next round, if any. */
export function nextCheck(belief: Belief, plan: Plan): Check | null {
  const { incumbent, repeats, rounds, declaredNoise } = belief;
  if (!incumbent) return REPEAT;
  const inquiry = nextInquiry(belief, plan);
  if (inquiry || declaredNoise === 0 || keepsCrashing(belief)) return inquiry;
  // One of the baseline's runs may fail, and is then made again.
  if (rounds === 0)
    return 1 + allDeviations(belief).length < plan.baselineRuns && repeats < plan.baselineRuns ? REPEAT : null;
  if (repeats < plan.checks && (looksShifted(belief, incumbent, plan) || isUnsure(belief, plan))) return REPEAT;
  // A repeat that found the level too high has paid for itself, and a machine that drifts needs many.
  const allowed = plan.repeats + Math.min(plan.checks, belief.blame.probes + PER_FALL * belief.falls);
  return repeats < allowed && looksLucky(belief, incumbent) ? REPEAT : null;
}

/** `weight` turns the square of the noise, as a share of the usual gap, into runs. `moved` is in units of the noise. */
const SURE = {
  weight: 20,
  mostRuns: 6,
  moved: 3,
  runsForNoise: 3,
};

/**
 * Where a run costs no idea, a keep is run again if the noise is large beside what ideas do. So it is each time that the
 * gain has doubled, since the noise at the new level may be quite another.
 */
function isUnsure(belief: Belief, { isSpare }: Plan): boolean {
  const { incumbent, gainAtNoise } = belief;
  const noise = noiseOf(belief);
  if (!isSpare || !noise || !incumbent?.keep) return false;
  const runs = usualValues(incumbent).length;
  const isStale = heldGain(belief) - gainAtNoise > Math.max(SURE.moved * noise, gainAtNoise);
  const share = noise / Math.max(noise, usualGap(belief) ?? 0);
  return (
    runs < Math.max(isStale ? SURE.runsForNoise : 1, Math.min(SURE.mostRuns, Math.floor(1 + SURE.weight * share ** 2)))
  );
}

/** Many ideas do nothing, so a long row of clear losses suggests that the incumbent's level was lucky. */
function looksLucky(belief: Belief, incumbent: Incumbent): boolean {
  const losses = incumbent.losses.length - incumbent.lossesChecked;
  const noise = noiseOf(belief);
  if (noise === null) return losses >= PATIENCE.unknown;
  // Runs of a coarse metric agree by chance, so exactness is checked again, ever more rarely.
  if (noise === 0) return losses >= PATIENCE.exact * 5 ** (Math.min(3, belief.repeats) - 1);
  return losses >= (belief.falls > 2 ? PATIENCE.drifting : PATIENCE.noisy * usualValues(incumbent).length);
}

/** Whether the latest candidates all lost by more than earlier ones give reason to expect. */
function looksShifted(belief: Belief, { level, losses, lossesChecked }: Incumbent, { isSpare }: Plan): boolean {
  const sizes = losses.slice(lossesChecked).map(({ value }) => level.mean - value);
  for (let count = 2; count <= sizes.length; count++) {
    const least = Math.min(...sizes.slice(-count));
    const gaps = belief.gaps.slice(0, -count);
    const usual = (usualGap({ ...belief, gaps }) ?? 0) * (isSpare ? 1 : 1 + FEW_GAPS / (gaps.length + 1));
    const scale = Math.max(usual, 2 * (noiseOf(belief) ?? 0));
    if (scale === 0 || least <= 0) continue;
    // The earlier gaps are few, so an exponential tail counts as three more.
    const chance = (gaps.filter((gap) => -gap >= least).length + 3 * Math.exp(-least / scale)) / (gaps.length + 3);
    if (chance ** count < UNLIKELY[isSpare ? "spare" : "tight"]) return true;
  }
  return false;
}

/** Takes in a run of the incumbent without some keeps. `run` is null if they could not be left out. */
export function observeReduced(belief: Belief, check: Check, run: Sample | null, isPruning: boolean): Belief {
  const { without, seed } = check;
  const value = run?.value ?? null;
  if (seed !== undefined) return noteProbe(belief, { without, value, conflicts: run === null });
  const expected = belief.incumbent?.keep?.before.mean ?? 0;
  if (!isPruning) {
    const moved = Math.min(0, belief.incumbent?.keep?.moved ?? 0);
    return observeParent(belief, hasFailed(belief, value, expected + moved) ? null : value);
  }
  if (!run || !belief.incumbent) return belief;
  const failed = hasFailed(belief, value, belief.incumbent.level.mean);
  return failed ? noteFailure(belief, run, value === null ? "candidate" : "incumbent") : passed(belief, without);
}

/** The belief once the branch has moved to a commit that lacks some keeps, and that gave this run. */
export function afterUndoing(belief: Belief, without: readonly string[], { seed, value }: Sample): Belief {
  const moved = withoutKeeps(belief, without);
  if (value === null) return moved;
  const level = belief.undo?.level ?? { mean: value, variance: 1 };
  return { ...moved, incumbent: { ...firstRun(seed, value), level, since: level } };
}

/** Before the claim: the chance of an unstable keep that is worth one more run. */
const RISKY = 0.15;

/** A task that has met unstable keeps runs its result until the latest ones have had a chance to fail. */
export const lastCheck = (belief: Belief, plan: Plan): Check | null =>
  belief.repeats < plan.checks && !keepsCrashing(belief) && (riskOf(belief) > RISKY || isUnsure(belief, plan))
    ? REPEAT
    : null;
