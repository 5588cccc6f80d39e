import { z } from "zod";
import { BlockedError } from "../base/errors.ts";
import { byteLength } from "../base/text/text.ts";
import { endBuild } from "../bootstrap/build.ts";
import { briefFor } from "../brief/briefing.ts";
import { readNote } from "../brief/pure/note.ts";
import { pointSchema, type Tune } from "../config/tune-space.ts";
import { commitEdits, editsBetween, type Idea, messageFor, underPolicy } from "../job/candidate.ts";
import { ownHardware } from "../job/hardware.ts";
import { checkOut, type Job, type Result, stampOf } from "../job/job.ts";
import type { Entry } from "../memory/pure/entries/draft.ts";
import { pointsIn } from "../memory/pure/recall/parameters.ts";
import { memoryPart, useOf } from "../memory/recall.ts";
import { allPassed } from "../records/measurement.ts";
import { describeReasons } from "../records/reasons.ts";
import type { RecordOf } from "../records/records.ts";
import { SetbackError } from "../records/setback.ts";
import { originOf } from "../search/claim.ts";
import type { Work, WorkOf } from "../search/next.ts";
import { fallsApart, standingReview } from "../search/settle.ts";
import { choosePoint } from "../search/tune/choose.ts";
import { readParameters, writeParameters } from "../search/tune/parameter-file.ts";
import { judgeRefusal } from "../search/verdict.ts";
import { nextWinners, type Winner } from "../state/parts/lanes.ts";
import { roundOf } from "../state/state.ts";
import { ablate } from "./ablate.ts";
import { answersTo, assess, catchUp, resultOf, runAndJudge } from "./assess.ts";
import { earlierRound, refused } from "./earlier.ts";
import { drop, prune, revert } from "./undo.ts";

// Work that makes a commit with no agent: from tuned values, or by applying earlier rounds' changes. `undo.ts` takes them out.

export async function derive(job: Job, work: WorkOf<"derive">): Promise<Result> {
  // Setup runs on the incumbent first. A failure there is the machine's, and must not be blamed on the change.
  if (work.purpose !== "drop") await checkOut(job, job.task.branch.head);
  switch (work.purpose) {
    case "round":
      return tune(job);
    case "revisit":
      return revisit(job, work);
    case "combine":
      return combine(job);
    case "revert":
      return revert(job, work.order);
    case "prune":
      return prune(job, work);
    case "drop":
      return drop(job, work);
    case "ablate":
      return ablate(job);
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
  const [atOrigin] = await project.git.read([`${(await project.snapshot(originOf(task))).folded}:${file}`]);
  const original = valuesIn(String(atOrigin));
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

/** A round whose change is an earlier candidate's, moved onto the incumbent. */
async function revisit(job: Job, { round, order }: Extract<Work, { purpose: "revisit" }>): Promise<Result> {
  const givenUp = (reason: string, idea?: string): Result =>
    order
      ? refused(job, order, reason)
      : { record: { type: "retry-failed", ...stampOf(job), round, reason, idea }, logs: {} };
  const { task } = job;
  const { project } = job.checkout;
  const { head } = task.branch;
  const earlier = await earlierRound(job, round);
  const replayed = await project.replay(head, [earlier]);
  if (replayed.kind === "conflict") {
    const reason = `The change of round ${round} conflicts with the branch as it is now, so no round was spent.`;
    if (earlier.parameters) return givenUp(reason);
    return order
      ? givenUp(`${reason} To have the agent redo it, say so in guidance.`)
      : givenUp(`${reason} The agent will be asked to redo it.`, earlier.idea);
  }
  const { tree } = replayed;
  if (tree === (await project.treeOf(head)))
    return givenUp(`The branch holds the change of round ${round} already, so no round was spent.`);

  let first = earlier;
  while (first.again) first = await earlierRound(job, first.again);
  const idea = `Round ${round} again: ${first.idea}`;
  const commit = await project.keep(tree, head, messageFor(task, [{ round: roundOf(task), idea }]));
  const built = { parent: head, commit, tree, files: earlier.files, leftOut: [] };
  // The policy may have changed since, so it rules again.
  const candidate = await underPolicy(project, task, built, await editsBetween(project.git, head, commit), (action) => {
    const then = earlier.rulings.find((ruling) => ruling.action === action);
    if (then?.approved) return then.why;
    return order?.approved && then?.decision === "needs-approval" ? `${order.by} approved it` : undefined;
  });
  if (candidate.kind === "refused" && !candidate.commit)
    return givenUp(`${describeReasons([candidate.refusal])} No round was spent.`);
  return resultOf(job, await assess(job, candidate, { idea, hypothesis: earlier.hypothesis, again: true }), {
    idea,
    hypothesis: earlier.hypothesis,
    driver: "revisit",
    order: order?.id,
    again: round,
    // Tuned values describe a whole tree, so they hold only on the same incumbent.
    parameters: earlier.parent === head ? earlier.parameters : undefined,
  });
}

/** Puts the waiting winners onto the incumbent, in one commit, and measures that. */
async function combine(started: Job): Promise<Result> {
  // The winners are chosen once there is a device, since more may have come by then.
  await started.lane.reserve(started.executor, await ownHardware(started));
  const job = await catchUp(started);
  const { task } = job;
  const parent = task.branch.head;
  const { members, conflicts, joined } = await join(job, nextWinners(task.lanes.winners));
  const rounds = members.map(({ round }) => round.number);
  const reviewed = standingReview(task, members);
  const built = joined && { ...joined, kind: "ready" as const, parent, files: [], leftOut: [], rulings: [] };
  const assessed = built && (await runAndJudge(job, built, ideasOf(members), { isReviewed: reviewed !== undefined }));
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
    trace: assessed?.trace,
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
    const { parent: from, commit: to, parameters, sweep, number } = winner.round;
    const onto: string = joined?.commit ?? head;
    const moved = to
      ? await project.replay(onto, [{ from, to, whole: parameters !== undefined, byLine: sweep && "apart" }])
      : null;
    // One that only clashes with another winner waits, since that one may yet fail.
    if (moved?.kind !== "tree" && !joined) conflicts.push(number);
    if (moved?.kind !== "tree" || (moved.tree === unchanged && joined)) continue;
    members.push(winner);
    if (moved.tree === unchanged) break;
    joined = { tree: moved.tree, commit: await project.keep(moved.tree, head, messageFor(task, ideasOf(members))) };
  }
  return { members, conflicts, joined };
}

const ideasOf = (members: Winner[]): Idea[] =>
  members.map(({ round: { number, idea, hypothesis } }) => ({ round: number, idea, hypothesis }));
