// Proves the way to the machines that runs go to, with one tiny job on each.

import { durationMs } from "../../base/duration.ts";
import { BlockedError, messageOf, PassingFault } from "../../base/errors.ts";
import type { Remote } from "../../base/git/git.ts";
import { type Context, SILENT } from "../../base/system/host.ts";
import { oneLine } from "../../base/text/text.ts";
import { Project } from "../../checkout/project.ts";
import type { ExecutorSettings } from "../../config/executor.ts";
import { hiddenPaths } from "../../config/globs.ts";
import { evaluationSchema } from "../../config/schema.ts";
import type { Settings } from "../../config/settings.ts";
import { openExecutor } from "../../evaluation/executors/open.ts";
import { describeFailure, isFailure, type Measurement } from "../../records/measurement.ts";
import { CHOOSE_EXECUTOR, findSlurm, mayBeLoginNode, runAndForget } from "../cluster/cluster.ts";
import { blocker, type Finding, isBlocker, ok, warning } from "./pure/finding.ts";

const AREA = "executor";
const TINY = evaluationSchema.parse({ edit: ["."], run: "true", timeout: "1m" });

export interface Trip {
  remote: Remote;
  commit: string;
  /** Those of the evaluation that asks for most. */
  settings: Settings;
  /** Where its code plainly needs CUDA. */
  cuda: string | null;
  /** When a job that has not ended is cancelled. */
  wait: string;
}

export async function executorFindings(context: Context, trip: Trip): Promise<Finding[]> {
  const { executor } = trip.settings;
  switch (executor?.kind) {
    case undefined:
      return mayBeLoginNode(trip.settings, await findSlurm(context.host.env))
        ? [warning(AREA, "This machine belongs to a Slurm cluster, and runs would happen on it.", CHOOSE_EXECUTOR)]
        : [];
    case "local":
      return [];
    case "slurm":
      return [await tryJob(context, trip, executor, executor.host ? `Slurm through ${executor.host}` : "Slurm")];
    case "ssh": {
      const tries = (executor.hosts ?? []).map((host) => tryJob(context, trip, { ...executor, hosts: [host] }, host));
      const findings = await Promise.all(tries);
      // A task leaves such a machine out, and goes on with the others.
      return findings.every(isBlocker)
        ? findings
        : findings.map((finding) => (isBlocker(finding) ? { ...finding, status: "warning" } : finding));
    }
  }
}

async function tryJob(context: Context, trip: Trip, executor: ExecutorSettings, place: string): Promise<Finding> {
  const { remote, commit, wait } = trip;
  const { evaluation, sandbox } = trip.settings;
  const settings: Settings = {
    ...trip.settings,
    executor,
    setup: undefined,
    // The holdout's paths stay hidden, and it is not scored.
    evaluation: { ...TINY, gpus: evaluation.gpus, holdout: evaluation.holdout },
    sandbox: { ...sandbox, copy: [], write: [] },
  };
  let doing = "connecting";
  const phase = (name: string) => {
    doing = name;
    context.observer.phase(name);
  };
  const deadline = AbortSignal.timeout(durationMs(wait));
  const signal = AbortSignal.any([context.signal, deadline]);
  const project = new Project(remote, context.host.projectDir, hiddenPaths(evaluation));
  try {
    const opened = await openExecutor(
      { host: context.host, signal, observer: { ...SILENT, phase } },
      project,
      settings,
    );
    const run = await runAndForget(opened.executor, { commit, seed: 0 }, signal).finally(() => opened.executor.close());
    return findingOn(run.measurement, trip, place);
  } catch (error) {
    context.signal.throwIfAborted();
    const named = (text: string) => (text.includes(executor.host ?? place) ? text : `${place}: ${text}`);
    if (error instanceof BlockedError) return blocker(AREA, named(error.obstacle.reason), error.obstacle.fix);
    if (!deadline.aborted)
      return blocker(AREA, named(messageOf(error)), error instanceof PassingFault ? error.fix : undefined);
    const text = `${place} is unproved: its job had not ended after ${wait}, and was cancelled. Its last state: ${doing}.`;
    return warning(AREA, text, "A task waits for as long as it takes. To have doctor wait longer, add --wait 30m.");
  }
}

function findingOn({ checks, failureLog, testbed }: Measurement, { settings, cuda }: Trip, place: string): Finding {
  const failure = checks.find(isFailure);
  if (failure) {
    const text = `${place}: in a job that only runs "true", the ${describeFailure(failure)}. ${oneLine(failureLog, 300)}`;
    return blocker(AREA, text.trim(), failure.fix);
  }
  const { gpus, gpuDriver, cpu, sandbox } = testbed;
  const cards = gpus.length > 0 ? `${gpus.join(", ")}${gpuDriver ? ` (driver ${gpuDriver})` : ""}` : "no GPU";
  const text = `${place} ran a job with ${cards}, on ${cpu}, ${sandbox === "none" ? "with no sandbox" : `in ${sandbox}`}.`;
  if (gpus.length > 0 || settings.evaluation.gpus === 0) return ok(AREA, text);
  if (cuda) return blocker(AREA, `${text} But ${cuda}.`, "Choose machines with GPUs, or have their driver repaired.");
  // Slurm is asked for one GPU unless the evaluation says otherwise.
  return settings.executor?.kind === "slurm"
    ? warning(AREA, text, 'If runs need no GPU, set "gpus: 0", so that their jobs ask for none.')
    : ok(AREA, text);
}
