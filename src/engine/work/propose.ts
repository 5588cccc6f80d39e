import type { Agent, Agents } from "../agents/choose.ts";
import { NOTE_BYTES, TRANSCRIPT_BYTES, writeNotes } from "../agents/edit.ts";
import { resumesAfter, setbackOf } from "../agents/failures.ts";
import { type Assignment, type JobResult, type Round, runJob } from "../agents/job.ts";
import { durationMs } from "../base/duration.ts";
import { BlockedError } from "../base/errors.ts";
import { readSkill } from "../base/system/skills.ts";
import { head, tail } from "../base/text/cut.ts";
import { visible } from "../base/text/inert.ts";
import type { Brief } from "../brief/pure/brief.ts";
import { applyEdits, editsIn } from "../checkout/edits.ts";
import { markSaved, markUnsaved } from "../checkout/slots.ts";
import type { Todo } from "../records/records.ts";
import { addUsage, NO_USAGE } from "../records/spend.ts";
import { Journal, type Proposal } from "./journal.ts";
import type { Setback } from "./result.ts";
import { openRoundTools } from "./tools/round-tools.ts";
import { verify } from "./verify.ts";

const MAX_VERIFICATIONS = 3;

/**
 * Gets the agent's finished work into the workspace. What an interrupted attempt left in the journal is used:
 * finished work as it is, and unfinished work by going on with the same thread.
 */
export async function propose(
  round: Round,
  { proposer, reviewer }: Agents,
  journal: Journal,
  brief: Brief,
  todo: Todo | null,
): Promise<{ kind: "proposed"; proposal: Proposal } | Setback> {
  const { bench, task } = round;
  const { observer } = bench.around;
  const text = bench.secrets.mask(brief.text);
  const layOut = () => {
    applyEdits(bench.workspace.dirs.checkout, journal.edits);
    writeNotes(bench, brief);
  };
  // Without the conversation behind them, half-made edits would only confuse.
  if (!journal.entry.thread && !journal.entry.proposal && journal.entry.unverified === null) journal.edits = [];
  layOut();
  if (journal.entry.proposal) {
    observer.notice("Using the work that the agent finished before the round was interrupted.");
    return { kind: "proposed", proposal: journal.entry.proposal };
  }

  const deadlineMs = round.meter.nowMs() + durationMs(proposer.settings.timeout);
  const transcripts: string[] = [];
  const transcript = () => tail(transcripts.join("\n"), TRANSCRIPT_BYTES);
  const fail = (agent: Agent, result: Extract<JobResult, { kind: "failed" }>): Setback => {
    if (resumesAfter(result.failure)) journal.update({ state: result.failure });
    else Journal.discard(bench.slot.cacheDir, task);
    return { ...setbackOf(agent, result), transcript: transcript() };
  };
  const finish = (note: string, objection: string | null, parameters?: Proposal["parameters"]) => {
    const { trials } = journal.entry;
    const logs = {
      "brief.md": text,
      "agent.log": transcript(),
      "trials.log": trials.map(({ command, ending, log }) => `[trial] ${command}\n${log}\n[${ending}]`).join("\n\n"),
    };
    const given = { guidance: brief.guidance, todo, recalled: brief.items };
    const proposal = {
      note,
      parameters,
      objection,
      ...given,
      trials: trials.map(({ log: _, ...trial }) => trial),
      logs,
    };
    journal.update({ proposal, state: objection === null ? "finished" : "not verified" });
    return { kind: "proposed", proposal } as const;
  };

  let prompt = journal.entry.thread ? `${await readSkill("resume")}\n\n${text}` : text;
  let rework = false;
  for (;;) {
    if (journal.entry.unverified === null) {
      observer.phase(journal.entry.thread && transcripts.length === 0 ? "agent, resumed" : "agent");
      const result = await work(round, proposer, journal, { prompt, rework, deadlineMs });
      transcripts.push(result.transcript);
      observer.output("agent", result.transcript);
      if (result.kind === "failed") return fail(proposer, result);
      if (result.kind === "exhausted") return { kind: "finished", reason: result.reason };
      checkMetered(round, proposer);
      const note = head(visible(result.note).trim(), NOTE_BYTES);
      const passed = proposer.settings.mode !== "goal-pro" || result.verified === true;
      if (passed || !reviewer || !proposer.needsVerifier)
        return finish(note, passed ? null : "The host's verifier did not pass the work.", result.parameters);
      journal.update({ unverified: note, state: "verifying" });
    }

    const note = journal.entry.unverified ?? "";
    if (!reviewer) throw new Error("Work waits for a verifier, and there is none.");
    observer.phase("verifying");
    const wishes = [round.intent, brief.notes["guidance.md"], todo?.text].filter(Boolean).join("\n\n");
    const verdict = await verify(round, reviewer, wishes, note);
    transcripts.push(`[verifier]\n${verdict.transcript}`);
    if (verdict.kind === "failed") return fail(reviewer, verdict);
    // Only the sandbox can keep a reviewer from writing.
    if (bench.sandbox.kind === "none") await bench.prepare(round.incumbent.commit).then(layOut);
    if (verdict.pass) return finish(note, null);

    const verifications = journal.entry.verifications + 1;
    if (verifications >= MAX_VERIFICATIONS || round.meter.nowMs() >= deadlineMs) {
      return finish(note, head(`The verifier did not pass the work: ${verdict.findings.join(" ")}`, 1000));
    }
    journal.update({ unverified: null, verifications });
    rework = true;
    const findings = verdict.findings.map((finding) => `- ${finding}`).join("\n");
    // With the brief again, in case the thread has been lost.
    prompt = `${await readSkill("rework")}\n\n${findings}\n\n${text}`;
  }
}

/** One job of the proposing agent, with its thread and its edits kept in the journal whatever happens. */
async function work(
  round: Round,
  agent: Agent,
  journal: Journal,
  { prompt, rework, deadlineMs }: Required<Pick<Assignment, "prompt" | "rework" | "deadlineMs">>,
): Promise<JobResult> {
  const { bench, incumbent } = round;
  const { thread } = journal.entry;
  const tools = agent.driver.inProcess ? undefined : await openRoundTools(round, journal);
  markUnsaved(bench.slot, bench.project, incumbent.commit, journal.editsFile);
  try {
    return await runJob(round, {
      role: "propose",
      agent,
      prompt,
      rework,
      objective: await readSkill("goal"),
      thread,
      home: journal.home,
      deadlineMs,
      tools,
      onProgress: ({ thread: id, usage, state }) => {
        const before = id === thread?.id ? thread.usage : NO_USAGE;
        journal.update({ thread: id === null ? null : { id, usage: addUsage(before, usage) }, state });
      },
    });
  } finally {
    await tools?.close();
    journal.edits = await editsIn(bench.workspace, (await bench.differences()).changes);
    markSaved(bench.slot);
  }
}

/** A program that should report its usage and does not would spend without any limit. */
function checkMetered({ allowance: { usd, tokens }, meter }: Round, { name }: Agent): void {
  if ((usd === null && tokens === null) || !meter.spend.tokensUnknown) return;
  throw new BlockedError({
    reason: `The ${name} agent reported no usage, so the budget cannot be enforced.`,
    fix: "Use a version of the program that does, or a budget in rounds and hours.",
  });
}
