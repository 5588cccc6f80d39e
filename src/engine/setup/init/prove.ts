import { durationMs, formatSeconds } from "../../base/duration.ts";
import { BlockedError, PassingFault } from "../../base/errors.ts";
import type { Remote } from "../../base/git/git.ts";
import { awakeMs } from "../../base/system/clock.ts";
import type { Context } from "../../base/system/host.ts";
import { sentences } from "../../base/text/blocks.ts";
import { listSome } from "../../base/text/text.ts";
import { Project } from "../../checkout/project.ts";
import { runsHere } from "../../config/executor.ts";
import { editableBy, hiddenPaths } from "../../config/globs.ts";
import { isMeasured } from "../../config/numbers.ts";
import type { Settings } from "../../config/settings.ts";
import { openExecutor } from "../../evaluation/executors/open.ts";
import { BUILDS_THE_PROJECT } from "../../report/advice.ts";
import { runAndForget } from "../cluster/cluster.ts";
import { absentOf } from "../doctor/absent.ts";
import { agree, type Proof, type SeedEffect, type ShortRun, verdictOn } from "../pure/proof.ts";
import { OpenedFiles } from "./opened-files.ts";

/** For setup and the wait for a GPU, on top of the runs themselves. */
const PREPARATION_MS = 20 * 60_000;
const SEEDS = [1, 2] as const;
const RUNS = 3;

export interface Attempt {
  remote: Remote;
  commit: string;
  settings: Settings;
  /** Takes the place of the evaluation's `run`, unless it is empty. */
  short: string;
  /** When each command is cut short. */
  time: string;
  /** How long each job may wait for its turn on another machine. */
  wait: string;
}

class StillQueuedError extends Error {}

/** Gives up on a job that has waited for longer than `wait`. */
function patience(wait: string): (doing: string, hasBegun: boolean) => Promise<void> {
  let sinceMs: number | undefined;
  return async (doing, hasBegun) => {
    sinceMs ??= awakeMs();
    if (!hasBegun && awakeMs() - sinceMs > durationMs(wait))
      throw new StillQueuedError(
        `The run had not begun after ${wait}, and was cancelled. Its last state: ${doing || "waiting"}. --wait gives it longer.`,
      );
  };
}

/** The first run has proved the proposal, also if a later one does not get its turn. */
const unlessQueued = (error: unknown) => (error instanceof StillQueuedError ? null : Promise.reject(error));

/** Runs the evaluation for a short time, as a task's baseline would, and up to twice more to see what the seed does. */
export async function prove(context: Context, attempt: Attempt): Promise<Proof> {
  const isHere = runsHere(attempt.settings);
  const waitMs = isHere ? 0 : durationMs(attempt.wait);
  const limitMs = PREPARATION_MS + RUNS * (durationMs(attempt.time) + waitMs);
  const deadline = AbortSignal.timeout(limitMs);
  try {
    return await runProof({ ...context, signal: AbortSignal.any([context.signal, deadline]) }, attempt);
  } catch (error) {
    context.signal.throwIfAborted();
    if (error instanceof StillQueuedError) return { kind: "impossible", why: error.message };
    if (error instanceof BlockedError) {
      const { reason, fix } = error.obstacle;
      return { kind: "impossible", why: isHere ? reason : `${reason} ${fix}`, isRefused: !isHere };
    }
    if (error instanceof PassingFault && !isHere)
      return { kind: "impossible", why: sentences(error.message, error.fix), isRefused: true };
    if (!deadline.aborted) throw error;
    return { kind: "impossible", why: `Setup, or the wait for a device, took over ${formatSeconds(limitMs / 1000)}.` };
  }
}

async function runProof(context: Context, { remote, commit, settings, short, time, wait }: Attempt): Promise<Proof> {
  const { host } = context;
  const { metric = "", edit, timeout } = settings.evaluation;
  const evaluation = {
    ...settings.evaluation,
    preconditions: [],
    run: short || settings.evaluation.run,
    timeout: durationMs(time) < durationMs(timeout) ? time : timeout,
  };
  const project = new Project(remote, host.projectDir, hiddenPaths(evaluation));
  const editable = [...(await project.snapshot(commit)).files.keys()].filter(editableBy(edit));

  let usesWandb = false;
  async function runWith(seed: number, guards: string[]): Promise<ShortRun> {
    let files: OpenedFiles | undefined;
    // A guard opens the files that it tests, which says nothing of what is measured.
    let measuring = [evaluation.run, evaluation.score].filter(Boolean).length;
    const begin: Context["begin"] = (phase) => (phase === "evaluation" && measuring-- > 0 ? files?.watch() : undefined);
    const { checkout, executor } = await openExecutor({ ...context, begin }, project, {
      ...settings,
      evaluation: { ...evaluation, guards },
    });
    try {
      if (runsHere(settings)) files = new OpenedFiles(checkout.workspace.dirs.checkout, editable);
      const run = await runAndForget(executor, { commit, seed }, context.signal, { onNews: patience(wait) });
      const { measurement, curves, log } = run;
      usesWandb ||= /^wandb(: |\.errors)/m.test(log) && !/offline/i.test(log);
      // If setup builds the project, the run uses the sources without opening them, so access times say nothing.
      const seen = BUILDS_THE_PROJECT.test(settings.setup ?? "") ? null : (files?.result() ?? null);
      return { measurement, curve: curves[metric] ?? [], files: seen };
    } finally {
      await executor.close();
    }
  }

  async function seedEffect(first: ShortRun): Promise<SeedEffect | null> {
    const withOther = agree(first, await runWith(SEEDS[1], []));
    if (withOther !== false) return withOther && "none";
    return agree(first, await runWith(SEEDS[0], [])) === false ? "drowned" : "changes";
  }

  const run = await runWith(SEEDS[0], evaluation.guards);
  const verdict = verdictOn(run, metric);
  const absent = absentOf(settings.sandbox.read, settings, host.projectDir ?? "", host.env);
  if (verdict.kind === "failed" && verdict.check.kind !== "setup" && absent.length > 0)
    return { kind: "impossible", why: `The run failed, and this machine lacks ${listSome(absent)}.` };
  const seed = verdict.kind === "proved" && !isMeasured(metric) ? await seedEffect(run).catch(unlessQueued) : null;
  return { ...verdict, run, command: evaluation.run ?? evaluation.score ?? "", metric, seed, usesWandb };
}
