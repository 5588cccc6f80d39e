import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import type { TaskState } from "../core/state.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { type Result, resultSchema } from "./result.ts";

const storedSchema = z.object({ position: z.string(), result: resultSchema });

/** A result is good for exactly the point in the task at which it was made. */
const positionOf = ({ startedAt, head, rounds, baselines, settings }: TaskState): string =>
  JSON.stringify([startedAt, head, rounds, baselines, settings]);

/** Holds a finished result on this machine until the ledger has it, so that a failed push does not cost the work. */
export class Outbox {
  readonly file: string;

  constructor(ledger: Ledger) {
    this.file = join(ledger.remote.cacheDir, "outbox", `${ledger.task}.json`);
  }

  async put(task: TaskState, result: Result): Promise<void> {
    await mkdir(dirname(this.file), { recursive: true });
    await writeFile(`${this.file}.new`, JSON.stringify({ position: positionOf(task), result }));
    await rename(`${this.file}.new`, this.file);
  }

  async find(task: TaskState): Promise<Result | null> {
    const text = await readFile(this.file, "utf8").catch(() => null);
    const stored = storedSchema.safeParse(text && JSON.parse(text)).data;
    return stored?.position === positionOf(task) ? stored.result : null;
  }

  clear(): Promise<void> {
    return rm(this.file, { force: true });
  }
}
