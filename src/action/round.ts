import { buildBrief } from "../core/brief.ts";
import { readNote } from "../core/note.ts";
import type { Measurement } from "../core/records.ts";
import type { TaskState } from "../core/state.ts";
import { byteLength, tail } from "../core/text/cut.ts";
import { type Judgement, judge, seedOf } from "../core/verdict.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Agents } from "./agent/choose.ts";
import { Journal } from "./agent/journal.ts";
import { propose } from "./agent/propose.ts";
import { buildCandidate, type Candidate } from "./candidate.ts";
import { evaluate } from "./evaluation/evaluate.ts";
import type { Meter } from "./meter.ts";
import type { Outcome } from "./result.ts";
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
  const idea = stated || `Round ${task.rounds + 1}`;
  const candidate = await buildCandidate(bench, task, prepared.snapshot, idea);
  const { verdict, reason, measurement, log } = await tryCandidate(
    bench,
    task,
    task.incumbent,
    candidate,
    proposal.objection,
  );

  const record = {
    type: "round",
    ...{ at: new Date().toISOString(), lease: meter.lease, spend: meter.spend, testbed: bench.testbed },
    ...{ number: task.rounds + 1, verdict, reason, measurement },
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
  return { kind: "result", result: { record, logs: { ...proposal.logs, "evaluation.log": log } } };
}

async function tryCandidate(
  bench: Workbench,
  task: TaskState,
  incumbent: Measurement,
  candidate: Candidate,
  objection: string | null,
): Promise<Judgement & { measurement: Measurement | null; log: string }> {
  if (candidate.commit === null) return { ...candidate, measurement: null, log: "" };
  if (objection !== null) return { verdict: "discarded", reason: objection, measurement: null, log: "" };
  const { measurement, log } = await evaluate(bench, candidate.commit, seedOf(task.id), task.footprint);
  return { ...judge(task.settings.evaluation, incumbent, measurement), measurement, log };
}
