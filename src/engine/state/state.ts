import type { z } from "zod";
import { formatScore, formatSigned } from "../base/text/numbers.ts";
import type { Evaluation } from "../config/schema.ts";
import type { Holder, Lease } from "../records/lease.ts";
import { allPassed, type Measurement } from "../records/measurement.ts";
import type { Claim, Undone } from "../records/search.ts";
import type { Guidance } from "../records/steering.ts";
import { levelOf, noiseOf } from "../stats/belief.ts";
import { capped } from "../stats/sample.ts";
import { branchSchema } from "./parts/branch.ts";
import { buildSchema, builtBaseline } from "./parts/build.ts";
import { costSchema } from "./parts/cost.ts";
import { type Ablation, creditSchema } from "./parts/credit.ts";
import { type Draft, draftSchema } from "./parts/draft.ts";
import { hardwareSchema, START_HARDWARE } from "./parts/hardware.ts";
import { headerSchema } from "./parts/header.ts";
import { ladderSchema } from "./parts/ladder.ts";
import { lanesSchema } from "./parts/lanes.ts";
import { progressSchema } from "./parts/progress.ts";
import { publishingSchema } from "./parts/publishing.ts";
import { queueSchema } from "./parts/queue.ts";
import { searchSchema } from "./parts/search.ts";
import { type OrderOf, steeringSchema } from "./parts/steering.ts";
import { START_STOPS, stopsSchema } from "./parts/stops.ts";

/** The fold of a task's records: its header, and one part for each concern. */
export const stateSchema = headerSchema.extend({
  lanes: lanesSchema,
  cost: costSchema,
  branch: branchSchema,
  progress: progressSchema,
  search: searchSchema,
  hardware: hardwareSchema.default(START_HARDWARE),
  credit: creditSchema,
  draft: draftSchema.nullable(),
  build: buildSchema.nullable(),
  ladder: ladderSchema,
  stops: stopsSchema.default(START_STOPS),
  steering: steeringSchema,
  queue: queueSchema,
  publishing: publishingSchema,
});

export type TaskState = z.infer<typeof stateSchema>;

/** The statistics take higher as better. This turns a metric into such a value, and back, within the range that they can add up. */
export const oriented = ({ direction }: Evaluation, value: number): number =>
  capped(direction === "minimize" ? 0 - value : value);

/** The search's estimate of the incumbent, with the luck of its best run taken out. */
export function bestOf({ search, settings, branch }: TaskState): number | null {
  const level = branch.incumbent && levelOf(search.belief);
  return level === null ? null : oriented(settings.evaluation, level);
}

/** A score of this task, to the digits that its noise supports. */
export const formatLevel = ({ search }: TaskState, value: number | null): string =>
  formatScore(value, noiseOf(search.belief));

/** A difference between two of its scores, with its sign. */
export const formatShift = ({ search }: TaskState, by: number): string => formatSigned(by, noiseOf(search.belief));

export const baselineOf = ({ search, branch }: TaskState): number | null =>
  (branch.baseline && search.origin?.mean) ?? null;

/** The claim, if it is about the branch as it is now. */
export const claimOf = ({ search, branch }: TaskState): Claim | null =>
  search.claim?.commit === branch.head && !branch.movedTo ? search.claim : null;

/** The ablation, if one has ended on the branch as it is now. */
export const ablationOf = ({ credit: { ablation }, branch }: TaskState): Ablation | null =>
  ablation?.commit === branch.head && !branch.movedTo && ablation.figures.length > 0 ? ablation : null;

export const ablationOrderOf = ({ steering }: TaskState): OrderOf<"ablate"> | undefined =>
  steering.orders.find((order) => order.kind === "ablate");

/** Whether the search and its claim are behind the task. An ablation of the result may still be running. */
export const hasEnded = (task: TaskState): boolean =>
  task.status === "done" || ablationOrderOf(task)?.ends !== undefined;

/** The review of the whole diff, if it is about the branch as it is now. */
export const auditOf = ({ search, branch }: TaskState): TaskState["search"]["audit"] =>
  search.audit?.commit === branch.head ? search.audit : null;

