import { dayOf } from "../core/budget.ts";
import type { Snapshot } from "../core/decide.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { readRefusal } from "./github/checks.ts";
import { readGuidance } from "./github/comments.ts";
import { closedByWriter, hasLabel, type Issue, lastLabelling } from "./github/issues.ts";
import { type Pull, readPull } from "./github/pulls.ts";
import type { Repository } from "./github/repository.ts";
import { runStatus } from "./github/runs.ts";

/** Gathers all that `decide` needs. `issue` is null if it has been deleted. */
export async function readTask(
  repository: Repository,
  ledger: Ledger,
  issue: Issue | null,
): Promise<{ snapshot: Snapshot; pull: Pull | null }> {
  const task = ledger.state;
  const { label } = task.settings;
  const live = issue !== null && task.status !== "done";
  const labelled = issue !== null && hasLabel(issue, label);
  const pull = task.pull && (await readPull(repository, task.pull.number));
  const run = task.lease && (await runStatus(repository, task.id, task.lease));
  const refusal = live && task.lease ? await readRefusal(repository, task) : null;
  const stopped = task.status !== "running" || refusal !== null;
  const labelling = live && labelled && stopped ? await lastLabelling(repository, issue.number, label) : null;
  const threads = live ? [issue.number, ...(pull ? [pull.number] : [])] : [];

  const github = {
    // Anyone may close their own issue, and only a writer ends a task.
    issueOpen: issue !== null && (issue.open || (live && !(await closedByWriter(repository, issue.number)))),
    labelled,
    relabelled: labelling?.byWriter ? { id: labelling.id, by: labelling.by } : null,
    pull: pull?.state ?? ("none" as const),
    ...(await readGuidance(repository, threads, task.cursors)),
    refusal,
  };
  const now = new Date().toISOString();
  return { snapshot: { now, task, run, github, otherTasks: live ? await ledger.otherTasks(dayOf(now)) : [] }, pull };
}
