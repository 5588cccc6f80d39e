import type { Point, Space } from "../../config/tune-space.ts";
import type { RoundSummary } from "../../records/records.ts";
import { onOneScale } from "../../state/one-scale.ts";
import { seedFor } from "../../state/seeds.ts";
import { baselineOf, type LaneState, otherLanes, undoingOf } from "../../state/state.ts";
import { mean } from "../../stats/sample.ts";
import type { TunedRun } from "./model.ts";
import { suggest } from "./suggest.ts";

/** What the choice of a round's values rests on, beside the task. */
export interface Tuning {
  space: Space;
  /** The values of the baseline and of the incumbent. */
  original: Point;
  current: Point;
  history: RoundSummary[];
  /** What the memory suggests, best first. A suggestion may name only some of the values. */
  remembered: { id: string; point: Point }[];
}

/** Past this many, the task is unlike those that are remembered, and the search does better alone. */
const MOST_REMEMBERED = 3;

/** The values for a lane's round, and the memory's entry that they come from. Null once all have been tried. */
export function choosePoint(task: LaneState, tuning: Tuning): { point: Point; id?: string } | null {
  const { space, original, history } = tuning;
  const { direction } = task.settings.evaluation;
  if (!direction) throw new Error("Tuning needs a metric.");
  const runs: TunedRun[] = [
    { point: original, value: baselineOf(task) },
    ...onOneScale(task, history).flatMap(({ number, parameters, valid, metric }) => {
      if (!parameters) return [];
      // A keep's first run was chosen for being good, so its later ones count too.
      const repeats = task.search.repeated.flatMap(({ round, value }) => (round === number ? [value] : []));
      const values = [valid ? metric : null, ...repeats];
      const numbers = values.filter((value) => value !== null);
      const fails = numbers.length < values.length || undoingOf(task, number)?.code === "unstable";
      return { point: parameters, value: fails ? null : mean(numbers) };
    }),
  ];
  const pending: Point[] = [];
  const choose = () => {
    const known = rememberedPoint(tuning, [...runs, ...pending.map((point) => ({ point }))]);
    const point = known?.point ?? suggest({ space, runs, pending, direction, seed: seedFor(task.id, "trial", 0) });
    return known ?? (point && { point });
  };
  // A lane that has not announced its point yet is taken to choose as this one would have in its place.
  const inFlight = [
    ...task.lanes.winners.map(({ round }) => round.parameters),
    ...otherLanes(task).flatMap(({ holder, trying }) => (holder?.round ? [trying?.parameters] : [])),
  ];
  for (const announced of inFlight) {
    const point = announced ?? choose()?.point;
    if (point) pending.push(point);
  }
  return choose();
}

/** The best suggestion that the task has not tried. The incumbent's values fill what it leaves open. */
export function rememberedPoint(
  { space, current, history, remembered }: Omit<Tuning, "original">,
  runs: Pick<TunedRun, "point">[],
): { id: string; point: Point } | undefined {
  if (history.filter(({ memory }) => memory?.used.length).length >= MOST_REMEMBERED) return undefined;
  const tried = [current, ...runs.map(({ point }) => point)];
  const same = (a: Point, b: Point) => Object.keys(space).every((name) => a[name] === b[name]);
  return remembered
    .map(({ id, point }) => ({ id, point: { ...current, ...point } }))
    .find(({ point }) => !tried.some((other) => same(point, other)));
}
