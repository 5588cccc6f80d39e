import {
  type Belief,
  farOff,
  firstRun,
  hasFailed,
  type Incumbent,
  isBeyondNoise,
  MOST,
  noiseOf,
  passed,
  reopen,
  type Sample,
  setAside,
  settleApart,
  usualValues,
} from "./belief.ts";
import type { Normal } from "./effects.ts";
import { noteFailure, noteProbe } from "./inquiry.ts";
import { decideUndoing } from "./last-keep.ts";
import { capped, deviationsOf, mean, rootMeanSquare } from "./sample.ts";

// What another run of the incumbent says. If its runs fall into two groups, one group is not noise: it is odd runs, or
// it is the new level after a shift. Which of the two depends on what the next runs do. If they go back and forth, it is
// noise after all.

/** How many standard errors apart two groups must be to be worth another run, by how many deviations the noise is known from. */
const APART = [Number.POSITIVE_INFINITY, 20, 8, 5, 4.5, 4];
/** Runs in a row that make a new level. In a task that has met failures, a fall that far takes more. */
const AGREEING = 2;
const MOST_FAILURES = 3;
/** In units of the noise. */
const FALL = 1.5;
const MOST_RETRIES = 3;
/** One odd run makes two changes between the groups, and so does a shift that passes. */
const ERRATIC = 3;

type Run = Incumbent["runs"][number];

/** Takes in a baseline run or a repeat of the incumbent. */
export function observeIncumbent(belief: Belief, run: Sample): Belief {
  const { incumbent, inquiry } = belief;
  const { seed, value } = run;
  if (!incumbent) return value === null ? setAside(belief, run) : { ...belief, incumbent: firstRun(seed, value) };

  const earlier = incumbent.seen.filter((it) => it.seed !== seed);
  const seen = value === null ? earlier : [...earlier, { seed, value }].slice(-MOST.runs);
  const checked = { ...incumbent, seen, lossesChecked: incumbent.losses.length };
  const drop = incumbent.level.mean - (value ?? Number.NaN);
  const fell =
    belief.rounds > 0 && drop > FALL * (noiseOf(belief) ?? drop) && !hasFailed(belief, value, incumbent.level.mean);
  const counted = {
    ...decideUndoing(belief, value),
    repeats: belief.repeats + 1,
    falls: belief.falls + Number(fell),
    crashesInARow: value === null ? belief.crashesInARow + 1 : 0,
    incumbent: checked,
  };
  const next =
    value === null
      ? setAside(counted, run)
      : (asErratic(counted, checked, value) ?? withRun(counted, checked, { seed, value, apart: false }));
  if (next.inquiry && inquiry?.seed === seed) return noteProbe(next, { without: [], value, conflicts: false });
  const isApart = value === null || next.incumbent?.runs.some((it) => it.seed === seed && it.apart);
  return isApart && hasFailed(next, value, incumbent.level.mean) ? noteFailure(next, run, "incumbent") : passed(next);
}

/** Whether the incumbent has to be run again to explain runs that stand apart. */
export function isUnexplained({ incumbent, odd }: Belief): boolean {
  const level = incumbent?.level.mean ?? 0;
  const looksOdd = ({ seed, value }: Run) =>
    odd.some(
      (run) => run.seed !== seed && run.value !== null && Math.abs(run.value - value) < Math.abs(level - value) / 2,
    );
  const apart = incumbent?.runs.filter((run) => run.apart) ?? [];
  return apart.length > 1 || !apart.every(looksOdd);
}

/** The belief with all of the incumbent's runs as noise, if they go back and forth between two groups. Failures stay apart. */
function asErratic(belief: Belief, incumbent: Incumbent, latest: number): Belief | null {
  const isNear = (value: number) => Math.abs(value - incumbent.level.mean) <= farOff(belief);
  const runs = incumbent.seen.flatMap((run) => (isNear(run.value) ? { ...run, apart: false } : []));
  const groups = belief.rounds > 0 && isNear(latest) && groupsOf(belief, runs);
  if (!groups) return null;
  const sides = runs.map((run) => groups.low.includes(run));
  if (sides.filter((side, i) => i > 0 && side !== sides[i - 1]).length < ERRATIC) return null;
  return {
    ...belief,
    odd: belief.odd.filter(({ seed }) => !runs.some((run) => run.seed === seed)),
    incumbent: { ...incumbent, ...levelsFrom(runs), runs, keep: incumbent.keep && { ...incumbent.keep, moved: 0 } },
  };
}

