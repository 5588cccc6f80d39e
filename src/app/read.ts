import { InputError } from "../engine/base/errors.ts";
import type { Ledger } from "../engine/ledger/ledger.ts";
import { configAt } from "../engine/ledger/start.ts";
import type { GitHubFacts, Snapshot } from "../engine/task/snapshot.ts";
import { type Ceiling, ceilingOf } from "../engine/task/steering/budget.ts";
import type { IssueEdit } from "../engine/task/steering/command-facts.ts";
import type { Verb } from "../engine/task/steering/commands.ts";
import { readRefusal } from "./github/checks.ts";
import type { Repository } from "./github/client.ts";
import { readConversation } from "./github/conversation.ts";
import { closedByWriter, digestOf, hasLabel, type Issue, lastChangedAt, lastLabelling } from "./github/issues.ts";
import { type Pull, readPull } from "./github/pulls.ts";
import { runStatuses } from "./github/runs.ts";
import { fetchBase } from "./start.ts";

/** Gathers all that `decide` needs. `issue` is null if it has been deleted. */
export async function readTask(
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
  const others = live || verbs.length > 0 ? await ledger.others(now) : { otherTasks: [] };
  return { snapshot: { now, task, runs, github, ...others }, pull };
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
