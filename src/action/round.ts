import { basename } from "node:path";
import { buildBrief, NOTES_FOLDER } from "../core/brief.ts";
import type { Measurement } from "../core/records.ts";
import type { TaskState } from "../core/state.ts";
import { byteLength, head, tail } from "../core/text/cut.ts";
import { oneLine, visible } from "../core/text/inert.ts";
import { type Judgement, judge, seedOf } from "../core/verdict.ts";
import { INTENT_FILE } from "../ledger/layout.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { buildCandidate, type Candidate } from "./candidate.ts";
import type { AgentResult } from "./drivers/driver.ts";
import { driverFor } from "./drivers/registry.ts";
import { evaluate } from "./evaluation/evaluate.ts";
import type { Meter, Outcome } from "./result.ts";
import { readSkill } from "./skills.ts";
import { describeEnding } from "./step.ts";
import { SETUP_TIMEOUT, type Workbench } from "./workbench.ts";

const NOTE_BYTES = 4000;

/** Brief, agent, scope check, commit, evaluation of a clean checkout, verdict. */
export async function runRound(bench: Workbench, ledger: Ledger, meter: Meter): Promise<Outcome> {
  const { state: task, commit: stored } = ledger;
  const { observer } = bench.around;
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

  const [method, intent, history] = await Promise.all([
    readSkill("propose"),
    stored.file(INTENT_FILE),
    stored.history(task.rounds),
  ]);
  const brief = buildBrief({ method, intent: intent ?? task.title, task, history });
  const briefText = bench.secrets.mask(brief.text);
  const notes = Object.entries(brief.notes).map(([name, text]) => [`${basename(NOTES_FOLDER)}/${name}`, text]);
  bench.workspace.writeScratchGit(Object.fromEntries(notes));

  observer.phase("agent");
  // If the agent is interrupted, it has cost something and we cannot say what.
  meter.usd = null;
  const agent = await driverFor(task.settings).propose({ bench, brief: briefText, task, history });
  meter.usd = agent.usd;
  observer.output("agent", agent.transcript);
  if (agent.kind !== "finished") return withoutProposal(agent);

  const note = head(visible(agent.note).trim(), NOTE_BYTES);
  const idea = ideaOf(note) || `Round ${task.rounds + 1}`;
  const candidate = await buildCandidate(bench, task, prepared.snapshot, idea);
  const { verdict, reason, measurement, log } = await tryCandidate(bench, task, task.incumbent, candidate);

  const record = {
    type: "round",
    ...{ at: new Date().toISOString(), lease: meter.lease, spend: meter.spend, testbed: bench.testbed },
    ...{ number: task.rounds + 1, verdict, reason, idea, note, parameters: agent.parameters },
    ...{ parent: task.head, commit: candidate.commit, files: candidate.files, leftOut: candidate.leftOut },
    measurement,
    guidance: brief.guidance.map(({ id }) => id),
    briefBytes: byteLength(briefText),
  } as const;
  return {
    kind: "result",
    result: { record, logs: { "brief.md": briefText, "agent.log": agent.transcript, "evaluation.log": log } },
  };
}

async function tryCandidate(
  bench: Workbench,
  task: TaskState,
  incumbent: Measurement,
  candidate: Candidate,
): Promise<Judgement & { measurement: Measurement | null; log: string }> {
  if (candidate.commit === null) return { ...candidate, measurement: null, log: "" };
  const { measurement, log } = await evaluate(bench, candidate.commit, seedOf(task.id), task.outputs);
  return { ...judge(task.settings.evaluation, incumbent, measurement), measurement, log };
}

/** The note's first line, without the dress that agents like to give it. */
function ideaOf(note: string): string {
  const lines = note.split("\n").map((line) =>
    line
      .replace(/^[#>*\s-]+|\*\*/g, "")
      .replace(/^`([^`]+)`$/, "$1")
      .trim(),
  );
  const labelled = lines.map((line) => /^(?:idea|hypothesis)\s*:\s*(.+)/i.exec(line)?.[1]).find(Boolean);
  return oneLine(labelled ?? lines.find(Boolean) ?? "", 200);
}

function withoutProposal(agent: Exclude<AgentResult, { kind: "finished" }>): Outcome {
  if (agent.kind === "exhausted") return { kind: "finished", reason: agent.reason };
  const { failure, reason, fix, log } = agent;
  if (failure === "authentication" || failure === "missing-program")
    return { kind: "blocked", obstacle: { reason, fix, log } };
  return {
    kind: "fault",
    fault: { kind: failure === "usage-limit" || failure === "outage" ? "waiting" : "failed", reason, fix, log },
  };
}
