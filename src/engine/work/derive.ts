import { z } from "zod";
import { BlockedError } from "../base/errors.ts";
import type { Git } from "../base/git/git.ts";
import { byteLength, commitSubject } from "../base/text/text.ts";
import { endBuild } from "../bootstrap/build.ts";
import { briefFor } from "../brief/briefing.ts";
import { readNote } from "../brief/pure/note.ts";
import { pointSchema, type Tune } from "../config/tune-space.ts";
import { filesOf } from "../evaluation/executor.ts";
import { commitEdits, messageFor, underPolicy } from "../job/candidate.ts";
import { checkOut, type Job, type Result, runOnce, specOf, stampOf } from "../job/job.ts";
import type { Entry } from "../memory/pure/entries/draft.ts";
import { pointsIn } from "../memory/pure/recall/parameters.ts";
import { memoryPart, useOf } from "../memory/recall.ts";
import type { FileEdit } from "../policy/classify.ts";
import { allPassed, describeFailure, isFailure, validMetric } from "../records/measurement.ts";
import { describeReasons } from "../records/reasons.ts";
import type { RecordOf } from "../records/records.ts";
import { runSetFolder } from "../records/refs.ts";
import type { Reduction } from "../records/search.ts";
import { SetbackError } from "../records/setback.ts";
import type { WorkOf } from "../search/next.ts";
import { beliefAfresh, changeOf, fallsApart, repeated, standingReview } from "../search/settle.ts";
import { choosePoint } from "../search/tune/choose.ts";
import { readParameters, writeParameters } from "../search/tune/parameter-file.ts";
import { judgeRefusal } from "../search/verdict.ts";
import { nextWinners, type Winner } from "../state/parts/lanes.ts";
import type { Order, OrderOf } from "../state/parts/steering.ts";
import type { LaneState } from "../state/state.ts";
import { moveIncumbent } from "../stats/belief.ts";
import { answersTo, assess, catchUp, resultOf, runAndJudge } from "./round.ts";

// Work that makes a commit with no agent: from tuned values, or by applying or undoing earlier rounds' changes.

export async function derive(job: Job, work: WorkOf<"derive">): Promise<Result> {
  // Setup runs on the incumbent first. A failure there is the machine's, and must not be blamed on the change.
  if (work.purpose !== "drop") await checkOut(job, job.task.branch.head);
  switch (work.purpose) {
    case "round":
      return tune(job);
    case "revisit":
      return revisit(job, work.order);
    case "combine":
      return combine(job);
    case "revert":
      return revert(job, work.order);
    case "prune":
      return prune(job, work.without);
    case "drop":
      return drop(job, work.reduction);
    case "end-build":
      return endBuild(job);
  }
}

const chosenSchema = z.object({
  base: z.string(),
  parameters: pointSchema,
  /** The file with those values in it. */
  text: z.string(),
  note: z.string(),
});

/** A round whose values the optimiser chooses. The choice is stored, so that its run is still of use after a kill. */
async function tune(job: Job): Promise<Result> {
  const { task, checkout } = job;
  const { tune } = task.settings.agent;
  if (!tune) throw new Error("The tune driver needs agent.tune.");
  const { part, given } = await memoryPart(job, "");
  // No agent reads this brief. It shows people what the round knew, as every round's does.
  const brief = await briefFor(job, "propose", null, [part]);
  const { base, parameters, text, note } = await job.checkpoint.once("values", chosenSchema, () =>
    chooseValues(job, tune, given),
  );
  const snapshot = base === task.branch.head ? await checkout.project.snapshot(base) : await checkOut(job, base);
  await checkout.write(tune.file, text);
  const { idea } = readNote(note);
  const assessed = await assess(job, await commitEdits(checkout, task, snapshot, idea), { idea, parameters });
  const logs = { "brief.md": checkout.secrets.mask(brief.text), ...assessed.logs };
  const origin = { idea, note, parameters, hypothesis: null, driver: "tune", briefBytes: byteLength(logs["brief.md"]) };
  const memory = useOf(assessed.on, brief.items, { note, idea });
  return resultOf(job, { ...assessed, logs }, { ...origin, ...answersTo(brief.guidance, ""), memory });
}

async function chooseValues(
  job: Job,
  { file, parameters: space }: Tune,
  given: Entry[],
): Promise<z.infer<typeof chosenSchema>> {
  const { task, checkout, history } = job;
  const { project } = checkout;
  const valuesIn = (text: string) => readable(readParameters(file, text, space)).point;
  const text = String(await checkout.read(file));
  const current = valuesIn(text);
  const [atBase] = await project.git.read([`${(await project.snapshot(task.base.sha)).folded}:${file}`]);
  const original = task.progress.tally.kept === 0 ? current : valuesIn(String(atBase));
  const chosen = choosePoint(task, { space, current, original, history, remembered: pointsIn(given, space) });
  if (!chosen) throw new SetbackError({ kind: "finished", cause: { code: "exhausted" } });
  const changed = Object.entries(chosen.point).filter(([name, value]) => value !== current[name]);
  return {
    base: task.branch.head,
    parameters: chosen.point,
    text: readable(writeParameters(file, text, chosen.point)).text,
    note: `Set ${changed.map(([name, value]) => `${name}=${value}`).join(", ")}${chosen.id ? `\nUsed: ${chosen.id}` : ""}`,
  };
}