function withRun(belief: Belief, incumbent: Incumbent, run: Run): Belief {
  // The same seed gives the same number, which says nothing of the noise.
  if (incumbent.runs.some(({ seed, apart }) => seed === run.seed && apart)) return belief;
  const earlier = incumbent.runs.filter(({ seed }) => seed !== run.seed).slice(1 - MOST.runs);
  const all = [...earlier, run];
  const groups = groupsOf(belief, all);
  const usualIn = (group: Run[]) => group.filter((it) => it !== run && !it.apart).length;
  // Failures are more common than strokes of luck, so the better group wins a tie.
  const home = groups ? (usualIn(groups.low) > usualIn(groups.high) ? groups.low : groups.high) : all;
  const trailing = all.slice(all.findLastIndex((it) => home.includes(it)) + 1);
  const fell = belief.rounds > 0 && hasFailed(belief, run.value, incumbent.level.mean);
  // A seed that was chosen because a run failed on it is no evidence that all seeds do.
  const agreeing = trailing.filter(({ seed }) => !fell || seed !== belief.inquiry?.seed).length;
  if (agreeing >= AGREEING + (fell ? Math.min(MOST_FAILURES, Math.ceil(belief.blame.seed + belief.blame.keep)) : 0))
    return moved(belief, incumbent, all, trailing);

  const runs = all.map((it) => ({ ...it, apart: !home.includes(it) }));
  const regrouped = earlier.some((it) => it.apart === home.includes(it));
  const levels = regrouped
    ? levelsFrom(home)
    : home.includes(run) && {
        level: update(belief, incumbent.level, run),
        since: update(belief, incumbent.since, run),
      };
  const next = { ...belief, incumbent: { ...incumbent, ...levels, runs } };
  // Two runs that agree by chance make the noise look tiny, so a third has to agree before one is called odd.
  return trailing.length === 0 && (belief.rounds > 0 || home.length > 2) ? settleApart(next) : next;
}

function levelsFrom(runs: Run[]): Pick<Incumbent, "level" | "since"> {
  const level = { mean: mean(runs.map(({ value }) => value)), variance: 1 / runs.length };
  return { level, since: level };
}

function update(belief: Belief, { mean, variance }: Normal, { value }: Run): Normal {
  const noise = noiseOf(belief);
  // A run far from the level says that the level was wrong, however sure of it we were.
  const surprise = noise ? ((value - mean) / noise) ** 2 / (1 + variance) : 0;
  const widened = Math.max(variance, Math.min(variance * (surprise / 4), 1 / usualValues(belief.incumbent).length));
  const trust = widened / (widened + 1);
  return { mean: mean + trust * (value - mean), variance: trust };
}

/** The runs on each side of their widest gap, if that gap is too wide for noise. */
function groupsOf(belief: Belief, runs: Run[]): { low: Run[]; high: Run[] } | null {
  const sorted = runs.toSorted((a, b) => a.value - b.value).map(({ value }) => value);
  const widths = sorted.slice(1).map((value, i) => value - (sorted[i] ?? value));
  const width = Math.max(0, ...widths);
  if (width === 0) return null;
  const edge = sorted[widths.indexOf(width)] ?? 0;
  const groups = { low: runs.filter(({ value }) => value <= edge), high: runs.filter(({ value }) => value > edge) };
  const [low, high] = [groups.low.map(({ value }) => value), groups.high.map(({ value }) => value)];
  const deviations = [...belief.deviations, ...deviationsOf(low), ...deviationsOf(high)];
  const noise = belief.declaredNoise ?? (deviations.length > 0 ? rootMeanSquare(deviations) : null);
  const distance = mean(high) - mean(low);
  if (belief.rounds > 0 && distance > farOff(belief)) return groups;
  if (noise === null) return null;
  const known = belief.declaredNoise === null ? Math.min(deviations.length, APART.length - 1) : APART.length - 1;
  return distance > (APART[known] ?? 0) * noise * Math.sqrt(1 / low.length + 1 / high.length) ? groups : null;
}

/** The latest runs agree with each other and not with the past. Candidates that lost to the old level were wronged. */
function moved(belief: Belief, incumbent: Incumbent, all: Run[], latest: Run[]): Belief {
  const levels = levelsFrom(latest);
  const by = capped(levels.level.mean - incumbent.level.mean);
  const runs = latest.map((run) => ({ ...run, apart: false }));
  const past = all.filter((run) => !latest.includes(run));
  const next = { ...belief, inquiry: null, incumbent: { ...incumbent, ...levels, runs, losses: [], lossesChecked: 0 } };
  // Before the first round there is no telling a shift from odd runs, and no need to.
  if (belief.rounds === 0) {
    const apart = past.map((run) => ({ ...run, apart: true }));
    return { ...next, incumbent: { ...next.incumbent, runs: [...apart, ...runs] } };
  }

  const isClear = isBeyondNoise(next, by, 1);
  // The first candidates of the row may have lost before the shift, and then lie nearer the old level.
  const isAfter = ({ value }: { value: number }) => !isClear || value < levels.level.mean - by / 2;
  const losses = by < 0 ? incumbent.losses.slice(Math.max(0, incumbent.losses.findIndex(isAfter))) : [];
  const promising = losses
    .filter(({ value }) => value > levels.level.mean + (noiseOf(belief) ?? 0))
    .sort((a, b) => b.value - a.value)
    .slice(0, MOST_RETRIES);
  const wronged = [...promising, ...losses.filter((loss) => isClear && !promising.includes(loss))].slice(
    0,
    MOST.unfair,
  );
  return reopen(
    {
      ...next,
      deviations: [...belief.deviations, ...deviationsOf(usualValues(incumbent))],
      gaps: belief.gaps.slice(0, Math.max(0, belief.gaps.length - losses.length)),
      odd: belief.odd.filter(({ seed }) => !latest.some((run) => run.seed === seed)),
      // With a keep in doubt, a run without it has still to show whether the machine moved or the keep was a fluke.
      shifts:
        incumbent.keep || !isClear
          ? belief.shifts
          : [...belief.shifts, { afterRounds: belief.rounds, by }].slice(-MOST.shifts),
      incumbent: { ...next.incumbent, keep: incumbent.keep && { ...incumbent.keep, checks: 0, moved: by } },
    },
    wronged.map((loss) => ({ id: loss.id, retry: promising.includes(loss) })),
  );
}
