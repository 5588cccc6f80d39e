import type { LedgerCommit } from "../ledger/layout.ts";
import type { TaskState } from "../state/state.ts";
import { eventFile } from "./pure/event-file.ts";
import { startMsOf } from "./pure/runs.ts";
import { resultScalars, type Scalar } from "./pure/series.ts";
import { storedRuns } from "./stored-runs.ts";

/** With one name, a second export replaces the first, and TensorBoard does not draw both. */
const FILE = "events.out.tfevents.loopwright";

/** An event file for each run, by its path in the task's folder. TensorBoard calls a run after its folder. */
export async function* eventFiles(commit: LedgerCommit, task: TaskState): AsyncGenerator<[string, Buffer]> {
  const counts = new Map<string, number>();
  const overall: Scalar[] = [];
  for await (const { runs, progress } of storedRuns(commit, task, 0)) {
    overall.push(...progress);
    for (const { run, curves } of runs) {
      if (run.ending === "not-run") continue;
      const name = run.name.replace(/\W+/g, "-").slice(0, 100);
      const count = (counts.get(name) ?? 0) + 1;
      counts.set(name, count);
      const results = resultScalars(run).map((scalar) => ({ ...scalar, name: `result/${scalar.name}` }));
      yield [`${name}${count > 1 ? `.${count}` : ""}/${FILE}`, eventFile(startMsOf(run), [...curves, ...results])];
    }
  }
  // TensorBoard takes a step that goes back for a restart, and with lanes rounds end out of order.
  const byRound = overall.sort((a, b) => a.step - b.step);
  yield [`all-rounds/${FILE}`, eventFile(Date.parse(task.startedAt), byRound)];
}
