// Replays real learning curves through the rule for hopeless runs. Usage: tsx tests/bench/stopping.ts FOLDER
//
// FOLDER has SET.tsv for each set, with the columns run, config, step, seconds and value, and runs.tsv, with set, run,
// config and group. The curves are other people's:
//   llm-schedules       117 runs of 4 lengths. github.com/fabian-sp/lr-scheduling, data/ at 8ace3a3, MIT
//   nanogpt-optimisers  540 runs. github.com/KellerJordan/modded-nanogpt, records/track_3_optimization/results at
//                       f411b3d, MIT
//   vision-sweeps       403 runs in 5 groups. github.com/fabian-sp/step-back, output/ at 6d033ec, BSD-3-Clause
//   atari-agents        150 runs of Asterix, Beam Rider, Freeway, Seaquest and Space Invaders.
//                       github.com/google/dopamine, baselines/atari/data at 5873f54, Apache-2.0
// A winner has, in that order, a lower last validation loss, fewer steps to a loss of 3.28, a higher last validation
// accuracy, or a higher last return. Ties are left out. Pairs share runs, so they are not independent. The rule knows
// no noise between seeds here, and leaves no run to finish.
//
// Of 1,080 sets of the rule's four constants, the one that saves most is chosen among those that stop at most 1% of
// the winners in each set. The bound is on sets because no constants in a smaller grid kept every single group under
// 1%. The product has the constants chosen on all groups. Without Seaquest, much bolder ones look safe. Dopamine's 55
// other games had no part in the product's constants.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { parse } from "csv-parse/sync";
import { group } from "d3-array";
import type { Point } from "../../src/engine/reading/series.ts";
import { sketchesOf } from "../../src/engine/records/sketch.ts";
import { type Caution, isHopeless, standingOf, USUAL } from "../../src/engine/search/stopping/hopeless.ts";
import { courseOf } from "../../src/engine/search/stopping/progress.ts";
import { mean, quantile, sum } from "../../src/engine/stats/sample.ts";
import { header, row } from "./verdict-table.ts";

const folder = process.argv[2];
if (!folder) throw new Error("Name the folder of curves. The top of this file says what it holds.");

const lastValue = (points: Point[]) => points.at(-1).value;
const NANOGPT_TARGET = 3.28;

/** Higher `merit` wins. The groups of a set that is `whole` share runs or are only one, so they are left out together. */
const SETS = {
  "llm-schedules": { sign: -1, whole: true, merit: (points) => -lastValue(points) },
  "nanogpt-optimisers": {
    sign: -1,
    whole: true,
    merit: (points) => -(points.find(({ value }) => value <= NANOGPT_TARGET)?.step ?? Number.POSITIVE_INFINITY),
  },
  "vision-sweeps": { sign: 1, whole: false, merit: lastValue },
  "atari-agents": { sign: 1, whole: false, merit: lastValue },
} as const;

const LAGS = [2, 3, 4, 6, 8, 12];
const GRID: Caution[] = LAGS.flatMap((lag) =>
  [0.1, 0.2, 0.3, 0.4, 0.5].flatMap((from) =>
    [1, 2, 3, 4, 6, 8].flatMap((noises) =>
      [0.05, 0.1, 0.2, 0.3, 0.4, 0.5].map((ofRange) => ({ from, lag, noises, ofRange })),
    ),
  ),
);
const BY_LAG = group(GRID.keys(), (at) => GRID[at].lag);
/** Constants are admitted if they stop at most this share of the winners in each set, over the groups that they are chosen on. */
const ADMITTED = 0.01;

const table = (name: string) => parse(readFileSync(join(folder, `${name}.tsv`)), { delimiter: "\t", columns: true });
const index = table("runs");

function runsOf(set: string) {
  const rows = group(table(set), ({ run }) => run);
  return index
    .filter((it) => it.set === set)
    .map(({ run, config, group }) => {
      // A set without times is taken to run at one step a second.
      const points: Point[] = rows.get(run).map(({ step, seconds, value }) => ({
        step: Number(step),
        seconds: Number(seconds || step),
        value: Number.isFinite(Number.parseFloat(value)) ? Number(value) : null,
      }));
      const course = courseOf(sketchesOf({ value: points })[0]);
      return { config, group, points, course, merit: SETS[set].merit(points) };
    });
}

/** `stopped` and `saved` have an entry for each constant set of the grid. A whole run costs 1. */
const newCount = () => ({ winners: 0, losers: 0, stopped: GRID.map(() => 0), saved: GRID.map(() => 0) });

