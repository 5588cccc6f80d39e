import { Ledger } from "../engine/ledger/ledger.ts";
import { decide } from "../engine/task/decide.ts";
import { Applier, type Dispatch, Outdated } from "./apply.ts";
import type { Repository } from "./github/client.ts";
import { readIssue } from "./github/issues.ts";
import { dispatchRound } from "./github/runs.ts";
import { readTask } from "./read.ts";
import { startIfLabelled } from "./start.ts";

const MAX_DECISIONS = 12;

export interface ReconcileOptions {
  ledger?: Ledger;
  dispatch?: Dispatch;
  /** A round job that has ended. GitHub still lists its run as active, because this job belongs to the same run. */
  deadJob?: { runId: number; lease: string };
  /** Another task made room for this one. It wakes none in turn, so that two cannot go on waking each other. */
  woken?: boolean;
}

/**
 * Looks at one issue and does whatever is due. Events, the end of a round and the poll all come here. False if the
 * issue has no task.
 */
export async function reconcile(
  repository: Repository,
  number: number,
  options: ReconcileOptions = {},
): Promise<boolean> {
  const {
    ledger = new Ledger(repository.remote, String(number)),
    dispatch = (task, lease) => dispatchRound(repository, task, lease),
    deadJob,
  } = options;
  const wake = async (issue: number): Promise<void> => {
    if (!options.woken) await reconcile(repository, issue, { woken: true });
  };
  for (let decision = 1; decision <= MAX_DECISIONS; decision++) {
    // The ledger comes first, so that what GitHub shows is never older than what the ledger has heard.
    const known = await ledger.refresh();
    const issue = await readIssue(repository, number);
    if (!known && issue) await startIfLabelled(repository, ledger, issue);
    if (!known && !(await ledger.refresh())) return false;
    if (!known) continue;

    const { snapshot, pull } = await readTask(repository, ledger, issue);
    const dead = snapshot.task.lanes.leases
      .filter(({ id, holder }) => deadJob && (holder ? holder.runId === deadJob.runId : id === deadJob.lease))
      .map(({ id }) => [id, { kind: "ended", how: "failed or cancelled" }] as const);
    const effects = decide({ ...snapshot, runs: { ...snapshot.runs, ...Object.fromEntries(dead) } });
    try {
      // A deleted issue can show nothing.
      const possible = issue ? effects : effects.filter(({ kind }) => kind === "record" || kind === "cancel");
      if (!(await new Applier(repository, ledger, pull, dispatch, wake).apply(possible)) || !issue) return true;
    } catch (error) {
      if (!(error instanceof Outdated)) throw error;
    }
  }
  throw new Error(`The ledger of task ${number} kept changing. The sweep will come back to it.`);
}
