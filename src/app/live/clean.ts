// Removes what a live check has made. Only a ledger that says it is a check's makes any branch ours to delete.
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../engine/base/errors.ts";
import { awakeMs } from "../../engine/base/system/clock.ts";
import { oneLine } from "../../engine/base/text/text.ts";
import { isLiveCheck } from "../../engine/config/live-check.ts";
import { remoteRefs } from "../../engine/ledger/fetched-store.ts";
import { Ledger } from "../../engine/ledger/ledger.ts";
import { branchRef, candidateRef, experimentBranch, ledgerBranch } from "../../engine/records/refs.ts";
import type { TaskState } from "../../engine/state/state.ts";
import { type Repository, refusalText, unlessRefused } from "../github/client.ts";
import { cancelRun } from "../github/runs.ts";
import { scratchStore } from "../start.ts";
import { type CheckIssue, checkIssuesOf } from "./issue.ts";
import { isUnfinished, runsOf } from "./runs.ts";

const PAUSE_MS = 1500;
/** The hosted app shows no run, so a task that has not ended must lie still for this long. */
const QUIET_MS = 5000;
/** A cancelled round is followed by its recover job, which may find no runner either. */
const FORCE_AFTER_MS = 20_000;
const PATIENCE_MS = 120_000;
const AGAIN = "The next loopwright doctor --live tries again.";

export interface Cleaned {
  /** What was closed, cancelled or deleted. */
  removed: string[];
  /** What should have been and was not, each with its reason. */
  left: string[];
}

/** This person's checks that still have an open issue or a ledger. */
export async function leftoversOf(repository: Repository, login: string): Promise<CheckIssue[]> {
  const issues = await checkIssuesOf(repository, login);
  if (issues.length === 0) return [];
  const ledgers = await remoteRefs(scratchStore(repository).git, branchRef(ledgerBranch("*")));
  const leftovers: CheckIssue[] = [];
  for (const { isOpen, ...issue } of issues) {
    const id = String(issue.number);
    const isLeft = ledgers.has(branchRef(ledgerBranch(id)))
      ? await mayBeCheck(new Ledger(repository.remote, id))
      : isOpen;
    if (isLeft) leftovers.push(issue);
  }
  return leftovers;
}

/** A ledger that cannot be read counts, so that the person hears of it. */
const mayBeCheck = (ledger: Ledger): Promise<boolean> =>
  ledger.refresh().then(
    (task) => task !== null && isLiveCheck(task),
    () => true,
  );

/** It is safe to repeat, and reports a failure in `left`. */
export async function removeCheck(repository: Repository, issue: CheckIssue): Promise<Cleaned> {
  const { octokit, name } = repository;
  const ledger = new Ledger(repository.remote, String(issue.number));
  const cleaned: Cleaned = { removed: [], left: [] };
  try {
    // This comes first, since an open issue could start its task again once the ledger is gone.
    await octokit.rest.issues.update({ ...name, issue_number: issue.number, state: "closed" });
    cleaned.removed.push(`Closed issue #${issue.number}.`);
    const task = await bringToRest(repository, issue, ledger, cleaned);
    if (task && isLiveCheck(task)) {
      await closePulls(repository, task, cleaned);
      await deleteRefs(ledger, task, cleaned);
    }
  } catch (error) {
    const rest = cleaned.removed.length === 0 ? "could not be closed" : "may still have branches";
    cleaned.left.push(`Issue #${issue.number} ${rest}. ${AGAIN} ${oneLine(refusalText(error), 300)}`);
  }
  return cleaned;
}

/** Waits until nothing is at work on the task, since a push after the deletion would bring its branches back. */
async function bringToRest(repository: Repository, issue: CheckIssue, ledger: Ledger, cleaned: Cleaned) {
  const startMs = awakeMs();
  const asked = new Set<string>();
  const refused = new Set<number>();
  for (let last = { records: -1, sinceMs: startMs }; ; await sleep(PAUSE_MS)) {
    const runs = (await runsOf(repository, issue)).filter(isUnfinished);
    const task = await ledger.refresh();
    const force = awakeMs() - startMs > FORCE_AFTER_MS;
    // A control job that has begun ends within seconds.
    for (const run of runs.filter(({ workflow, status }) => force || workflow === "round" || status === "queued")) {
      if (asked.has(`${run.id} ${force}`)) continue;
      asked.add(`${run.id} ${force}`);
      const isCancelled = await unlessRefused(cancelRun(repository, run.id, force));
      if (isCancelled === null) refused.add(run.id);
      if (isCancelled && !force) cleaned.removed.push(`Cancelled ${run.url}`);
    }

    const records = task?.records ?? 0;
    const isBusy = runs.some(({ id, status }) => status === "running" || !refused.has(id));
    if (isBusy || records !== last.records) last = { records, sinceMs: awakeMs() };
    const isAtRest =
      awakeMs() - last.sinceMs >= (task?.status === "done" && !task.publishing.turn ? PAUSE_MS : QUIET_MS);
    if (!isAtRest && awakeMs() - startMs < PATIENCE_MS) continue;
    cleaned.left.push(...runs.map(({ url }) => `The run ${url} could not be cancelled. Cancel it there.`));
    return task;
  }
}

async function closePulls({ octokit, name }: Repository, task: TaskState, { removed }: Cleaned): Promise<void> {
  // If the token may not close it, GitHub does when its branch is deleted.
  const head = `${name.owner}:${experimentBranch(task.id)}`;
  const open = await unlessRefused(octokit.rest.pulls.list({ ...name, head, state: "open" }));
  for (const { number } of open?.data ?? []) {
    const closed = await unlessRefused(octokit.rest.pulls.update({ ...name, pull_number: number, state: "closed" }));
    if (closed) removed.push(`Closed pull request #${number}.`);
  }
}

async function deleteRefs(ledger: Ledger, task: TaskState, { removed, left }: Cleaned): Promise<void> {
  const [own, branch] = [ledgerBranch(task.id), experimentBranch(task.id)].map(branchRef) as [string, string];
  const candidates = candidateRef(task.id, "");
  const found = await remoteRefs(ledger.git, own, branch, `${candidates}*`);
  const tip = found.get(branch);
  const holdsOthers = tip !== undefined && (tip !== task.branch.head || task.branch.pushedByOthers);
  if (holdsOthers) left.push(`The branch ${experimentBranch(task.id)} has somebody else's commit, so it stays.`);
  const refs = [...found.keys()].filter(
    (ref) => ref === own || ref.startsWith(candidates) || (ref === branch && !holdsOthers),
  );
  if (refs.length === 0) return;
  const names = refs.map((ref) => ref.replace(branchRef(""), "")).join(", ");
  try {
    // All or none, so that no branch outlives the ledger which shows that it is ours.
    await ledger.git.transfer(["push", "--atomic", "--no-verify", "origin", ...refs.map((ref) => `:${ref}`)]);
    removed.push(`Deleted ${names}.`);
  } catch (error) {
    const fix = "If a ruleset forbids deleting them, exclude loopwright/**/* from it.";
    left.push(`${names} could not be deleted. ${fix} ${AGAIN} ${oneLine(messageOf(error), 300)}`);
  }
}
