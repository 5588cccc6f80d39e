import { driverOf } from "../config/agent.ts";
import { isUnlimited, type LeaseClaim } from "../records/lease.ts";
import { claimsOf, isTaken, type LaneState, lanesOf, otherLanes, roundOf } from "../state/lane.ts";
import type { TaskState } from "../state/state.ts";
import { inOrder } from "../state/todos.ts";
import { stuckOn } from "./stuck.ts";
import { advance, isClosing, nextWork, planOf, searchEnd, type Work } from "./work.ts";

// Which work goes to which lane.

type Kind = Work["kind"];

/** Any other work has the task to itself. Of each but the round, one runs at a time. */
const SIDE_BY_SIDE: Kind[] = ["round", "combine", "repeat", "refresh"];

export const runsBeside = (kind: Kind | null): boolean => kind === null || SIDE_BY_SIDE.includes(kind);
export const isRound = (kind: Kind | null): boolean => kind === "round" || kind === "revisit";

/** The work for one more lane beside those that do `busy`. Null if it has to wait for them. */
function workBeside(task: TaskState, busy: Kind[]): Work | null {
  const work = nextWork(task, busy);
  if (busy.length === 0) return work;
  if (![work.kind, ...busy].every(runsBeside)) return null;
  if (work.kind === "combine") return work;
  // What is due waits until the lanes have run dry. So does the search, while winners pile up.
  if (mustPause(task) || task.winners.length > lanesOf(task)) return null;
  // A repeat is to come before the first round, which is judged by the noise that it shows.
  if (busy.includes("repeat") && task.search.belief.rounds === 0) return null;
  return searchEnd(asIfEnded(task, busy.filter(isRound).length + task.winners.length)) ? null : work;
}

const mustPause = (task: TaskState): boolean => advance(task, task.startedAt).length > 0 || stuckOn(task) !== null;

/** Counts the rounds in flight, and their evaluations, which may all have to take turns on one device. */
function asIfEnded(task: TaskState, inFlight: number): TaskState {
  const { budget, spent } = task;
  return {
    ...task,
    budget: { ...budget, rounds: budget.rounds - inFlight },
    spent: { ...spent, seconds: spent.seconds + inFlight * planOf(task).runSeconds },
  };
}

export function workOf(task: LaneState): Work | null {
  const work = workBeside(
    task,
    otherLanes(task).flatMap(({ claim }) => claim?.kind ?? []),
  );
  if (!work || isClosing(work)) return work;
  // The work that it was issued for has gone to a job that started sooner, and it bounds no agent.
  if (task.lease && isUnlimited(task.lease)) return null;
  // With more lanes than runners, a lease may wait for its job until the search is over.
  return lanesOf(task) > 1 && mustPause(task) ? null : work;
}

/** What a job that claims a lease now is to do. */
export function assignment(task: LaneState): Pick<LeaseClaim, "kind" | "round" | "todo"> {
  const kind = workOf(task)?.kind ?? null;
  // Only a round takes an idea, and the tune driver cannot read one.
  const reads = kind === "round" && driverOf(task.settings.agent) !== "tune";
  const todo = reads ? inOrder(task.todos).find(({ id }) => !isTaken(task, id)) : undefined;
  return { kind, round: isRound(kind) ? roundOf(task) : null, todo: todo?.id ?? null };
}

/** The work of each further lease that the task could use now. Leases that wait for a job get theirs first. */
export function wantedWork(task: TaskState): { work: Work[]; busy: Kind[] } {
  const claims = claimsOf(task);
  const busy = claims.flatMap(({ kind }) => kind ?? []);
  const work: Work[] = [];
  if (task.status !== "running" || task.steering.repinDue) return { work, busy };
  const taken = [...busy];
  for (let lane = claims.length; lane < lanesOf(task); lane++) {
    const next = workBeside(task, taken);
    // Jobs that find nothing to do would otherwise follow each other, and the task would never be idle.
    if (!next || (task.leases.length > 0 && !isClosing(next) && mustPause(task))) break;
    taken.push(next.kind);
    if (lane < task.leases.length) busy.push(next.kind);
    else work.push(next);
  }
  return { work, busy };
}
