import { section, sentences, table } from "../../base/text/blocks.ts";
import { formatMetric, formatRough } from "../../base/text/numbers.ts";
import { inline, plural } from "../../base/text/text.ts";
import { countPassed } from "../../records/measurement.ts";
import { movedSince } from "../../state/one-scale.ts";
import { baselineOf, bestOf, formatLevel, hasKept, oriented, type TaskState } from "../../state/state.ts";
import { noiseOf } from "../../stats/belief.ts";
import type { Changes } from "./changes.ts";
import { spread } from "./curves.ts";

const ROWS = 6;

/** What the chart shows, in words and a table: how the incumbent moved, whether it still does, and the noise around it. */
export function courseSection(task: TaskState, { all }: Changes, picture: string): string {
  const { rounds } = task.progress;
  if (rounds === 0) return "";
  const { evaluation } = task.settings;
  const { metric, direction, target } = evaluation;
  const levels = [...new Map(all.map(({ rounds: [first] }) => [first.commit, first])).values()].flatMap(
    ({ number, estimate, passed }) => {
      // With lanes, a round's number is only near its place in the history.
      const score = estimate && oriented(evaluation, estimate.level) + movedSince(task, number - 1);
      const level = metric ? score !== undefined && formatLevel(task, score) : passed?.toString();
      return level ? [[`Round ${number}`, level]] : [];
    },
  );
  const passing = task.branch.baseline && countPassed(task.branch.baseline);
  const start = metric ? baselineOf(task) : task.build ? null : passing;
  const rows = [...(start === null ? [] : [["Baseline", formatLevel(task, start)]]), ...levels];
  // A revert, a prune or a person's push moves the incumbent between keeps.
  const hasMoved = metric && (task.search.undone.length > 0 || task.branch.movedByOthers !== 0);
  const now = hasMoved ? [["Now", formatLevel(task, bestOf(task))]] : [];
  const noise = noiseOf(task.search.belief);
  const latest = all.at(-1)?.rounds.at(-1)?.number;
  return section(
    "How the search went",
    levels.length > 0 && table(["At", metric ? inline(metric) : "Checks passed"], [...spread(rows, ROWS), ...now]),
    sentences(
      latest === undefined
        ? !hasKept(task) && `Nothing was kept in ${plural(rounds, "round")}.`
        : `The latest keep is round ${latest}, of ${plural(rounds, "round")}.`,
      metric && `${direction === "minimize" ? "Lower" : "Higher"} is better.`,
      target !== undefined && `The target is ${formatMetric(target)}.`,
      noise &&
        `Runs of the same code differ by about ${formatRough(noise)} (one standard deviation)${levels.length > 0 ? ", so the table has the search's estimates" : ""}.`,
    ),
    picture,
  );
}
