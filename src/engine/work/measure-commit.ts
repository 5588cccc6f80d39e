import { BlockedError } from "../base/errors.ts";
import type { Remote } from "../base/git/git.ts";
import type { Context } from "../base/system/host.ts";
import { Project } from "../checkout/project.ts";
import type { ReachGrant } from "../checkout/reach.ts";
import { hiddenPaths } from "../config/globs.ts";
import type { Settings } from "../config/settings.ts";
import { followed, HardwareGoneError, type Run, type RunSpec } from "../evaluation/executor.ts";
import { openExecutor } from "../evaluation/executors/open.ts";
import { resultFiles, survey } from "../job/survey.ts";
import { type Footprint, hardwareOf, type Measurement } from "../records/measurement.ts";
import { shortSha } from "../records/refs.ts";

/** What a commit's runs may write and reach. */
export interface Terms {
  footprint: Footprint;
  grant: ReachGrant;
}

export interface Request {
  remote: Remote;
  settings: Settings;
  commit: string;
  seeds: number[];
  /** A task's, or else they are learnt from a run of the commit `own`, which people wrote, as a baseline's are. */
  terms: Terms | { own: string };
}

/** Runs one commit on each seed, outside any task, all on the hardware that the first lands on. Nothing is recorded, and the holdout is never scored. */
export async function* measureCommit(context: Context, request: Request): AsyncGenerator<Measurement> {
  const { remote, settings, commit } = request;
  const project = new Project(remote, context.host.projectDir, hiddenPaths(settings.evaluation));
  const { checkout, executor } = await openExecutor(context, project, settings);
  const run = async (spec: Omit<RunSpec, "baseline">): Promise<Run> => {
    const ran = await followed(executor, await executor.submit({ ...spec, baseline: null }), context.signal);
    if (!ran) throw new Error("The run was lost before it ended.");
    return ran;
  };
  try {
    let { terms, seeds } = request;
    let on: string | undefined;
    if ("own" in terms) {
      const { own } = terms;
      const [seed = 0, ...rest] = seeds;
      if (own !== commit)
        context.observer.notice(
          `Running ${shortSha(own)} once first, to learn what the evaluation may write and reach.`,
        );
      const surveyed = await survey(checkout, own);
      const grant = { base: own, hosts: [], own };
      const { measurement, outputs, shapes } = await run({
        commit: own,
        seed,
        grant,
        footprint: null,
        isBaseline: true,
      });
      const footprint = { ...surveyed, outputs, shapes, results: await resultFiles(checkout, own, outputs) };
      terms = { footprint, grant: { ...grant, hosts: measurement.hosts ?? [] } };
      if (own === commit) {
        seeds = rest;
        on = hardwareOf(measurement.testbed);
        yield measurement;
      }
    }
    for (const seed of seeds) {
      const { measurement } = await run({ commit, seed, on, ...terms });
      on = hardwareOf(measurement.testbed);
      yield measurement;
    }
  } catch (error) {
    if (!(error instanceof HardwareGoneError)) throw error;
    throw new BlockedError({
      reason:
        "The hardware that the first seed ran on has gone, and scores from other hardware cannot be averaged with it.",
      fix: "Run the command again.",
    });
  } finally {
    await executor.close();
  }
}
