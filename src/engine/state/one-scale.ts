import type { RoundSummary } from "../records/records.ts";
import { capped, sum } from "../stats/sample.ts";
import { oriented, type TaskState } from "./state.ts";

type Scores = Pick<RoundSummary, "metric" | "offset" | "estimate" | "against">;

/** How far the task's changes of hardware have moved the metric since the round at this place in the history. */
export const movedSince = ({ hardware }: TaskState, index: number): number =>
  sum(hardware.moves.flatMap(({ afterRounds, by }) => (afterRounds > index ? by : [])));

/** The whole history with its scores as on the task's present hardware, for whatever sets rounds beside each other. */
export function onOneScale<Row extends Scores>(task: TaskState, history: Row[]): Row[] {
  return history.map((round, index) => {
    const { metric, offset = 0, estimate, against } = round;
    const moved = movedSince(task, index);
    if (moved === 0 && offset === 0) return round;
    const scaled = (value: number) => capped(value + moved - (offset ?? 0));
    return {
      ...round,
      metric: metric === null || offset === null ? null : scaled(metric),
      against: against === undefined ? undefined : scaled(against),
      estimate: estimate && { ...estimate, level: capped(estimate.level + oriented(task.settings.evaluation, moved)) },
    };
  });
}
