import { decide } from "../core/decide.ts";
import { Ledger } from "../ledger/ledger.ts";
import { Applier, type Dispatch, Outdated } from "./apply.ts";
import { readIssue } from "./github/issues.ts";
import type { Repository } from "./github/repository.ts";
import { dispatchRound } from "./github/runs.ts";
import { readTask } from "./read.ts";
import { startIfLabelled } from "./start.ts";

const MAX_ATTEMPTS = 8;

export interface ReconcileOptions {
  ledger?: Ledger;
  dispatch?: Dispatch;
}

/** Looks at one issue and does whatever is due. Events, the end of a round and the sweep all come here. */
export async function reconcile(repository: Repository, number: number, options: ReconcileOptions = {}): Promise<void> {
  const {
    ledger = new Ledger(repository.remote, String(number)),
    dispatch = (task, lease) => dispatchRound(repository, task, lease),
  } = options;
  for (let attempt = 1; ; attempt++) {
    const issue = await readIssue(repository, number);
    let task = await ledger.refresh();
    if (!task && issue) {
      await startIfLabelled(repository, ledger, issue);
      task = await ledger.refresh();
    }
    if (!task) return;

    const { snapshot, pull } = await readTask(repository, ledger, issue);
    const effects = decide(snapshot);
    try {
      return await new Applier(repository, ledger, pull, dispatch).apply(
        issue ? effects : effects.filter(({ kind }) => kind === "record"),
      );
    } catch (error) {
      if (!(error instanceof Outdated)) throw error;
      if (attempt === MAX_ATTEMPTS)
        throw new Error(`The ledger of task ${number} kept changing. The sweep will come back to it.`);
    }
  }
}
