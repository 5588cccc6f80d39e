import { InputError } from "../engine/base/errors.ts";
import { Ledger } from "../engine/ledger/ledger.ts";
import { configAt } from "../engine/ledger/start.ts";
import { backOff } from "../engine/ledger/store.ts";
import { decide, type GitHubFacts, type Snapshot } from "../engine/task/decide.ts";
import { type Ceiling, ceilingOf } from "../engine/task/steering/budget.ts";
import type { IssueEdit } from "../engine/task/steering/command-facts.ts";
import type { Verb } from "../engine/task/steering/commands.ts";
import { Applier, type Dispatch, Outdated } from "./apply.ts";
import { readRefusal } from "./github/checks.ts";
import type { Repository } from "./github/client.ts";
import { readConversation } from "./github/conversation.ts";
import {
  closedByWriter,
  digestOf,
  hasLabel,
  type Issue,
  lastChangedAt,
  lastLabelling,
  readIssue,
} from "./github/issues.ts";
import { type Pull, readPull } from "./github/pulls.ts";
import { dispatchRound, runStatuses } from "./github/runs.ts";
import { fetchBase, startIfLabelled } from "./start.ts";

const MAX_DECISIONS = 12;

export interface ReconcileOptions {
  ledger?: Ledger;
  dispatch?: Dispatch;
  /** A round job that has ended. GitHub still lists its run as active, because this job belongs to the same run. */
  deadJob?: { runId: number; lease: string };
  /** Another task made room for this one. It wakes others only if it records something, so that two cannot go on waking each other. */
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
    await reconcile(repository, issue, { woken: true });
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
    const decided = decide({ ...snapshot, runs: { ...snapshot.runs, ...Object.fromEntries(dead) } });
    const mayWake = !options.woken || decided.some(({ kind }) => kind === "record");
    const effects = decided.filter(({ kind }) => mayWake || kind !== "wake");
    try {
      // A deleted issue can show nothing.
      const possible = issue ? effects : effects.filter(({ kind }) => ["record", "cancel", "wake"].includes(kind));
      if (!(await new Applier(repository, ledger, pull, dispatch, wake).apply(possible)) || !issue) return true;
    } catch (error) {
      if (!(error instanceof Outdated)) throw error;
      if (decision > 1) await backOff(2 * decision);
    }
  }
  throw new Error(`The ledger of task ${number} kept changing. The sweep will come back to it.`);
}

/** Gathers all that `decide` needs. `issue` is null if it has been deleted. */
async function readTask(
  repository: Repository,
  ledger: Ledger,
  issue: Issue | null,
): Promise<{ snapshot: Snapshot; pull: Pull | null }> {
  const task = ledger.state;
  const { label } = task.settings;
  const live = issue !== null && task.status !== "done";
  // Anyone may close their own issue, and only a writer ends a task.
  const issueOpen = issue !== null && (issue.open || (live && !(await closedByWriter(repository, issue.number))));
  const labelled = issue !== null && hasLabel(issue, label);
  const pull = task.publishing.pull && (await readPull(repository, task.publishing.pull.number));
  const runs = await runStatuses(repository, task);
  const labelling = issueOpen && labelled ? await lastLabelling(repository, issue.number, label, task.labelling) : null;
  const conversation = issue
    ? await readConversation(repository, task, issue, pull)
    : { remarks: [], deleted: [], cursors: {} };
  const verbs = conversation.remarks.flatMap(({ message }) => message.commands.map(({ verb }) => verb));
  const asks = (...wanted: Verb[]) => wanted.some((verb) => verbs.includes(verb));

  const github: GitHubFacts = {
    issueOpen,
    labelled,
    ...conversation,
    relabelled: labelling?.byWriter ? { id: labelling.id, by: labelling.by } : null,
    pull: pull?.state ?? "none",
    edit: issue && (await editOf(repository, ledger, issue, asks("approve"))),
    history: asks("revert", "revisit") ? await ledger.commit.history(task.progress.rounds) : [],
    ceiling: asks("budget") ? await readCeiling(repository, ledger) : {},
    refusal: live && task.lanes.leases.length > 0 ? await readRefusal(repository, task) : null,
  };
  const now = new Date().toISOString();
  // A task that has ended reads them too, since its last job frees what others wait for.
  return { snapshot: { now, task, runs, github, others: await ledger.others(now) }, pull };
}

/** When it was edited matters only to an approval, and takes two requests to learn. */
async function editOf(repository: Repository, ledger: Ledger, issue: Issue, timed: boolean): Promise<IssueEdit | null> {
  const { issueDigest } = ledger.state.steering;
  const digest = digestOf(issue);
  if (issueDigest === null || digest === issueDigest) return null;
  return {
    digest,
    title: issue.title,
    body: issue.body,
    at: timed ? await lastChangedAt(repository, issue.number) : "",
  };
}

/** From the default branch as it is now, so that a higher ceiling reaches a task that is under way. */
async function readCeiling(repository: Repository, ledger: Ledger): Promise<Ceiling> {
  const base = await fetchBase(repository, ledger);
  try {
    return ceilingOf(base ? (await configAt(ledger.git, base.sha, base.branch)).budget : ledger.state.budget);
  } catch (error) {
    if (error instanceof InputError) return ceilingOf(ledger.state.budget);
    throw error;
  }
}
