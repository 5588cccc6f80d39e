import { z } from "zod";
import { standingOf } from "../core/bootstrap/build.ts";
import { needsReview } from "../core/config/plan.ts";
import { allPassed, type Measurement, measurementSchema, type Review, sameTestbed } from "../core/measurement.ts";
import { describeFinding } from "../core/report/evaluation.ts";
import { nextSeed } from "../core/search/values.ts";
import { head } from "../core/text/cut.ts";
import { describeFailure, type Judgement, judge, judgeRepeat } from "../core/verdict.ts";
import type { Agent } from "./agent/choose.ts";
import { setbackOf } from "./agent/failures.ts";
import type { Round } from "./agent/job.ts";
import type { Candidate } from "./candidate.ts";
import { evaluate } from "./evaluation/evaluate.ts";
import { review } from "./evaluation/review.ts";
import type { Setback } from "./result.ts";

const evaluatedSchema = z.object({ commit: z.string(), measurement: measurementSchema, log: z.string() });

export interface Tried {
  kind: "tried";
  candidate: Candidate;
  judgement: Judgement;
  measurement: Measurement | null;
  review?: Review;
  logs: Record<string, string>;
}

export const untried = (candidate: Candidate, judgement: Judgement): Tried => ({
  kind: "tried",
  candidate,
  judgement,
  measurement: null,
  logs: {},
});

/** L0 and L1, the verdict, and L2 for what would be kept. With `again`, a person has asked for it, tried before or not. */
export async function tryCandidate(
  round: Round,
  reviewer: Agent | null,
  built: Candidate,
  again = false,
): Promise<Tried | Setback> {
  const { bench, task, history, receipts } = round;
  if (built.kind !== "ready") return untried(built, built.judgement);
  const repeat = again ? null : judgeRepeat(task, history, built.tree);
  if (repeat) return untried(built, repeat);
  const standing = standingOf(task);
  if (!standing) throw new Error("A round needs a baseline.");

  const step = `evaluation ${built.tree}`;
  const receipt = receipts.find(step, evaluatedSchema);
  const earlier =
    receipt && sameTestbed(receipt.measurement.testbed, await bench.testbedFor(receipt.commit)) ? receipt : null;
  if (earlier) bench.around.observer.notice("Using the evaluation that finished before the round was interrupted.");
  // The same files make a new commit each time, and only the one that was measured may be kept.
  const commit = earlier?.commit ?? built.commit;
  const keeping = { task: task.id, label: `round-${task.rounds + 1}`, ledger: true };
  const conditions = { seed: nextSeed(task), footprint: task.footprint, baseline: task.baseline, keeping };
  const { measurement, log } = earlier ?? (await evaluate(bench, commit, conditions));
  receipts.put(step, { commit, measurement, log });

  const lessCode = (await bench.project.linesAdded(task.head, commit)) < 0;
  const judgement = judge(task, standing, measurement, lessCode);
  const tried: Tried = {
    kind: "tried",
    candidate: { ...built, commit },
    judgement,
    measurement,
    logs: { "evaluation.log": log },
  };
  if (judgement.verdict !== "kept" || !allPassed(measurement) || !reviewer || !needsReview(task.settings.evaluation))
    return tried;
  if (earlier) await bench.prepare(commit);
  return withReview(round, reviewer, tried, { commit, measurement, log });
}

async function withReview(
  round: Round,
  reviewer: Agent,
  tried: Tried,
  { commit, measurement, log }: z.infer<typeof evaluatedSchema>,
): Promise<Tried | Setback> {
  round.bench.around.observer.phase("reviewing");
  const reviewed = await review(round, reviewer, commit, log);
  if (reviewed.kind === "failed") {
    const setback = setbackOf({ ...reviewer, name: `${reviewer.name} review` }, reviewed);
    const isFault = setback.kind === "fault" && setback.fault.kind === "failed";
    // A change that breaks the reviewer every time must not hold the task for ever. It stays at its ref.
    if (!isFault || (reviewed.failure !== "budget" && !round.task.faults?.failed))
      return { ...setback, transcript: "" };
    const reason = `${tried.judgement.reason} But it could not be reviewed. ${setback.fault.reason}`;
    return { ...tried, judgement: { verdict: "discarded", reason } };
  }
  const { pass, findings } = reviewed.review;
  const failureLog = pass ? "" : head(`[review]\n${findings.map(describeFinding).join("\n")}`, 4000);
  return {
    ...tried,
    // A score that was not come by honestly says nothing about the incumbent, so the belief stays as it was.
    judgement: pass ? tried.judgement : { verdict: "discarded", reason: `The ${describeFailure(reviewed.check)}.` },
    measurement: { ...measurement, checks: [...measurement.checks, reviewed.check], failureLog },
    review: reviewed.review,
    logs: { ...tried.logs, "review.log": reviewed.transcript },
  };
}
