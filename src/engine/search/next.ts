import { isTuned } from "../config/agent.ts";
import { hasOwnNetwork } from "../config/settings.ts";
import { budgetLeft, isSpent, spentBudget } from "../records/budget.ts";
import { type Holder, isForClosing, mayAskAgent, type Purpose } from "../records/lease.ts";
import { allPassed, sameTestbed, type Testbed } from "../records/measurement.ts";
import type { LedgerRecord } from "../records/records.ts";
import type { Reduction } from "../records/search.ts";
import { upcoming } from "../state/parts/queue.ts";
import type { Ending } from "../state/parts/search.ts";
import type { OrderOf } from "../state/parts/steering.ts";
import {
  ablationOrderOf,
  cooldownOf,
  hasNews,
  holdersOf,
  holdsKeep,
  isBuilding,
  isDrafting,
  isTaken,
  type LaneState,
  lanesOf,
  oriented,
  otherLanes,
  roundOf,
  type TaskState,
} from "../state/state.ts";
import { hasFailed, levelOf, type Undoing } from "../stats/belief.ts";
import { type Check, lastCheck, nextCheck, nextInquiry } from "../stats/checks.ts";
import { worthConfirming } from "../stats/claim.ts";
import { nextPruneStep } from "../stats/prune.ts";
import { endOfAblation } from "./ablation.ts";
import { claimCommits } from "./claim.ts";
import { concluding, isAuditDue } from "./conclude.ts";
import { finishing } from "./finish.ts";
import { affordablePairs, asIfSpent, pairsWanted, planOf, runsBeforeClaim, searchEnd } from "./plan.ts";
import { sampleOf } from "./settle.ts";
import { stuckOn } from "./stuck.ts";
import { secondsInSweeps } from "./sweep.ts";

// What a task does next: which work, in which lane, and when it ends.

/**
 * What a lease is for. `edit` has an agent change files, `derive` makes a commit without one, `measure` runs commits
 * that exist, and `ask` puts a question to an agent.
 */
export type Work =
  | { kind: "edit"; purpose: "round" | "draft" | "plan-build" }
  | ({ kind: "derive" } & (
      | { purpose: "round" | "combine" | "end-build" | "ablate" }
      | { purpose: "revert"; order: OrderOf<"revert"> }
      | { purpose: "revisit"; round: number; order: OrderOf<"revisit"> | null }
      | ({ purpose: "prune"; isCheck: boolean } & Checking)
      | { purpose: "drop"; reduction: Reduction; why: Undoing }
    ))
  | ({ kind: "measure" } & (
      | {
          purpose: "baseline";
          why: "first" | "built" | "moved" | "pushed" | "testbed" | "gone" | "unread" | "unlisted";
        }
      | ({ purpose: "repeat" } & Checking)
      | { purpose: "claim"; commits: string[] }
    ))
  | ({ kind: "ask" } & (
      | { purpose: "clarify" | "audit" }
      | { purpose: "refresh"; order: OrderOf<"plan" | "research"> | null; reason: string }
    ));

/** `isReserved`: the search is over, and the run is paid for from what was set aside for its end. */
type Checking = Check & { isReserved: boolean };

export type WorkOf<Kind extends Work["kind"]> = Extract<Work, { kind: Kind }>;

/** What a job finds once it is on a machine. */
export interface Found {
  /** The branch's tip on the remote. */
  tip: string;
  /** Where it would be measured. Null if there is no metric to compare yet. */
  testbed: Testbed | null;
}

/** Any other work has the task to itself. Of each but the round, one runs at a time. */
const SIDE_BY_SIDE: Purpose[] = ["round", "combine", "repeat", "refresh"];

export const runsBeside = (purpose: Purpose | null): boolean => purpose === null || SIDE_BY_SIDE.includes(purpose);

export const isRound = (purpose: Purpose | null): boolean => purpose === "round" || purpose === "revisit";

/** Work whose cost is reserved, or which a person asked for, so no spent budget holds it back. */
export const isClosing = (work: Work): boolean =>
  work.purpose === "baseline"
    ? work.why === "built" || work.why === "moved"
    : "isReserved" in work
      ? work.isReserved
      : ["drop", "claim", "audit", "revert", "end-build", "combine", "ablate"].includes(work.purpose);

