import { existsSync } from "node:fs";
import { join } from "node:path";
import { durationMs } from "../../core/duration.ts";
import type { Footprint } from "../../core/footprint.ts";
import { shell, succeeded } from "../step.ts";
import type { Workbench } from "../workbench.ts";
import { emptyFolder, remove } from "../workspace/disk.ts";
import { Integrity } from "./integrity.ts";
import { Readings } from "./readings.ts";

/** Scores what the evaluation of `commit` has just written, with the holdout in view. Null if there is no holdout. */
export async function scoreHoldout(
  bench: Workbench,
  commit: string,
  seed: number,
  footprint: Footprint,
): Promise<{ value: number | null; log: string } | null> {
  const { holdout, metric, timeout } = bench.settings.evaluation;
  if (!holdout || !metric) return null;
  const { project, around, slot } = bench;
  const snapshot = await project.snapshot(commit);
  const folder = join(slot.dir, "holdout");
  emptyFolder(folder);
  await project.writeConcealed(snapshot, folder);
  const roots = [folder, around.host.projectDir ?? join(slot.cacheDir, "kept")];
  const extra = project.hidden.flatMap(
    (path) => roots.map((root) => ({ source: join(root, path), path })).find(({ source }) => existsSync(source)) ?? [],
  );

  around.observer.phase("holdout");
  await new Integrity(bench, snapshot, footprint).beforeScore();
  const readings = new Readings([metric]);
  const env = { ...bench.evaluationVariables, LOOPWRIGHT_SEED: String(seed) };
  const step = { role: "holdout", argv: shell(holdout.score), env, timeoutMs: durationMs(timeout) } as const;
  const result = await bench
    .run({ ...step, onStdout: (lines) => readings.add(lines) }, extra)
    .finally(() => remove(folder));
  return {
    value: succeeded(result) ? (readings.reports.get(metric)?.value ?? null) : null,
    log: `[holdout] ${holdout.score}\n${result.log}`,
  };
}
