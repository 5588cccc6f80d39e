import { isTuned } from "../config/agent.ts";
import type { Curves } from "../reading/series.ts";
import type { Measurement } from "../records/measurement.ts";
import type { Stop } from "../records/stop.ts";
import type { LaneState, TaskState } from "../state/state.ts";
import { type Found, type Work, workOf } from "./next.ts";
import { shouldStop } from "./stopping/rule.ts";
import { type Judgement, judge } from "./verdict.ts";

/** How a task chooses its work, and judges what that measures. It is pure: a job does what it says. */
export interface Search {
  /** The work of a lease that has been taken, or null if there is none left. */
  next(task: LaneState, found?: Found): Work | null;
  /** The verdict on a candidate's run, against the branch's tip. */
  judge(task: LaneState, run: Measurement, lessCode: boolean): Judgement;
  /** Why a candidate's run is not worth finishing, if so, from its curves after so many seconds. */
  shouldStop(task: LaneState, curves: Curves, seconds: number): Stop | null;
}

/** An agent's edits are the candidates. */
export const AGENT_SEARCH: Search = { next: workOf, judge, shouldStop };

/** An optimiser chooses each round's values, so its candidate is derived with no agent. */
const TUNED_SEARCH: Search = {
  next(task, found) {
    const work = workOf(task, found);
    return work?.purpose === "round" ? { kind: "derive", purpose: "round" } : work;
  },
  judge,
  shouldStop,
};

export const searchOf = ({ settings }: TaskState): Search => (isTuned(settings.agent) ? TUNED_SEARCH : AGENT_SEARCH);