/** `busy` is what other lanes are doing. */
export function nextWork(task: TaskState, busy: Purpose[] = []): Work {
  const { settings, search, steering, draft, build } = task;
  const { incumbent } = task.branch;
  const round = { kind: "edit", purpose: "round" } as const;
  const ablation = ablationOrderOf(task);
  if (ablation?.ends) return { kind: "derive", purpose: "ablate" };
  // What a person says about a draft may change the goal, so the intent is written again first.
  if (draft && isDrafting(task))
    return draft.stage === "evaluator" && !hasNews(task, draft)
      ? { kind: "edit", purpose: "draft" }
      : { kind: "ask", purpose: "clarify" };
  if (build?.stage === "plan") return { kind: "edit", purpose: "plan-build" };
  if (build?.stage === "tidy") return { kind: "derive", purpose: "end-build" };
  if (!incumbent && !isBuilding(task)) return { kind: "measure", purpose: "baseline", why: build ? "built" : "first" };
  if (task.branch.movedTo) return { kind: "measure", purpose: "baseline", why: "moved" };
  if (task.lanes.winners.length > 0 && !busy.includes("combine")) return { kind: "derive", purpose: "combine" };
  const revert = steering.orders.find((order) => order.kind === "revert");
  if (revert) return { kind: "derive", purpose: "revert", order: revert };
  const undoing = undoingWork(task);
  if (undoing) return undoing;
  if (search.ending) return endingWork(task, search.ending);
  // Once the search is over, the claim has the hours first, and pruning may yet change the result.
  if (ablation && !searchEnd(task)) return { kind: "derive", purpose: "ablate" };
  const check =
    incumbent && settings.evaluation.metric && !busy.includes("repeat") && nextCheck(search.belief, planOf(task));
  if (check) return checkWork(check, false);
  if (busy.includes("refresh")) return round;
  const order = steering.orders.find((it) => it.kind !== "ablate");
  if (order?.kind === "revisit") return { kind: "derive", purpose: "revisit", round: order.round, order };
  if (order && order.kind !== "revert") {
    const reason = `${order.by} asked for ${order.kind === "plan" ? "a plan" : "research"}`;
    return { kind: "ask", purpose: "refresh", order, reason };
  }
  const [retry] = search.retries;
  if (retry !== undefined) return { kind: "derive", purpose: "revisit", round: retry, order: null };
  const reason = refreshReason(task);
  return reason ? { kind: "ask", purpose: "refresh", order: null, reason } : round;
}

const checkWork = (check: Check, isReserved: boolean): Work =>
  check.without.length > 0
    ? { kind: "derive", purpose: "prune", ...check, isCheck: true, isReserved }
    : { kind: "measure", purpose: "repeat", ...check, isReserved };

function dropWork({ search }: TaskState, ids: string[], why: Undoing): Work | null {
  const reduction = search.reductions.findLast(
    ({ without, measurement }) => String(without) === String(ids) && allPassed(measurement),
  );
  return reduction && ids.length > 0 ? { kind: "derive", purpose: "drop", reduction, why } : null;
}

function undoingWork(task: TaskState): Work | null {
  const { undo } = task.search.belief;
  return undo && !undo.waits ? dropWork(task, undo.without, undo.why) : null;
}

/** What is left to do before the task may conclude: explain surprises, prune, run the claim, and have a success reviewed. */
function endingWork(task: TaskState, ending: Ending): Work {
  const { belief } = task.search;
  if (ending.pairs.length === 0) {
    const hasRoom = runsBeforeClaim(task, ending) >= 1;
    const check = hasRoom && nextInquiry(belief, planOf(task));
    const work = check ? checkWork(check, true) : ending.pruned ? null : pruning(task, hasRoom);
    if (work) return work;
    const last = hasRoom && lastCheck(belief, planOf(task));
    if (last) return checkWork(last, true);
  }
  return ending.pairs.length >= pairsWanted(task, ending) && isAuditDue(task, ending)
    ? { kind: "ask", purpose: "audit" }
    : { kind: "measure", purpose: "claim", commits: claimCommits(task) };
}

