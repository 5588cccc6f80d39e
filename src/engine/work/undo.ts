import { commitSubject } from "../base/text/text.ts";
import type { CommitChange, Replayed } from "../checkout/replay.ts";
import { filesOf, type Run } from "../evaluation/executor.ts";
import { editsBetween } from "../job/candidate.ts";
import { ownHardware } from "../job/hardware.ts";
import { type Job, type Result, runOnce, runOnFairSeed, specOf, stampOf } from "../job/job.ts";
import { describeFailure, isFailure, type Measurement } from "../records/measurement.ts";
import type { RoundSummary } from "../records/records.ts";
import { originOf } from "../search/claim.ts";
import { lostSince, standingRounds } from "../search/keeps.ts";
import type { Work } from "../search/next.ts";
import { replacedByPerson } from "../search/overwrite.ts";
import { beliefWithout, dropped, reduced } from "../search/settle.ts";
import { onOneScale } from "../state/one-scale.ts";
import { builtBaseline } from "../state/parts/build.ts";
import { keptWith } from "../state/parts/search.ts";
import type { OrderOf } from "../state/parts/steering.ts";
import { nextSeed } from "../state/seeds.ts";
import { oriented, undoingOf } from "../state/state.ts";
import { earlierRound, refused } from "./earlier.ts";

// Work that takes keeps out again. The branch moves only to a commit that was measured.

/** How many of the rounds that lost to an invalid keep are looked at, to find the best that still applies. */
const MOST_CONSIDERED = 10;

/** Undoes a keep that a person or a reviewer named. With a metric the rest must pass every check, or nothing could be compared with it. */
export async function revert(job: Job, order: OrderOf<"revert">): Promise<Result> {
  const { task, history } = job;
  const { round, invalid } = order;
  if (undoingOf(task, round)) return refused(job, order, `Round ${round} has been undone already.`);
  const keeps = standingRounds(task, history);
  const later = keeps.slice(keeps.indexOf(round) + 1);
  let attempt = await runWithout(job, order, []);
  // No later gain can be believed while an invalid keep is in the code.
  if ("refusal" in attempt && invalid && later.length > 0) attempt = await runWithout(job, order, later);
  if ("refusal" in attempt) return refused(job, order, attempt.refusal, attempt.log);

  const { run, runs, also } = attempt;
  const { commit, measurement } = run;
  const belief = beliefWithout(task, [round, ...also], runs);
  const losers = lostSince(onOneScale(task, history), round);
  const reopened = [...also, ...losers.map(({ number }) => number)];
  const retries = invalid ? [...also, ...(await worthRetrying(job, round, commit, losers))] : [];
  const undone = { order: order.id, round, also, commit, measurement, belief, reopened, retries };
  return { record: { type: "reverted", ...stampOf(job), ...undone }, logs: filesOf(run) };
}

type Left = Extract<Replayed, { kind: "tree" }> | { kind: "conflict"; round: number };

/** The incumbent's files without these keeps, the newest going first. Rounds that share a commit and all go are undone as one. */
export async function takeOut(job: Job, rounds: number[]): Promise<Left> {
  const { task, history } = job;
  const newestFirst = history.flatMap(({ number }) => (rounds.includes(number) ? number : [])).reverse();
  const changes: (CommitChange & { round: number })[] = [];
  for (const round of newestFirst) {
    const { from, to, parent, commit } = await earlierRound(job, round);
    const together = keptWith(task.search, round);
    if (!together.every((it) => rounds.includes(it))) changes.push({ round, from: to, to: from });
    else if (round === together[0]) changes.push({ round, from: commit, to: parent });
  }
  const replayed = await job.checkout.project.replay(task.branch.head, changes);
  return replayed.kind === "tree" ? replayed : { kind: "conflict", round: changes[replayed.index]?.round ?? 0 };
}

async function runWithout(
  job: Job,
  { round, reason }: OrderOf<"revert">,
  also: number[],
): Promise<{ run: Run; runs: Measurement[]; also: number[] } | { refusal: string; log?: string }> {
  const { task } = job;
  const { project } = job.checkout;
  const { head } = task.branch;
  const rounds = [round, ...also];
  const replayed = await takeOut(job, rounds);
  if (replayed.kind === "conflict")
    return {
      refusal: `Round ${round} cannot be undone on its own, since later commits changed the same lines. Revert those first, newest first, or push your own commit to the branch.`,
    };
  const message = `Revert round ${rounds.join(", ")}\n\n${reason ? `${commitSubject(reason)}\n\n` : ""}Loopwright-Task: ${task.id}\n`;
  const undone = await project.keep(replayed.tree, head, message);
  const { run, runs } = await runOnFairSeed(
    job,
    `run without ${rounds}`,
    {
      ...specOf(task, undone, `revert-${round}`),
      on: await ownHardware(job),
      ...(await waiverFor(job, replayed.tree)),
    },
    task.branch.footprint,
  );
  const { metric } = task.settings.evaluation;
  const failure = run.measurement.checks.find((check) => isFailure(check) && (metric || check.kind === "setup"));
  if (!failure) return { run, runs, also };
  const refusal = `Round ${round} stays: without it, the ${describeFailure(failure)}. A later round may depend on it.`;
  return { refusal, log: run.log };
}

