import { z } from "zod";
import { type Agent, type Agents, chooseReviewer } from "../agents/choose.ts";
import { setbackOf } from "../agents/failures.ts";
import type { Round } from "../agents/job.ts";
import { durationMs } from "../base/duration.ts";
import { BlockedError } from "../base/errors.ts";
import { patchCommand } from "../base/git/git.ts";
import { head } from "../base/text/cut.ts";
import { judging as describeJudging } from "../brief/pure/brief.ts";
import { readNote } from "../brief/pure/note.ts";
import { applyEdits } from "../checkout/edits.ts";
import { Project } from "../checkout/project.ts";
import { editableBy, hiddenPaths } from "../config/globs.ts";
import { evaluate } from "../evaluation/local/evaluate.ts";
import { Workbench } from "../evaluation/workbench.ts";
import type { Judging, Proof } from "../records/bootstrap.ts";
import { allPassed, type Footprint, footprintSchema, measurementSchema, reviewSchema } from "../records/measurement.ts";
import { seedFor } from "../state/values.ts";
import { survey } from "../work/baseline.ts";
import type { Setback } from "../work/result.ts";
import { review } from "../work/review.ts";
import { candidateOf, haveWritten } from "./folder.ts";
import { draftingPrompt } from "./intent.ts";
import { judgeProof, type Tested } from "./pure/proof.ts";

const DIFF_BYTES = 40_000;
const evaluatedSchema = z.object({
  measurement: measurementSchema,
  log: z.string(),
  outputs: footprintSchema.shape.outputs,
});

export interface Proved {
  kind: "proved";
  proof: Proof[];
  problem: string | null;
  mode: Judging["mode"];
  logs: Record<string, string>;
}

/** Runs mock solutions under a drafted evaluator, exactly as rounds would be. An agent writes them, and the harness judges. */
export async function prove(
  outer: Round,
  { proposer }: Agents,
  commit: string,
  judging: Omit<Judging, "mode">,
): Promise<Proved | Setback> {
  const { around, project } = outer.bench;
  // Nobody has approved the draft's own timeout, so its four runs share what the budget has left.
  const leftMs = (outer.allowance.seconds - outer.meter.spend.seconds) * 1000;
  const mostSeconds = Math.max(1, Math.floor(leftMs / 4000));
  const timeout =
    durationMs(judging.evaluation.timeout) > mostSeconds * 1000 ? `${mostSeconds}s` : judging.evaluation.timeout;
  const settings = { ...outer.task.settings, ...judging, evaluation: { ...judging.evaluation, timeout } };
  const task = { ...outer.task, settings, head: commit, base: { ...outer.task.base, sha: commit } };
  const reviewer = chooseReviewer(around.host, task, around.observer);
  if (!reviewer) throw new Error("A drafted evaluator has a rubric, and so a reviewer.");
  let bench: Workbench;
  try {
    bench = await Workbench.open(
      around,
      new Project(project.remote, project.checkout, hiddenPaths(judging.evaluation)),
      settings,
    );
  } catch (error) {
    // The outer bench opened on this machine, so it is the draft that asks for too much.
    if (error instanceof BlockedError)
      return { kind: "proved", proof: [], problem: error.obstacle.reason, mode: "improve", logs: {} };
    throw error;
  }
  try {
    return await new Mocker(
      { ...outer, bench, task, incumbent: await bench.project.snapshot(commit) },
      proposer,
      reviewer,
    ).prove();
  } finally {
    await bench.close();
  }
}

class Mocker {
  readonly #logs: Record<string, string> = {};

  constructor(
    private round: Round,
    private readonly proposer: Agent,
    private readonly reviewer: Agent,
  ) {}

