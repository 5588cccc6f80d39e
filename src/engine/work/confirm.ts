import { z } from "zod";
import type { Meter } from "../agents/meter.ts";
import { seedReadersIn } from "../checkout/code-survey.ts";
import { commitWithout } from "../checkout/revert.ts";
import type { Keeping } from "../evaluation/artifacts/collect.ts";
import { type Evaluated, evaluate, filesOf, runSchema } from "../evaluation/local/evaluate.ts";
import { scoreHoldout } from "../evaluation/local/holdout.ts";
import type { Workbench } from "../evaluation/workbench.ts";
import type { Curves } from "../reading/curve.ts";
import { type Measurement, validMetric } from "../records/measurement.ts";
import { shortSha } from "../records/refs.ts";
import type { ClaimRun } from "../records/search.ts";
import { repeated } from "../search/settle.ts";
import type { Work } from "../search/work.ts";
import type { TaskState } from "../state/state.ts";
import { nextClaimSeed, nextSeed } from "../state/values.ts";
import { moveIncumbent } from "../stats/belief.ts";
import type { Receipts } from "./receipts.ts";
import type { Outcome, Result } from "./result.ts";

// The work that needs no agent: repeats of the incumbent, pruning, and the claim's runs.

const sideSchema = runSchema.extend({ holdout: z.number().nullable() });

export async function runMeasuring(
  bench: Workbench,
  task: TaskState,
  work: Work,
  meter: Meter,
  receipts: Receipts,
): Promise<Outcome> {
  const { evaluation } = task.settings;
  const done = (record: Result["record"], logs: Result["logs"] = {}): Outcome => ({
    kind: "result",
    result: { record, logs },
  });
  const isBaseline = (commit: string) =>
    commit === task.search.origin?.commit || (work.kind === "claim" && commit !== task.head);
  const measure = (commit: string, seed = nextSeed(task), keeping?: Keeping): Promise<Evaluated> =>
    evaluate(bench, commit, {
      seed,
      footprint: task.footprint,
      baseline: isBaseline(commit) ? null : task.baseline,
      ...(keeping && { keeping }),
    });

  if (work.kind === "prune") {
    const { commit, conflicts } = await commitWithout(bench.project, task, work.without);
    if (commit === null) return done({ type: "prune-run", ...meter.stamp(), conflicts, trial: null });
    const { measurement, log, curves } = await measure(commit, nextSeed(task), {
      task: task.id,
      label: "prune",
      ledger: false,
    });
    const trial = { without: work.without, commit, measurement: { ...measurement, failureLog: "" } };
    return done({ type: "prune-run", ...meter.stamp(), conflicts, trial }, filesOf({ log, curves }));
  }

  if (work.kind === "drop") {
    for (const commit of [task.head, work.trial.commit]) await bench.project.snapshot(commit);
    const belief = repeated(task, work.trial.measurement, moveIncumbent(task.search.belief));
    return done({ type: "pruned", ...meter.stamp(), trial: work.trial, belief });
  }

  if (work.kind === "claim") {
    // Both sides run in one job, so on one testbed. Who goes first alternates, in case the second finds a warmer machine.
    const seed = nextClaimSeed(task);
    const runs: (ClaimRun & { measurement: Measurement })[] = [];
    const logs: string[] = [];
    const drawn: Curves = {};
    for (const commit of task.search.claimRuns % 2 === 0 ? work.commits : work.commits.toReversed()) {
      const { measurement, holdout, log, curves } = await receipts.once(
        `claim ${commit} ${seed}`,
        sideSchema,
        async () => {
          const { measurement, log, curves } = await measure(commit, seed);
          const held =
            validMetric(measurement) === null ? null : await scoreHoldout(bench, commit, seed, task.footprint);
          return { measurement, curves, holdout: held?.value ?? null, log: `${log}\n${held?.log ?? ""}` };
        },
      );
      runs.push({ commit, value: validMetric(measurement), holdout, measurement });
      logs.push(`[commit] ${commit}\n${log}`);
      for (const [name, points] of Object.entries(curves)) drawn[`${name} at ${shortSha(commit)}`] = points;
    }
    const seedReaders = await seedReadersIn(bench.project.git, await bench.project.snapshot(task.head), evaluation);
    const record = {
      runs: runs.map(({ measurement: _, ...run }) => run),
      measurements: runs.map(({ measurement }) => measurement),
      seedReaders,
    };
    return done({ type: "claim-run", ...meter.stamp(), ...record }, filesOf({ log: logs.join("\n"), curves: drawn }));
  }

  const { measurement, log, curves } = await measure(task.head);
  return done(
    {
      type: "repeated",
      ...meter.stamp(),
      commit: task.head,
      measurement,
      belief: repeated(task, measurement),
    },
    filesOf({ log, curves }),
  );
}