/** The share of its steps that the candidate has done when each constant set stops it. It is looked at after every value. */
function replay(incumbent, { points }, sign): Map<number, number> {
  const rival = { course: incumbent.course, sign, score: lastValue(incumbent.points), noise: 0 };
  const stops = new Map();
  for (let count = 1; count < points.length && stops.size < GRID.length; count++) {
    const [seen, { step, seconds }] = [points.slice(0, count), points[count - 1]];
    for (const [lag, cautions] of BY_LAG) {
      // A longer lag finds the run no further behind.
      const standing = standingOf(rival, seen, seconds, lag);
      if (!standing) break;
      for (const at of cautions)
        if (isHopeless(standing, GRID[at]) && !stops.has(at)) stops.set(at, step / points.at(-1).step);
    }
  }
  return stops;
}

/** Every ordered pair of runs with different settings. `good` counts those whose incumbent is in the better half. */
function countsOf(runs, sign) {
  const counts = { good: newCount(), all: newCount() };
  const middle = quantile(
    runs.map(({ merit }) => merit),
    0.5,
  );
  for (const incumbent of runs) {
    for (const candidate of runs) {
      if (candidate.config === incumbent.config || candidate.merit === incumbent.merit) continue;
      const wins = candidate.merit > incumbent.merit;
      const stops = replay(incumbent, candidate, sign);
      for (const count of incumbent.merit >= middle ? [counts.good, counts.all] : [counts.all]) {
        count[wins ? "winners" : "losers"]++;
        for (const [at, done] of stops) count[wins ? "stopped" : "saved"][at] += wins ? 1 : 1 - done;
      }
    }
  }
  return counts;
}

const groups = Object.entries(SETS).flatMap(([set, { sign, whole }]) =>
  [...group(runsOf(set), (run) => run.group)].map(([name, runs]) => ({
    set,
    name,
    fold: whole ? set : name,
    ...countsOf(runs, sign),
  })),
);

/** Of the admitted constants, or else the safest, those that save most, in the mean over the groups. */
function chosenOn(others: typeof groups): number {
  const sets = [...group(others, ({ set }) => set).values()];
  const shareIn = (counts, at) => sum(counts.map((it) => it.stopped[at])) / sum(counts.map((it) => it.winners));
  const risks = GRID.map((_, at) =>
    Math.max(
      ...sets.flatMap((some) =>
        ["good", "all"].map((pairs) =>
          shareIn(
            some.map((it) => it[pairs]),
            at,
          ),
        ),
      ),
    ),
  );
  const admitted = [...GRID.keys()].filter((at) => risks[at] <= Math.max(ADMITTED, Math.min(...risks)));
  const saving = (at: number) => mean(others.map(({ good }) => good.saved[at] / good.losers));
  return admitted.reduce((best, at) => (saving(at) > saving(best) ? at : best));
}

const heldOut = ({ fold }) => chosenOn(groups.filter((other) => other.fold !== fold));
const percent = (part: number, whole: number) => `${((100 * part) / whole).toFixed(1)}%`;
const named = (at: number) => Object.values(GRID[at]).join(", ");

function figures(some: typeof groups, pairs: "good" | "all", choose): string[] {
  const total = (pick) => sum(some.map((it) => pick(it[pairs], choose(it))));
  const [winners, losers] = [total((it) => it.winners), total((it) => it.losers)];
  const [stopped, saved] = [total((it, at) => it.stopped[at]), total((it, at) => it.saved[at])];
  return [`${percent(stopped, winners)} (${stopped} of ${winners})`, `${percent(saved, losers)} of ${losers}`];
}

function report(title: string, choose) {
  header(title, "Winners stopped", "Losers' compute saved", "Winners stopped, any incumbent", "Saved, any incumbent");
  for (const [set, some] of group(groups, (it) => it.set))
    row(set, ...figures(some, "good", choose), ...figures(some, "all", choose));
}

report("Held out", heldOut);
header("Group", "Chosen without it: from, lag, noises, ofRange", "Winners stopped", "Losers' compute saved");
for (const it of groups) row(it.name, named(heldOut(it)), ...figures([it], "good", heldOut));
const usual = GRID.findIndex((caution) => isDeepStrictEqual(caution, USUAL));
report("With the product's constants", () => usual);
console.log(`\nChosen on all groups: ${named(chosenOn(groups))}. The product has ${named(usual)}.`);