/** How many keeps the branch holds beyond its baseline. */
export const keepsHeld = ({ search, progress, build }: TaskState): number =>
  progress.tally.kept - search.undone.filter(({ round }) => !builtBaseline(build, round)).length;

/** Whether there is something to make a claim about. */
export const holdsKeep = (task: TaskState): boolean => keepsHeld(task) > 0;

export const undoingOf = ({ search }: TaskState, round: number): Undone["why"] | undefined =>
  search.undone.find((it) => it.round === round)?.why;

/** The keeps that are still on the branch, though nothing of their change is, each with the keeps that overwrote it. */
export function overwrittenIn({ progress, search }: TaskState): Map<number, number[]> {
  const undone = new Set(search.undone.map(({ round }) => round));
  const holding = progress.overwritten.filter(({ round, by }) => ![round, ...by].some((it) => undone.has(it)));
  return new Map(holding.map(({ round, by }) => [round, by]));
}

/** The search prunes a keep by its runs. A person or a reviewer reverts one. */
export function undoneRounds(task: TaskState, how: "pruned" | "reverted"): number[] {
  const isReverted = (why: Undone["why"] | undefined): boolean =>
    why?.code === "with"
      ? isReverted(undoingOf(task, why.round))
      : ["asked", "invalid", "pushed"].includes(why?.code ?? "");
  return task.search.undone.flatMap(({ round, why }) => (isReverted(why) === (how === "reverted") ? round : []));
}

export const pinnedOf = ({ steering }: TaskState): Guidance[] => steering.guidance.filter(({ pinned }) => pinned);

/** A command as this task's people write it. */
export const spell = ({ issue }: Pick<TaskState, "issue">, command: string): string =>
  `"${issue === null ? "loopwright" : "/loop"} ${command}"`;

/** A task as one lane sees it. Without a `lease`, it is seen by the lane that would start next. */
export type LaneState = TaskState & { lease?: Lease | undefined };

export const leaseOf = ({ lanes }: TaskState, id: string): Lease | undefined => lanes.leases.find((it) => it.id === id);
export const inLane = (task: TaskState, id: string): LaneState => ({ ...task, lease: leaseOf(task, id) });

export const holdersOf = ({ lanes }: TaskState): Holder[] => lanes.leases.flatMap(({ holder }) => holder ?? []);
export const otherLanes = ({ lease, lanes }: LaneState): Lease[] =>
  lanes.leases.filter(({ id, holder }) => holder?.purpose && id !== lease?.id);

/** How many rounds may be in flight. What is built or drafted has no incumbent to be moved onto, so it takes one lane. */
export const lanesOf = ({ settings: { lanes, maxLanes = lanes }, branch }: TaskState): number =>
  branch.incumbent ? Math.min(lanes, maxLanes) : 1;

/** Whether the task may change under the work of one lane. */
export const hasOtherLanes = (task: LaneState): boolean => lanesOf(task) > 1 || otherLanes(task).length > 0;

export const isRecorded = ({ progress }: TaskState, round: number): boolean =>
  round <= progress.rounds + progress.skipped.length && !progress.skipped.includes(round);

/** Whether no record, lane or waiting winner has this number. */
export const isFree = (task: TaskState, round: number): boolean =>
  !isRecorded(task, round) &&
  !holdersOf(task).some((holder) => holder.round === round) &&
  !task.lanes.winners.some((winner) => winner.round.number === round);

/** The number of the lane's round. A lost round's number is given out again, so the numbers end up without a gap. */
export function roundOf(task: LaneState): number {
  if (task.lease?.holder?.round) return task.lease.holder.round;
  const { rounds, skipped } = task.progress;
  let round = skipped.find((number) => isFree(task, number)) ?? rounds + skipped.length + 1;
  while (!isFree(task, round)) round++;
  return round;
}

export const isTaken = (task: TaskState, todo: number): boolean =>
  holdersOf(task).some((holder) => holder.todo === todo);

