import { InputError } from "../base/errors.ts";
import { visible } from "../base/text/text.ts";
import type { Point, Space } from "../config/tune-space.ts";
import { describeValues } from "../records/sweep.ts";
import { fateOf } from "../report/parts/changes.ts";
import { describeEffects, describeRuns } from "../report/parts/sweep.ts";
import { onOneScale } from "../state/one-scale.ts";
import type { ReadSource } from "./sources.ts";

export interface SweepRun {
  label: string;
  values: Point;
  /** Null unless it was measured and can be trusted. */
  metric: number | null;
  isChosen: boolean;
  /** Set if the run was a round of its own. */
  round: number | null;
}

export interface SweepView {
  parameters: Space;
  runs: SweepRun[];
  /** What the reports call the runs that are `isChosen`. */
  chosen: "chosen" | "kept";
  notes: string[];
}

/** The optimiser's runs inside one round. */
export async function sweepOfRound({ commit }: ReadSource, number: number): Promise<SweepView> {
  const [{ sweep } = { sweep: undefined }] = await commit.rounds([{ number }]);
  if (!sweep) throw new InputError(`Round ${number} has no sweep.`);
  const { parameters } = sweep.request;
  return {
    parameters,
    runs: sweep.points.map(({ values, metric, ending, detail = ending }, index) => ({
      label: visible(`Run ${index + 1}${metric === null ? `, ${detail}` : ""}: ${describeValues(values)}`),
      values,
      metric,
      isChosen: Object.keys(parameters).every((name) => values[name] === sweep.chosen[name]),
      round: null,
    })),
    chosen: "chosen",
    notes: [describeRuns(sweep), ...describeEffects(sweep)],
  };
}

/** The rounds of the tune driver, which are one long sweep. */
export async function sweepOfTask({ commit, task }: ReadSource): Promise<SweepView> {
  const history = onOneScale(task, await commit.history(task.progress.rounds));
  return {
    parameters: task.settings.agent.tune?.parameters ?? {},
    runs: history.flatMap((round) => {
      const { number, parameters: values, metric, valid } = round;
      if (!values) return [];
      const fate = fateOf(task, round);
      const label = `Round ${number}, ${fate}: ${describeValues(values)}`;
      return { label, values, metric: valid ? metric : null, isChosen: fate === "kept", round: number };
    }),
    chosen: "kept",
    notes: [],
  };
}