function readable<Value extends { ok: true }>(result: Value | { ok: false; problem: string }): Value {
  if (result.ok) return result;
  throw new BlockedError({ reason: result.problem, fix: "Correct the file on the experiment branch, then resume." });
}

async function earlierRound({ stored }: Job, number: number) {
  const record = await stored.recordIn(runSetFolder(number));
  const change = record?.type === "round" && changeOf(record);
  if (!change || !record.commit) throw new Error(`The ledger has no candidate for round ${number}.`);
  return { ...record, ...change, commit: record.commit };
}

const refused = (job: Job, order: Order, reason: string, log = ""): Result => ({
  record: { type: "order-failed", ...stampOf(job), order: order.id, reason },
  logs: { "evaluation.log": log },
});

/** A round whose change is an earlier candidate's, moved onto the incumbent. */
async function revisit(job: Job, order: OrderOf<"revisit">): Promise<Result> {
  const { task } = job;
  const { project } = job.checkout;
  const { head } = task.branch;
  const earlier = await earlierRound(job, order.round);
  const replayed = await project.replay(head, [earlier]);
  if (replayed.kind === "conflict") {
    const reason = `The change of round ${order.round} conflicts with the branch as it is now, so no round was spent. To have the agent redo it, say so in guidance.`;
    return refused(job, order, reason);
  }
  const { tree } = replayed;
  if (tree === (await project.treeOf(head)))
    return refused(job, order, `The branch holds the change of round ${order.round} already, so no round was spent.`);

  let first = earlier;
  while (first.again) first = await earlierRound(job, first.again);
  const idea = `Round ${order.round} again: ${first.idea}`;
  const commit = await project.keep(tree, head, messageFor(task, idea));
  const built = { parent: head, commit, tree, files: earlier.files, leftOut: [] };
  // The policy may have changed since, so it rules again.
  const candidate = await underPolicy(project, task, built, await editsBetween(project.git, head, commit), (action) => {
    const then = earlier.rulings.find((ruling) => ruling.action === action);
    if (then?.approved) return then.why;
    return order.approved && then?.decision === "needs-approval" ? `${order.by} approved it` : undefined;
  });
  if (candidate.kind === "refused" && !candidate.commit)
    return refused(job, order, `${describeReasons([candidate.refusal])} No round was spent.`);
  return resultOf(job, await assess(job, candidate, { idea, again: true }), {
    idea,
    hypothesis: earlier.hypothesis,
    driver: "revisit",
    order: order.id,
    again: order.round,
    // Tuned values describe a whole tree, so they hold only on the same incumbent.
    parameters: earlier.parent === head ? earlier.parameters : undefined,
  });
}

async function editsBetween(git: Git, from: string, to: string): Promise<FileEdit[]> {
  const fields = await git.list(["diff-tree", "-r", "-z", "--no-renames", from, to]);
  const paths = fields.filter((_, index) => index % 2 === 1);
  const ids = fields.flatMap((field, index) => (index % 2 === 0 ? field.split(" ").slice(2, 4) : []));
  const texts = (await git.read(ids)).map((bytes) => bytes?.toString() ?? null);
  return paths.map((path, index) => ({ path, before: texts[2 * index] ?? null, after: texts[2 * index + 1] ?? null }));
}

/** Puts the waiting winners onto the incumbent, in one commit, and measures that. */
async function combine(started: Job): Promise<Result> {
  // The winners are chosen once there is a device, since more may have come by then.
  await started.lane.reserve(started.executor);
  const job = await catchUp(started);
  const { task } = job;
  const parent = task.branch.head;
  const { members, conflicts, joined } = await join(job, nextWinners(task.lanes.winners));
  const rounds = members.map(({ round }) => round.number);
  const reviewed = standingReview(task, members);
  const built = joined && { ...joined, kind: "ready" as const, parent, files: [], leftOut: [], rulings: [] };
  const assessed = built && (await runAndJudge(job, built, rounds[0] ?? 0, reviewed !== undefined));
  const judgement = assessed?.judgement ?? judgeRefusal({ code: "already-held" });
  const run = assessed?.measurement ?? null;
  const measurement = reviewed && run && allPassed(run) ? { ...run, checks: [...run.checks, reviewed] } : run;
  const record: RecordOf<"combined"> = {
    type: "combined",
    ...stampOf(job),
    ...judgement,
    parent,
    commit: assessed?.candidate.commit ?? null,
    measurement,
    review: assessed?.review,
    rounds,
    conflicts,
    apart: fallsApart(task, members, judgement, measurement),
  };
  return { record, logs: assessed?.logs ?? {} };
}

