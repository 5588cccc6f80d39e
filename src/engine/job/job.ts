import { z } from "zod";
import { type Agent, type Agents, type Failed, noteIn, type Placement, TRANSCRIPT_BYTES } from "../agents/agent.ts";
import type { AgentFiles } from "../agents/connect/connection.ts";
import type { Meter } from "../agents/meter.ts";
import type { Checkpoint } from "../base/system/checkpoint.ts";
import { tail } from "../base/text/text.ts";
import type { Brief } from "../brief/pure/brief.ts";
import { type Checkout, SETUP_TIMEOUT } from "../checkout/checkout.ts";
import { type Edits, editsSchema } from "../checkout/edits.ts";
import type { Snapshot } from "../checkout/project.ts";
import type { ReachGrant } from "../checkout/reach.ts";
import {
  type Executor,
  type Glimpse,
  handleSchema,
  type Run,
  type RunSpec,
  runSchema,
  type Watch,
} from "../evaluation/executor.ts";
import type { LedgerCommit } from "../ledger/layout.ts";
import type { Spend } from "../records/budget.ts";
import { deniedSchema, describeDenied } from "../records/denied.ts";
import type { Lease } from "../records/lease.ts";
import { type Footprint, type Measurement, mayBeBadLuck, sameTestbed } from "../records/measurement.ts";
import { isWork, type RoundSummary, recordSchema } from "../records/records.ts";
import { failedWith, SetbackError } from "../records/setback.ts";
import { describeEnding } from "../sandbox/step.ts";
import type { Search } from "../search/search.ts";
import { inHindsight } from "../search/stopping/rule.ts";
import { nextSeed } from "../state/seeds.ts";
import { buildsFirst, holdsKeep, type LaneState, roundOf, type TaskState } from "../state/state.ts";
import { layOut } from "./evidence.ts";
import { followRun } from "./follow.ts";
import type { Lane } from "./lane.ts";
import { type Notebook, notebookEditSchema } from "./notebook.ts";
import type { Outstanding } from "./outstanding.ts";

/** The work under one lease: the task as that lease sees it, and the seams that the work goes through. */
export interface Job {
  task: LaneState & { lease: Lease };
  search: Search;
  lane: Lane;
  checkout: Checkout;
  executor: Executor;
  /** Throws a BlockedError if this machine has none that fit. */
  agents(): Agents;
  agentFiles: AgentFiles;
  checkpoint: Checkpoint;
  outstanding: Outstanding;
  meter: Meter;
  /** The ledger as it was when the lease was taken, and the intent and the history in it. */
  stored: LedgerCommit;
  notebook: Notebook;
  intent: string;
  history: RoundSummary[];
  /** Whether the runner's job has time left for an agent and an evaluation, or for two evaluations. */
  hasTime(work: "round" | "runs"): boolean;
  /** Told about once a second how each run is going, and null when it has ended. */
  onRun?: ((id: string, glimpse: Glimpse | null) => void) | undefined;
}

const filedSchema = z.object({
  record: recordSchema.refine(isWork),
  /** Its folder in the ledger, without the report, which is written when it is delivered. */
  logs: z.record(z.string(), z.string()),
});

/** Finished work, ready to be recorded. */
export const resultSchema = filedSchema.extend({
  /** The claim's pairs that ran beside the first. They go in the same push, and their cost is in the first's. */
  more: z.array(filedSchema).optional(),
  /** How far a round's run was ahead of the incumbent that it was measured on. */
  gain: z.number().optional(),
  notebook: notebookEditSchema.optional(),
});

export type Result = z.infer<typeof resultSchema>;

/** What every record of finished work begins with. */
export const stampOf = ({ task, meter }: Job): { at: string; lease: string; spend: Spend } => ({
  at: new Date().toISOString(),
  lease: task.lease.id,
  spend: meter.spend,
});

export const placementOf = ({ task, checkout, meter, executor }: Job): Placement => ({
  checkout,
  meter,
  allowance: task.lease.allowance,
  round: roundOf(task),
  reserve: () => executor.reserve(),
});

export function proposerOf(job: Job): Agent {
  const { proposer } = job.agents();
  if (!proposer) throw new Error("This work needs an agent, and the task has none.");
  return proposer;
}

/** Checks `commit` out for an agent. Before a baseline, setup may fail, since what it needs may be still to be written. */
export async function checkOut({ checkout, task }: Job, commit: string, edits: Edits = []): Promise<Snapshot> {
  const { snapshot, failure } = await checkout.prepare(commit, edits);
  if (!failure || !task.branch.incumbent) return snapshot;
  throw new SetbackError(
    failedWith({
      reason: `Setup ${describeEnding(failure.ending, SETUP_TIMEOUT)}.`,
      fix: describeDenied(failure.denied) || "Correct what its output shows, on this machine.",
      log: tail(failure.log, 3000),
    }),
  );
}