/** A limit may ask for less than the baseline used, so with no keep left it does not bind. */
async function waiverFor({ task, checkout }: Job, tree: string): Promise<{ baseline?: null }> {
  return tree === (await checkout.project.treeOf(originOf(task))) ? { baseline: null } : {};
}

/**
 * The loser with the best score, of those whose change would still add something to `tip`. The round that withdrew the
 * keep comes first if it rewrote the keep's lines, since it is then the only one that was measured without the fault.
 */
async function worthRetrying(job: Job, keep: number, tip: string, losers: RoundSummary[]): Promise<number[]> {
  const { project } = job.checkout;
  const { search, settings } = job.task;
  const replay = async (number: number) => project.replay(tip, [await earlierRound(job, number)]);
  const by = search.withdrawals.find(({ round }) => round === keep)?.by;
  const withdrawer = losers.find(({ number }) => number === by);
  const fix = withdrawer && (await replay(withdrawer.number)).kind === "conflict" ? [withdrawer.number] : [];
  const score = ({ metric }: RoundSummary) => oriented(settings.evaluation, metric ?? 0);
  const best = losers.toSorted((a, b) => score(b) - score(a)).slice(0, MOST_CONSIDERED);
  for (const { number } of best) {
    const replayed = await replay(number);
    if (replayed.kind === "tree" && replayed.tree !== (await project.treeOf(tip))) return [...fix, number];
  }
  return fix;
}

/** The keeps that a person's push has replaced, or taken out: their changes, made again in order, each alter `tip`. */
export async function keepsGoneFrom(job: Job, tip: string): Promise<number[]> {
  const { task, history } = job;
  const { project } = job.checkout;
  const { head } = task.branch;
  const keeps = standingRounds(task, history).filter((round) => !builtBaseline(task.build, round));
  const tree = await project.treeOf(tip);
  if (task.search.origin && tree === (await project.treeOf(task.search.origin.commit))) return keeps;
  await project.snapshot(head);
  const replaced = replacedByPerson(task, history, await editsBetween(project.git, head, tip));
  const gone: number[] = [];
  let restored = { commit: tip, tree };
  for (const round of keeps) {
    const replayed = await project.replay(restored.commit, [await earlierRound(job, round)]);
    if (replayed.kind === "conflict" || replayed.tree === restored.tree) continue;
    gone.push(round);
    restored = { commit: await project.keep(replayed.tree, tip, "Restored keeps\n"), tree: replayed.tree };
  }
  return keeps.filter((round) => gone.includes(round) || replaced.includes(round));
}

/** Measures the incumbent without the keeps of some rounds. A keep that cannot be undone is named instead. */
export async function prune(job: Job, work: Extract<Work, { purpose: "prune" }>): Promise<Result> {
  const { task } = job;
  const { project } = job.checkout;
  const { head } = task.branch;
  const { without, isCheck, seed = nextSeed(task) } = work;
  const replayed = await takeOut(
    job,
    without.flatMap((id) => keptWith(task.search, Number(id))),
  );
  if (replayed.kind === "conflict")
    return { record: { ...reduced(task, work, { conflict: String(replayed.round) }), ...stampOf(job) }, logs: {} };
  const why = isCheck ? "Later runs spoke against them." : "The result measured as well without them.";
  const message = `Prune the changes of round ${without.join(", ")}\n\n${why}\n\nLoopwright-Task: ${task.id}\n`;
  const pruned = without.length > 0 ? await project.keep(replayed.tree, head, message) : head;
  const keeping = { task: task.id, label: "prune", ledger: false };
  const spec = {
    ...specOf(task, pruned),
    seed,
    keeping,
    on: await ownHardware(job),
    ...(await waiverFor(job, replayed.tree)),
  };
  const run = await runOnce(job, `run without ${without} on ${work.seed}`, spec);
  const reduction = { without, commit: run.commit, measurement: { ...run.measurement, failureLog: "" } };
  return { record: { ...reduced(task, work, reduction), ...stampOf(job) }, logs: filesOf(run) };
}

/** Adopts a commit that has been measured, perhaps on another machine, so it is fetched for the push. */
export async function drop(job: Job, work: Extract<Work, { purpose: "drop" }>): Promise<Result> {
  const { task, checkout } = job;
  for (const commit of [task.branch.head, work.reduction.commit]) await checkout.project.snapshot(commit);
  return { record: { ...dropped(task, work), ...stampOf(job) }, logs: {} };
}
