import { buildBrief } from "../core/brief.ts";
import { needsReview } from "../core/config/plan.ts";
import { allPassed, type Measurement, type Review } from "../core/measurement.ts";
import { readNote } from "../core/note.ts";
import { describeFinding } from "../core/report/evaluation.ts";
import { nextSeed } from "../core/search/values.ts";
import { byteLength, head, tail } from "../core/text/cut.ts";
import { oneLine } from "../core/text/inert.ts";
import { describeFailure, type Judgement, judge } from "../core/verdict.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Agents } from "./agent/choose.ts";
import { setbackOf } from "./agent/failures.ts";
import type { Round } from "./agent/job.ts";
import { Journal } from "./agent/journal.ts";
import { propose } from "./agent/propose.ts";
import { buildCandidate, type Candidate } from "./candidate.ts";
import { evaluate } from "./evaluation/evaluate.ts";
import { review } from "./evaluation/review.ts";
import type { Meter } from "./meter.ts";
import type { Outcome, Setback } from "./result.ts";
import { readSkill } from "./skills.ts";
import { describeEnding } from "./step.ts";
import { SETUP_TIMEOUT, type Workbench } from "./workbench.ts";

/** Brief, agent, scope check, commit, evaluation of a clean checkout, verdict. */
export async function runRound(bench: Workbench, agents: Agents, ledger: Ledger, meter: Meter): Promise<Outcome> {
  const { state: task, commit: stored } = ledger;
  if (!task.incumbent) throw new Error("A round needs a baseline.");

  const prepared = await bench.prepare(task.head);
  if (prepared.kind === "setup-failed") {
    const { ending, log } = prepared.result;
    const reason = `Setup ${describeEnding(ending, SETUP_TIMEOUT)}.`;
    return {
      kind: "fault",
      fault: { kind: "failed", reason, fix: "Correct what its output shows, on this machine.", log: tail(log, 3000) },
    };
  }

  const intent = await stored.intent();
  const history = await stored.history(task.rounds);
  const todo = task.todos.find(({ id }) => id === task.lease?.claim?.todo) ?? null;
  const brief = buildBrief({ method: await readSkill("propose"), intent, task, history, todo });

  const journal = Journal.open(ledger.remote.cacheDir, task, intent, agents.proposer);
  const round = { bench, meter, task, stored, history, intent, incumbent: prepared.snapshot };
  const proposed = await propose(round, agents, journal, brief, todo);
  if (proposed.kind !== "proposed") return proposed;
  const { proposal } = proposed;

  const { idea: stated, ...note } = readNote(proposal.note);
  const idea = stated || oneLine(proposal.todo?.text ?? "", 200) || `Round ${task.rounds + 1}`;
  const built = await buildCandidate(bench, task, prepared.snapshot, idea);
  // The same files make a new commit each time, and only the one that was measured may be kept.
  const candidate = journal.entry.evaluated ? { ...built, commit: journal.entry.evaluated.commit } : built;
  const tried = await tryCandidate(round, agents, journal, task.incumbent, candidate, proposal.objection);
  if ("kind" in tried) return tried;
  const { logs, ...judgement } = tried;

  const record = {
    type: "round",
    ...meter.stamp(),
    ...{ number: task.rounds + 1, ...judgement },
    ...{
      driver: agents.proposer.name,
      idea,
      ...note,
      note: proposal.note,
      parameters: proposal.parameters,
      trials: proposal.trials,
    },
    ...{ parent: task.head, commit: candidate.commit, files: candidate.files, leftOut: candidate.leftOut },
    ...{ guidance: proposal.guidance, todo: proposal.todo, briefBytes: byteLength(proposal.logs["brief.md"] ?? "") },
  } as const;
  return { kind: "result", result: { record, logs: { ...proposal.logs, ...logs } } };
}

type Tried = Judgement & { measurement: Measurement | null; review?: Review; logs: Record<string, string> };

/** L0 and L1, the verdict, and L2 for what would be kept. */
async function tryCandidate(
  round: Round,
  { reviewer }: Agents,
  journal: Journal,
  incumbent: Measurement,
  candidate: Candidate,
  objection: string | null,
): Promise<Tried | Setback> {
  const { bench, task } = round;
  const { commit } = candidate;
  if (commit === null) return { verdict: candidate.verdict, reason: candidate.reason, measurement: null, logs: {} };
  if (objection !== null) return { verdict: "discarded", reason: objection, measurement: null, logs: {} };

  const earlier = journal.entry.evaluated;
  if (earlier) await bench.prepare(commit);
  const conditions = { seed: nextSeed(task), footprint: task.footprint, baseline: task.baseline };
  const { measurement, log } = earlier ?? (await evaluate(bench, commit, conditions));
  const lessCode = (await bench.project.linesAdded(task.head, commit)) < 0;
  const judged = { ...judge(task, incumbent, measurement, lessCode), measurement, logs: { "evaluation.log": log } };
  if (judged.verdict !== "kept" || !allPassed(measurement) || !reviewer || !needsReview(task.settings.evaluation))
    return judged;

  journal.update({ evaluated: { commit, measurement, log }, state: "waiting for the review" });
  bench.around.observer.phase("reviewing");
  const reviewed = await review(round, reviewer, commit, log);
  if (reviewed.kind === "failed") {
    const setback = setbackOf({ ...reviewer, name: `${reviewer.name} review` }, reviewed);
    const isFault = setback.kind === "fault" && setback.fault.kind === "failed";
    // A change that breaks the reviewer every time must not hold the task for ever. It stays at its ref.
    if (!isFault || (reviewed.failure !== "budget" && !task.faults?.failed)) return { ...setback, transcript: "" };
    return {
      verdict: "discarded",
      reason: `${judged.reason} But it could not be reviewed. ${setback.fault.reason}`,
      measurement,
      logs: judged.logs,
    };
  }
  const { pass, findings } = reviewed.review;
  const failureLog = pass ? "" : head(`[review]\n${findings.map(describeFinding).join("\n")}`, 4000);
  const withReview = {
    measurement: { ...measurement, checks: [...measurement.checks, reviewed.check], failureLog },
    review: reviewed.review,
    logs: { ...judged.logs, "review.log": reviewed.transcript },
  };
  // A score that was not come by honestly says nothing about the incumbent, so the belief stays as it was.
  return pass
    ? { ...judged, ...withReview }
    : { verdict: "discarded", reason: `The ${describeFailure(reviewed.check)}.`, ...withReview };
}