export const editedSchema = z.object({
  kind: z.literal("finished"),
  note: z.string(),
  verified: z.boolean(),
  transcript: z.string(),
  edits: editsSchema,
  denied: z.array(deniedSchema).optional(),
});

export type Edited = z.infer<typeof editedSchema>;

/** One turn of the proposing agent, in a fresh context, on the checkout as it stands. `purpose` is its LOOPWRIGHT_ROLE. */
export async function editOnce(
  job: Job,
  purpose: string,
  brief: Pick<Brief, "text" | "notes">,
): Promise<Edited | Failed> {
  const { checkout } = job;
  const { observer } = checkout.context;
  await layOut(job, brief);
  observer.phase(`agent, ${purpose}`);
  const answer = await job.notebook.during(false, (notebook) =>
    proposerOf(job).run({ ...placementOf(job), role: "propose", purpose, prompt: brief.text, notebook }),
  );
  observer.output(purpose, answer.transcript);
  if (answer.kind === "failed") return answer;
  const transcript = tail(answer.transcript, TRANSCRIPT_BYTES);
  return { ...answer, note: noteIn(answer), transcript, edits: await checkout.edits() };
}

/**
 * A run that is paid for once, however often the job is killed. `step` says which runs are the same, so the commit that
 * comes back may be an earlier attempt's. Only that one was measured, and only that one may be kept.
 */
export async function runOnce(job: Job, step: string, spec: RunSpec, watch?: Watch): Promise<Run> {
  const { executor, checkpoint } = job;
  const { observer } = job.checkout.context;
  const finished = (run: Run): Run => {
    const foreseen = watch && !run.measurement.stopped && inHindsight(job.task, run.measurement, run.curves);
    return checkpoint.put(step, foreseen ? { ...run, measurement: { ...run.measurement, foreseen } } : run);
  };
  const submitted = checkpoint.find(`handle of ${step}`, handleSchema);
  const earlier = checkpoint.find(step, runSchema) ?? (submitted && (await followRun(job, submitted, watch)));
  if (
    earlier &&
    sameTestbed(earlier.measurement.testbed, await executor.testbedFor(earlier.commit, earlier.measurement.testbed))
  ) {
    observer.notice("Using the evaluation that finished before the round was interrupted.");
    return finished(earlier);
  }
  const run = await followRun(job, checkpoint.put(`handle of ${step}`, await executor.submit(spec)), watch);
  if (!run) throw new Error("The run was lost before it ended.");
  return finished(run);
}

const MOST_SEEDS = 3;

/** A run of code that is expected to work. If it fails as a bad seed would make it, other seeds are tried. `run` is the last of the `runs`. */
export async function runOnFairSeed(
  job: Job,
  step: string,
  spec: RunSpec,
  { seedReaders }: Pick<Footprint, "seedReaders">,
): Promise<{ run: Run; runs: Measurement[] }> {
  const { task, checkout } = job;
  const { metric, noise } = task.settings.evaluation;
  const seedsCount = metric !== undefined && noise !== "none" && seedReaders.length > 0 && !buildsFirst(task);
  let run = await runOnce(job, step, spec);
  const runs = [run.measurement];
  while (seedsCount && mayBeBadLuck(run.measurement) && runs.length < MOST_SEEDS) {
    checkout.context.observer.notice(`The run failed on seed ${run.measurement.seed}. Trying another seed.`);
    const seed = nextSeed(task, runs.length);
    run = await runOnce(job, `${step}, try ${runs.length + 1}`, { ...spec, seed });
    runs.push(run.measurement);
  }
  return { run, runs };
}

export const grantOf = ({ base, branch }: TaskState): ReachGrant => ({
  base: base.sha,
  hosts: branch.footprint.hosts ?? [],
});

/**
 * The round that a commit's runs are named after, unless it is a round's candidate. A repeat and a claim's run of one
 * commit get the same, which is also the one that its own run had.
 */
const roundBehind = ({ search, progress }: TaskState, commit: string): number =>
  commit === search.origin?.commit ? 0 : (progress.kept.at(-1)?.number ?? 0);

/** How a commit is run again. Limits in per cent of the baseline bind only what the agent has made of it. */
export function specAgain(task: LaneState, commit: string): RunSpec {
  const isResult = commit === task.branch.head && holdsKeep(task);
  return { ...specOf(task, commit), baseline: isResult ? task.branch.baseline : null };
}

/** How the search runs a commit. With a `label`, the run's artifacts are kept under it. */
export const specOf = (task: LaneState, commit: string, label?: string): RunSpec => ({
  commit,
  seed: nextSeed(task),
  lineage: { task: task.id, round: roundBehind(task, commit) },
  grant: grantOf(task),
  footprint: task.branch.footprint,
  baseline: task.branch.baseline,
  origins: (task.branch.incumbent?.sketches ?? []).flatMap(({ name, origin }) => (origin ? [[name, origin]] : [])),
  notesMemory: true,
  ...(label && { keeping: { task: task.id, label, ledger: true } }),
});