function pruning(task: TaskState, hasRoom: boolean): Work | null {
  const { belief, reductions, pruneRuns, unprunable } = task.search;
  const history = reductions
    .filter(({ isCheck, measurement }) => !isCheck && !belief.odd.some(({ seed }) => seed === measurement.seed))
    .map(({ without, measurement }) => {
      const { value } = sampleOf(task, measurement);
      // A run that diverged is no measure of what the missing keeps gain, so it counts as a crash.
      return { without, value: hasFailed(belief, value, levelOf(belief) ?? 0) ? null : value };
    });
  const allowance = history.length + (hasRoom ? planOf(task).pruneRuns - pruneRuns : 0);
  const step = nextPruneStep({ belief, allowance, history, skip: unprunable });
  if ("drop" in step) return dropWork(task, step.drop, { code: "idle" });
  return { kind: "derive", purpose: "prune", without: step.measure, isCheck: false, isReserved: true };
}

/** The work for one more lane beside those that do `busy`. Null if it has to wait for them. */
function workBeside(task: TaskState, busy: Purpose[]): Work | null {
  const work = nextWork(task, busy);
  const winners = task.lanes.winners.length;
  if (busy.length === 0) return work;
  if (![work.purpose, ...busy].every(runsBeside)) return null;
  if (work.purpose === "combine") return work;
  // A task can end or block only when no lane works, so none is added. Nor is one while winners pile up.
  if (mustPause(task) || winners > lanesOf(task)) return null;
  // The first round is judged by the noise that the repeat shows, so it waits for that.
  if (busy.includes("repeat") && task.search.belief.rounds === 0) return null;
  // The evaluations of the rounds in flight may all have to take turns on one device.
  const inFlight = busy.filter(isRound).length + winners;
  const seconds = inFlight * planOf(task).runSeconds + secondsInSweeps(task);
  return searchEnd(asIfSpent(task, seconds, inFlight)) ? null : work;
}

const mustPause = (task: TaskState): boolean => advance(task, task.startedAt).length > 0 || stuckOn(task) !== null;

/** The work of each further lease that the task could use now. Leases that wait for a job get theirs first. */
export function wantedWork(task: TaskState): { work: Work[]; busy: Purpose[] } {
  const { leases } = task.lanes;
  const holders = holdersOf(task);
  const busy = holders.flatMap(({ purpose }) => purpose ?? []);
  const work: Work[] = [];
  if (task.status !== "running" || task.steering.repinDue) return { work, busy };
  const taken = [...busy];
  for (let lane = holders.length; lane < lanesOf(task); lane++) {
    const next = workBeside(task, taken);
    // Jobs that find nothing to do would otherwise follow each other, and the task would never be idle.
    if (!next || (leases.length > 0 && !isClosing(next) && mustPause(task))) break;
    taken.push(next.purpose);
    if (lane < leases.length) busy.push(next.purpose);
    else work.push(next);
  }
  return { work, busy };
}

function workOfLane(task: LaneState): Work | null {
  const work = workBeside(
    task,
    otherLanes(task).flatMap(({ holder }) => holder?.purpose ?? []),
  );
  if (!work || (task.lease?.withoutAgent && mayAskAgent(work.purpose))) return null;
  if (isClosing(work)) return work;
  // The lease was issued for closing work that another job has taken, and no hours or rounds were reserved for it.
  if (task.lease && isForClosing(task.lease)) return null;
  // With more lanes than runners, a lease may wait for its job until the search is over.
  return lanesOf(task) > 1 && mustPause(task) ? null : work;
}

/** What a job that takes a lease now is to do. */
export function assignment(task: LaneState): Pick<Holder, "purpose" | "round" | "todo"> {
  const purpose = workOfLane(task)?.purpose ?? null;
  const readsIdeas = purpose === "round" && !isTuned(task.settings.agent);
  const todo = readsIdeas ? upcoming(task.queue.todos).find(({ id }) => !isTaken(task, id)) : undefined;
  return { purpose, round: isRound(purpose) ? roundOf(task) : null, todo: todo?.id ?? null };
}

