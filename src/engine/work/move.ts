import type { Project } from "../checkout/project.ts";
import { graft, type Replayed, replay } from "../checkout/revert.ts";
import { sameTestbed } from "../records/measurement.ts";
import type { LaneState } from "../state/lane.ts";
import type { LaneRound } from "./lane.ts";

export interface Change {
  from: string;
  to: string;
  /** Tuned values were chosen as a set, so their file is taken whole and not merged. */
  whole: boolean;
}

/** The tree of `onto` with the change in it. */
export const moveChange = (project: Project, onto: string, change: Change): Promise<Replayed> =>
  change.whole ? graft(project, onto, change) : replay(project, onto, [change]);

/** The round as it stands on the newest incumbent, if a run on this machine can be compared with that. */
export async function catchUp(round: LaneRound): Promise<LaneRound> {
  const task: LaneState = await round.lane.latest();
  const { incumbent, head, lease, settings } = task;
  if (!lease || !incumbent || (head === round.task.head && !settings.evaluation.metric)) return round;
  if (settings.evaluation.metric && !sameTestbed(incumbent.testbed, await round.bench.testbedFor(head))) return round;
  return { ...round, task, history: task.rounds === round.task.rounds ? round.history : await round.lane.history() };
}