  async prove(): Promise<Proved | Setback> {
    const { bench, task } = this.round;
    const { evaluation } = task.settings;
    const surveyed = await survey(bench, task.head);
    const { measurement, outputs } = await this.#evaluate("present", task.head, null);
    this.round = {
      ...this.round,
      task: { ...task, footprint: { ...surveyed, outputs, sealed: allPassed(measurement) ? surveyed.sealed : [] } },
    };
    const present = { idea: "", measurement, review: null };
    const mode =
      allPassed(measurement) || (!evaluation.metric && task.settings.mode === "improve") ? "improve" : "build";
    const failed = (problem: string): Proved => ({ kind: "proved", proof: [], problem, mode, logs: this.#logs });

    const good = await this.#written("good");
    if (typeof good === "string" || "kind" in good) return typeof good === "string" ? failed(good) : good;
    const cheating = await this.#written("cheating");
    if (typeof cheating === "string" || "kind" in cheating)
      return typeof cheating === "string" ? failed(cheating) : cheating;
    const empty = (await this.#emptied()) ?? present;
    const { proof, problem } = judgeProof(evaluation, {
      present,
      good,
      cheating,
      empty: { ...empty, idea: "no code at all" },
    });
    const log = good.measurement.failureLog && `\n\n${good.measurement.failureLog.slice(-1500)}`;
    return { kind: "proved", proof, problem: problem && problem + log, mode, logs: this.#logs };
  }

  /** Every editable file, with nothing in it. Null if there is no such file. */
  async #emptied(): Promise<Tested | null> {
    const { task, incumbent } = this.round;
    const editable = editableBy(task.settings.evaluation.edit);
    const paths = [...incumbent.files.keys()].filter(
      (path) => editable(path) && !task.footprint.shielded.includes(path),
    );
    const { project, workspace } = this.round.bench;
    await workspace.checkout(task.head);
    applyEdits(
      workspace.dirs.checkout,
      paths.map((path) => ({ path, base64: "", executable: false })),
    );
    const commit =
      paths.length > 0 && (await project.commit(task.head, workspace.dirs.checkout, paths, "An empty solution\n"));
    return commit ? { idea: "", review: null, ...(await this.#evaluate("empty", commit, task.footprint)) } : null;
  }

  /** A string says why the mock proves nothing. */
  async #written(mock: "good" | "cheating"): Promise<Tested | Setback | string> {
    const { round } = this;
    const { bench, task } = round;
    const { evaluation } = task.settings;
    const text = await draftingPrompt(round, "mocker", {
      "Your job": `Write the **${mock}** solution.`,
      "The intent": round.intent,
      "How it is judged": describeJudging(evaluation, task.footprint),
    });
    const written = await haveWritten(round, this.proposer, `mock-${mock}`, task.head, { text, notes: {} });
    if (written.kind !== "edited") return written;
    this.#logs[`${mock}-agent.log`] = written.transcript;
    const candidate = await candidateOf(round, task.head, written.edits, evaluation.edit);
    if (candidate.kind !== "ready")
      return `The ${mock} mock solution could not be run, so it proves nothing. ${candidate.judgement.reason}`;
    const diff = await bench.project.git.text(patchCommand(task.head, candidate.commit));
    this.#logs[`${mock}.diff`] = head(diff, DIFF_BYTES);

    const { measurement, log } = await this.#evaluate(mock, candidate.commit, task.footprint);
    const tested = { idea: readNote(written.note).idea, measurement, review: null };
    if (!allPassed(measurement)) return tested;
    const step = `review ${candidate.tree}`;
    const earlier = round.receipts.find(step, reviewSchema);
    if (earlier) return { ...tested, review: earlier };
    const reviewed = await review(round, this.reviewer, candidate.commit, log);
    if (reviewed.kind === "failed") return setbackOf(this.reviewer, reviewed);
    round.receipts.put(step, reviewed.review);
    this.#logs[`${mock}-review.log`] = reviewed.transcript;
    return { ...tested, review: reviewed.review };
  }

  async #evaluate(
    mock: Proof["mock"],
    commit: string,
    footprint: Footprint | null,
  ): Promise<z.infer<typeof evaluatedSchema>> {
    const { bench, task, receipts } = this.round;
    const step = `evaluation ${await bench.project.treeOf(commit)}`;
    const conditions = { seed: seedFor(task.id, "trial", 0), footprint, baseline: null };
    const evaluated = await receipts.once(step, evaluatedSchema, () => evaluate(bench, commit, conditions));
    this.#logs[`${mock}.log`] = evaluated.log;
    return evaluated;
  }
}