/**
 * The work of a lease that has been taken. It is null if a person has since stopped the search or lowered the budget,
 * or if a killed attempt's bill has used the budget up. What the job has `found` may call for a baseline first.
 */
export function workOf(task: LaneState, found?: Found): Work | null {
  const { lease, search } = task;
  const work = workOfLane(task);
  // A job whose push got no reply finds its lease in a newer state, which may be paused or done, or call for other work.
  if (task.status !== "running" || !work || work.purpose !== lease?.holder?.purpose) return null;
  const isUsedUp = lease.withoutAgent ? lease.allowance.seconds <= 0 : isSpent(lease.allowance);
  const isOver = isUsedUp || search.stopping || spentBudget(budgetLeft(task));
  if (isOver && !isClosing(work)) return null;
  const why = found && whyMeasureAgain(task, work, found);
  return why ? { kind: "measure", purpose: "baseline", why } : work;
}

function whyMeasureAgain(task: TaskState, { purpose }: Work, { tip, testbed }: Found) {
  const { head, incumbent, footprint } = task.branch;
  // An ablation after the end is of the result that was claimed, wherever the branch is now.
  if (isDrafting(task) || task.branch.movedTo || ablationOrderOf(task)?.ends) return null;
  if (tip !== head) return "pushed";
  // The runs of a claim or an ablation are compared only with each other. The others run nothing.
  if (!incumbent || !testbed || ["claim", "ablate", "drop", "refresh", "audit"].includes(purpose)) return null;
  if (!sameTestbed(incumbent.testbed, testbed)) return "testbed";
  if (!footprint.shapes) return "unread";
  return hasOwnNetwork(task.settings.sandbox, testbed.sandbox) && !footprint.hosts ? "unlisted" : null;
}

/** The record that takes an idle task towards its end, if one is due. */
export function advance(task: TaskState, at: string): LedgerRecord[] {
  const { search, settings, branch, cost } = task;
  const { metric, target } = settings.evaluation;
  const work = nextWork(task);
  if (work.purpose === "ablate") return endOfAblation(task, at);
  if (search.ending) {
    const isComplete = work.purpose === "claim" && search.ending.pairs.length >= pairsWanted(task, search.ending);
    return isComplete ? concluding(task, search.ending, at) : [];
  }
  if (isClosing(work)) return [];
  const cause = searchEnd(task);
  if (!metric || !branch.incumbent) return cause ? [{ type: "finished", at, cause }] : [];
  const { claimPairs, claimRunSeconds: runSeconds, searchSeconds } = planOf(task);
  // People's commits cost runs of their own, which the plan has not reserved.
  const runsAPair = claimCommits(task).length;
  // Two pairs are the least that give an interval, so a last round that ran long does not take those away.
  const pairs = Math.min(claimPairs, Math.max(affordablePairs(task), runsAPair > 2 ? 0 : 2));
  // A commit gets one claim, or claims could be repeated until one was lucky.
  const tried = search.triedCommit === branch.head;
  const promising =
    target !== undefined &&
    !tried &&
    worthConfirming(search.belief, { target: oriented(settings.evaluation, target), tries: search.tries }, pairs);
  if (cause)
    return !tried && (holdsKeep(task) || promising)
      ? [{ type: "ending", at, cause, pairs }]
      : finishing(task, cause, at);
  if (!promising || "isReserved" in work) return [];
  // The search goes on after a failed try only if the last claim can still be paid for.
  const last = cost.spent.seconds + pairs * runsAPair * runSeconds > searchSeconds;
  return [{ type: "ending", at, cause: last ? { code: "budget", budget: "hour" } : null, pairs }];
}

/** Why a new plan is due. Each pivot first gets as many rounds as led up to it. */
function refreshReason(task: TaskState): string | null {
  const { pivot, pivots } = task.settings.stuck;
  const due = task.ladder.dry >= pivot * (pivots + 1) && cooldownOf(task) === 0;
  return due && !isTuned(task.settings.agent) ? `no keep in ${task.ladder.dry} rounds, after ${pivots} pivots` : null;
}