export const PLAN_FOLDER = "implementation_plan";

/** Whether the project still has to be built before its evaluation can give a baseline. */
export const buildsFirst = ({ settings, branch }: TaskState): boolean =>
  settings.mode === "build" && branch.baseline === null;

/** With a metric there is nothing to compare against unless every check passes. Without one, failures are the task. */
export function isUsableBaseline(task: TaskState, measurement: Measurement): boolean {
  if (task.settings.evaluation.metric || buildsFirst(task)) return allPassed(measurement);
  return !measurement.checks.some(({ kind, status }) => kind === "setup" && status !== "passed");
}

export const isBuilding = ({ build }: TaskState): boolean => build !== null && build.stage !== "done";

/** The measurement that a candidate is set against. */
export const standingOf = (task: TaskState): Measurement | null =>
  task.branch.incumbent ?? task.build?.measurement ?? null;

/** Whether the branch holds any of the agent's work. */
export const hasKept = ({ build, progress }: TaskState): boolean => progress.tally.kept + (build?.kept ?? 0) > 0;

/** The task's evaluation, with the plan editable for as long as there is one. */
export function evaluationOf(task: TaskState): Evaluation {
  const { evaluation } = task.settings;
  return isBuilding(task) ? { ...evaluation, edit: [...evaluation.edit, `${PLAN_FOLDER}/**`] } : evaluation;
}

export const isDrafting = ({ draft }: TaskState): boolean => draft !== null && draft.stage !== "approved";

/** Whether a person has said something that the drafted intent has not taken in. */
export const hasNews = ({ steering }: TaskState, { given }: Draft): boolean =>
  steering.guidance.some(({ id }) => !given.includes(id));

export type Phase = "drafting" | "building" | "baseline" | "experimenting" | "refining" | "pivoting" | "confirming";

/** Rounds without a keep since the last keep or the last new plan. */
const climbed = ({ ladder, progress }: TaskState): number =>
  Math.min(ladder.dry, progress.rounds - (ladder.refresh?.afterRound ?? 0));

export function phaseOf(task: TaskState): Phase {
  if (!task.branch.incumbent) return isDrafting(task) ? "drafting" : isBuilding(task) ? "building" : "baseline";
  if (task.search.ending || ablationOrderOf(task)?.ends) return "confirming";
  const { refine, pivot } = task.settings.stuck;
  return climbed(task) >= pivot ? "pivoting" : climbed(task) >= refine ? "refining" : "experimenting";
}

/** Whether the next round opens a pivot, rather than following one up. */
export const startsPivot = (task: TaskState): boolean =>
  phaseOf(task) === "pivoting" && climbed(task) % task.settings.stuck.pivot === 0;

/** Rounds until the ladder may ask for a new plan again. */
export const cooldownOf = ({ ladder, settings, progress }: TaskState): number =>
  ladder.refresh ? Math.max(0, ladder.refresh.afterRound + settings.stuck.cooldown - progress.rounds) : 0;

/** Whether a person has said something that no round has taken up. */
export const hasNewWishes = ({ steering }: TaskState): boolean =>
  steering.guidance.some(({ pinned }) => !pinned) || steering.orders.length > 0;

const FIRST_WAIT_MS = 10_000;
const LONGEST_RESET_MS = 8 * 86_400_000;
const LONGEST_WAIT_MS = 3_600_000;

/** When a task that waits for a provider, or for the next day's budget, tries again. */
export function retryAt({ status, lanes: { deferred, faults } }: TaskState): string | null {
  if (status !== "running") return null;
  if (deferred) return deferred.until;
  if (faults?.last.kind !== "waiting") return null;
  const backOffMs = Math.min(LONGEST_WAIT_MS, FIRST_WAIT_MS * 2 ** (faults.waiting - 1));
  const resetMs = Math.min(LONGEST_RESET_MS, Date.parse(faults.last.resetAt ?? faults.at) - Date.parse(faults.at));
  return new Date(Date.parse(faults.at) + Math.max(backOffMs, resetMs)).toISOString();
}