async function join({ checkout: { project }, task }: Job, winners: Winner[]) {
  const { head } = task.branch;
  const members: Winner[] = [];
  const conflicts: number[] = [];
  const unchanged = await project.treeOf(head);
  let joined: { commit: string; tree: string } | null = null;
  for (const winner of winners) {
    const { parent: from, commit: to, parameters, number } = winner.round;
    const onto: string = joined?.commit ?? head;
    const moved = to ? await project.replay(onto, [{ from, to, whole: parameters !== undefined }]) : null;
    // One that only clashes with another winner waits, since that one may yet fail.
    if (moved?.kind !== "tree" && !joined) conflicts.push(number);
    if (moved?.kind !== "tree" || (moved.tree === unchanged && joined)) continue;
    members.push(winner);
    if (moved.tree === unchanged) break;
    joined = { tree: moved.tree, commit: await project.keep(moved.tree, head, messageOfAll(task, members)) };
  }
  return { members, conflicts, joined };
}

function messageOfAll(task: LaneState, members: Winner[]): string {
  const rounds = members.map(({ round }) => round).sort((a, b) => a.number - b.number);
  const numbers = rounds.map(({ number }) => number);
  if (rounds.length === 1) return messageFor(task, rounds[0]?.idea ?? "", numbers);
  const ideas = rounds.map(({ idea }) => `- ${commitSubject(idea)}\n`).join("");
  return messageFor(task, `Combine rounds ${numbers.join(", ")}`, numbers, `${ideas}\n`);
}

/** The branch moves only to a commit that was measured. With a metric it must pass every check, or nothing could be compared with it. */
async function revert(job: Job, order: OrderOf<"revert">): Promise<Result> {
  const { task } = job;
  const { project } = job.checkout;
  const { head } = task.branch;
  const { round } = order;
  if (task.search.prunedRounds.includes(round))
    return refused(job, order, `Pruning has undone round ${round} already.`);
  const { from, to } = await earlierRound(job, round);
  const replayed = await project.replay(head, [{ from: to, to: from }]);
  if (replayed.kind === "conflict") {
    const reason = `Round ${round} cannot be undone on its own, since later commits changed the same lines. Revert those first, newest first, or push your own commit to the branch.`;
    return refused(job, order, reason);
  }
  const undone = await project.keep(replayed.tree, head, `Revert round ${round}\n\nLoopwright-Task: ${task.id}\n`);
  const run = await runOnce(job, `run without ${round}`, specOf(task, undone, `revert-${round}`));
  const { commit, measurement } = run;
  const { metric } = task.settings.evaluation;
  const failure = measurement.checks.find((check) => isFailure(check) && (metric || check.kind === "setup"));
  if (failure) {
    const reason = `Round ${round} stays: without it, the ${describeFailure(failure)}. A later round may depend on it.`;
    return refused(job, order, reason, run.log);
  }
  const belief = beliefAfresh(task, validMetric(measurement));
  const record = { type: "reverted", ...stampOf(job), order: order.id, round, commit, measurement, belief } as const;
  return { record, logs: filesOf(run) };
}

/** Measures the incumbent without the keeps of some rounds. A keep that cannot be undone is named instead. */
async function prune(job: Job, without: string[]): Promise<Result> {
  const { task } = job;
  const { project } = job.checkout;
  const { head } = task.branch;
  const newestFirst = without.toReversed();
  const keeps = await Promise.all(newestFirst.map((round) => earlierRound(job, Number(round))));
  const replayed = await project.replay(
    head,
    keeps.map(({ commit, parent }) => ({ from: commit, to: parent })),
  );
  if (replayed.kind === "conflict") {
    const conflicts = newestFirst.slice(replayed.index, replayed.index + 1);
    return { record: { type: "prune-run", ...stampOf(job), conflicts, reduction: null }, logs: {} };
  }
  const message = `Prune the changes of round ${without.join(", ")}\n\nThe result measured as well without them.\n\nLoopwright-Task: ${task.id}\n`;
  const pruned = without.length > 0 ? await project.keep(replayed.tree, head, message) : head;
  const keeping = { task: task.id, label: "prune", ledger: false };
  const run = await runOnce(job, `run without ${without}`, { ...specOf(task, pruned), keeping });
  const reduction = { without, commit: run.commit, measurement: { ...run.measurement, failureLog: "" } };
  return { record: { type: "prune-run", ...stampOf(job), conflicts: [], reduction }, logs: filesOf(run) };
}

/** Adopts a commit that pruning has measured, perhaps on another machine, so it is fetched for the push. */
async function drop(job: Job, reduction: Reduction): Promise<Result> {
  const { task, checkout } = job;
  for (const commit of [task.branch.head, reduction.commit]) await checkout.project.snapshot(commit);
  const belief = repeated(task, reduction.measurement, moveIncumbent(task.search.belief));
  return { record: { type: "pruned", ...stampOf(job), reduction, belief }, logs: {} };
}
