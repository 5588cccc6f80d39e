import { curvesIn } from "../ledger/curves.ts";
import type { LedgerCommit } from "../ledger/layout.ts";
import type { TaskState } from "../state/state.ts";
import { curvesFileOf, runsIn, type TrackedRun } from "./pure/runs.ts";
import { curveScalars, progressScalars, type Scalar } from "./pure/series.ts";

/** Few, so that a long task is never in memory whole, and a catching up that is cut short loses little. */
const PAGE = 40;

export interface Page {
  /** How many of the ledger's records this page and those before it cover. */
  through: number;
  runs: { run: TrackedRun; curves: Scalar[] }[];
  progress: Scalar[];
}

/** The runs of the records from `first` on. It reads no earlier record. */
export async function* storedRuns(commit: LedgerCommit, task: TaskState, first: number): AsyncGenerator<Page> {
  for (let start = first; start < task.records; start += PAGE) {
    const through = Math.min(start + PAGE, task.records);
    const records = await commit.recordsBetween(start, through);
    const runs = records.flatMap((record, offset) => runsIn(task, record, start + offset));
    const paths = [...new Set(runs.flatMap(curvesFileOf))];
    const files = new Map((await commit.files(paths)).map((bytes, index) => [paths[index], curvesIn(bytes)]));
    yield {
      through,
      runs: runs.map((run) => ({ run, curves: curveScalars(run, files.get(curvesFileOf(run)[0]) ?? {}) })),
      progress: records.flatMap((record) => progressScalars(task, record)),
    };
  }
}
