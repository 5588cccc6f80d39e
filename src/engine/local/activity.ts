// What the lanes of a local task are doing at this moment. It is no record: the terminal draws it, and the driver keeps
// a copy on disk for `status` and the dashboard.
import { rename, rm, writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { loadJson } from "../base/system/disk.ts";
import { type Glimpse, glimpseSchema } from "../evaluation/executor.ts";
import { activityPath } from "./driver.ts";
import type { LocalRepository } from "./repository.ts";

const WRITE_MS = 1000;

const doingSchema = z.object({
  /** As `workName` gives it. Empty for what belongs to no lane. */
  work: z.string(),
  /** Empty before the first. */
  phase: z.string(),
  sinceMs: z.number(),
  /** Whether it is a round that has made no run yet. */
  isThinking: z.boolean(),
  /** Those in flight, by their handles' ids. */
  runs: z.record(z.string(), glimpseSchema.extend({ atMs: z.number() })),
});

export type Doing = z.infer<typeof doingSchema>;

export class Activity {
  readonly #lanes = new Map<string, Doing>();

  get lanes(): Doing[] {
    return [...this.#lanes.values()];
  }

  begin(work: string, isRound = false): Doing {
    const doing = { work, phase: "", sinceMs: Date.now(), isThinking: isRound, runs: {} };
    this.#lanes.set(work, doing);
    return doing;
  }

  phase(work: string, name: string): void {
    (this.#lanes.get(work) ?? this.begin(work)).phase = name;
  }

  /** `glimpse` is null once the run has ended. */
  run(work: string, id: string, glimpse: Glimpse | null): void {
    const doing = this.#lanes.get(work);
    if (!doing) return;
    doing.isThinking = false;
    if (glimpse) doing.runs[id] = { ...glimpse, atMs: Date.now() };
    else delete doing.runs[id];
  }

  end(work: string): void {
    this.#lanes.delete(work);
  }

  clear(): void {
    this.#lanes.clear();
  }
}

/** Keeps the copy on disk while `work` goes on. A write that fails or is slow costs the work nothing. */
export async function whileShown(activity: Activity, file: string, work: () => Promise<void>): Promise<void> {
  const over = new AbortController();
  const fresh = `${file}.new`;
  const keep = async () => {
    for (let written = ""; !over.signal.aborted; await sleep(WRITE_MS, undefined, over).catch(() => {})) {
      const text = JSON.stringify(activity.lanes);
      if (text === written) continue;
      written = await writeFile(fresh, text, { mode: 0o600 })
        .then(() => rename(fresh, file))
        .then(
          () => text,
          () => "",
        );
    }
    await Promise.allSettled([rm(file), rm(fresh)]);
  };
  const kept = keep();
  await work().finally(() => {
    over.abort();
    return kept;
  });
}

/** A killed driver leaves its copy behind, so this counts only while the task is driven. */
export const activityOf = (repo: LocalRepository, task: string): Doing[] =>
  loadJson(activityPath(repo, task), z.array(doingSchema)) ?? [];
