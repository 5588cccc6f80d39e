import { oneLine } from "../base/text/text.ts";
import { Outstanding } from "../job/outstanding.ts";
import type { Lease } from "../records/lease.ts";
import { workName } from "../report/parts/progress.ts";
import { lanesOf, type TaskState } from "../state/state.ts";
import { activityOf } from "./activity.ts";
import { isDriven } from "./driver.ts";
import { describeDoing, laneOutlook, timeLeft } from "./outlook.ts";
import type { LocalRepository } from "./repository.ts";

/** What one lane is at. */
export interface Lane {
  id: string;
  work: string;
  idea: string | null;
  /** What it is doing or waiting for, where anything tells. */
  doing: string | null;
  /** How far that has come, from 0 to 1, and the time left in words. Null and empty where nothing says. */
  share: number | null;
  left: string;
  /** When its runs' curves were last seen. 0 if it has none in flight. */
  seenMs: number;
  runner: string | null;
  /** Null if no process follows it. */
  since: string | null;
}

/** `repo` is given for a task of its own, of which this machine knows more than the ledger does. */
export async function lanesAtWork(task: TaskState, repo: LocalRepository | null): Promise<Lane[]> {
  const leases = (await mayWork(task, repo)) ? task.lanes.leases : [];
  const tickets = repo ? new Outstanding(repo.remote, task.id).tickets : [];
  const activity = repo && leases.length > 0 ? activityOf(repo, task.id) : [];
  const heardOf = ({ id }: Lease) => {
    const news = new Set(tickets.flatMap(({ lease, doing }) => (lease.id === id && doing) || []));
    return oneLine([...news].join("; "), 300);
  };
  const laneOf = (lease: Lease): Lane => {
    const { id, at, holder, trying } = lease;
    const idea = trying?.idea ?? task.queue.todos.find((todo) => todo.id === holder?.todo)?.text;
    const now = activity.find(({ work }) => work === holder?.work);
    const outlook = now ? laneOutlook(task, now, Date.now()) : null;
    const runs = Object.values(now?.runs ?? {});
    // Runs that wait side by side in a queue each have a ticket, while the lane has one phase.
    const doing = (runs.length === 0 && heardOf(lease)) || (now && describeDoing(task, now));
    return {
      id,
      work: holder?.work ?? (leases.length > 1 ? "a lane" : workName(task)),
      idea: idea ? oneLine(idea, 300) : null,
      doing: doing || stageOf(task, lease),
      share: outlook?.share ?? null,
      left: timeLeft(outlook),
      seenMs: Math.max(0, ...runs.map(({ atMs }) => atMs)),
      runner: holder?.runner ?? null,
      since: holder?.at ?? at,
    };
  };
  const left = new Map(tickets.flatMap(({ lease, doing }) => (doing ? [[lease.id, lease] as const] : [])));
  for (const { id } of leases) left.delete(id);
  return [
    ...leases.map(laneOf),
    ...[...left.values()].map((lease) => ({
      ...laneOf(lease),
      doing: `${heardOf(lease)}, when last heard of`,
      runner: null,
      since: null,
    })),
  ];
}

/** After a pause, a lane still finishes its round. A local process may have died since, and left its leases behind. */
async function mayWork({ id, issue, status, lanes }: TaskState, repo: LocalRepository | null): Promise<boolean> {
  if (status === "running") return true;
  if (issue !== null) return status === "paused";
  return repo !== null && lanes.leases.length > 0 && isDriven(repo, id);
}

/** What the ledger alone tells. A lane announces its idea only to other lanes, so a single one has no stage. */
function stageOf(task: TaskState, { holder, trying, measuring }: Lease): string | null {
  if (!holder) return "waits for a runner";
  if (measuring) return "being measured, with the incumbent";
  if (trying) return trying.sweepSeconds ? "being tuned and measured" : "being measured";
  return holder.purpose === "round" && lanesOf(task) > 1 ? "making its change" : null;
}
