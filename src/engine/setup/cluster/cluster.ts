// What `init` and `doctor` share of a cluster: noticing one, and making a run that nobody will come back for.

import { type Environment, findProgram, probe } from "../../base/system/process.ts";
import type { Settings } from "../../config/settings.ts";
import { type Executor, type Following, followed, type Run, type RunSpec } from "../../evaluation/executor.ts";
import { partitionsIn, SINFO, type Slurm } from "./pure/slurm.ts";

/** How long a job may wait for its turn, unless --wait says otherwise. */
export const QUEUE_WAIT = "2m";

const FOR_SINFO = /^(PATH|HOME|LD_LIBRARY_PATH|SLURM_CONF(_SERVER)?)$/;

/** Null if this machine belongs to no cluster. Slurm's programs may be installed all the same. */
export async function findSlurm(env: Environment): Promise<Slurm | null> {
  if (!findProgram("sbatch", env)) return null;
  const answer = await probe(SINFO, Object.fromEntries(Object.entries(env).filter(([name]) => FOR_SINFO.test(name))));
  if (!answer?.ok && !/Unable to contact|timed out|no answer/i.test(answer?.output ?? "")) return null;
  return { partitions: answer?.ok ? partitionsIn(answer.stdout) : null, isInJob: env.SLURM_JOB_ID !== undefined };
}

/** Whether runs would happen on what may be a login node, though nobody has chosen that. */
export const mayBeLoginNode = ({ executor }: Settings, slurm: Slurm | null): boolean =>
  executor === undefined && slurm !== null && !slurm.isInJob;

export const CHOOSE_EXECUTOR =
  'Add "executor: { kind: slurm }" to the configuration, or "executor: { kind: local }" if runs are welcome here.';

/** Makes one run of a commit that people wrote. However that ends, its job does not go on. */
export async function runAndForget(
  executor: Executor,
  { commit, seed }: Pick<RunSpec, "commit" | "seed">,
  signal: AbortSignal,
  following?: Following,
): Promise<Run> {
  const grant = { base: commit, hosts: [], own: commit };
  const handle = await executor.submit({ commit, seed, grant, footprint: null, baseline: null, isBaseline: true });
  const run = await followed(executor, handle, signal, following).catch(async (error: unknown) => {
    // The first error says more than that the machine is still out of reach.
    if (!signal.aborted) await executor.cancel(handle).catch(() => {});
    throw error;
  });
  if (!run) throw new Error("The run was lost before it ended.");
  return run;
}
