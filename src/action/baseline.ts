import { adviceOn } from "../core/advice.ts";
import type { Evaluation } from "../core/config/schema.ts";
import { importsOf, protectionOf, scriptsRunBy } from "../core/footprint.ts";
import { namedOutright } from "../core/scope.ts";
import type { TaskState } from "../core/state.ts";
import { listSome } from "../core/text/cut.ts";
import { seedOf } from "../core/verdict.ts";
import type { Git } from "../ledger/git.ts";
import { evaluate } from "./evaluation/evaluate.ts";
import type { Meter } from "./meter.ts";
import type { Outcome } from "./result.ts";
import type { Workbench } from "./workbench.ts";
import type { Snapshot } from "./workspace/project.ts";

/** Measures a commit that people made: the start of the task, or something pushed to its branch since. */
export async function runBaseline(bench: Workbench, task: TaskState, commit: string, meter: Meter): Promise<Outcome> {
  const { observer } = bench.around;
  const { evaluation } = task.settings;
  const snapshot = await bench.project.snapshot(commit);
  const protection = protectionOf(evaluation, await scorerFiles(bench.project.git, snapshot, evaluation), (path) =>
    snapshot.files.has(path),
  );
  for (const advice of adviceOn(task.settings, [...snapshot.files.keys()])) observer.notice(advice);
  if (protection.shielded.length > 0) {
    observer.notice(
      `${listSome(protection.shielded)} judge the work, so they stay protected. To open one, name it outright in edit.`,
    );
  }

  const { measurement, log, outputs } = await evaluate(bench, commit, seedOf(task.id), null);
  if (!evaluation.metric && !measurement.checks.some(({ status }) => status === "passed")) {
    observer.notice(
      "No check passes yet, so every change is kept until one does. Split the tests into guards, or add a precondition.",
    );
  }
  const record = {
    type: "baseline",
    ...{ at: new Date().toISOString(), lease: meter.lease, spend: meter.spend, testbed: bench.testbed },
    ...{ commit, measurement, footprint: { commit, outputs, ...protection } },
  } as const;
  return { kind: "result", result: { record, logs: { "evaluation.log": log } } };
}

/** What `score` runs, and what that loads in turn. */
async function scorerFiles(git: Git, { files }: Snapshot, { score = "", edit }: Evaluation): Promise<string[]> {
  const tracked = (path: string) => files.has(path);
  const found = new Set(scriptsRunBy(score, tracked));
  for (const path of found) {
    if (namedOutright(edit, path)) continue;
    const [text] = await git.read([files.get(path) ?? ""]);
    for (const loaded of importsOf(path, String(text), tracked)) found.add(loaded);
  }
  return [...found];
}
