import { rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import type { TaskState } from "../core/state.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { loadJson, saveJson } from "./private-file.ts";
import { positionOf } from "./receipts.ts";
import { type Result, resultSchema } from "./result.ts";

const storedSchema = z.object({ position: z.string(), result: resultSchema });

/** Holds a finished result on this machine until the ledger has it, so that a failed push does not cost the work. */
export class Outbox {
  readonly file: string;

  constructor(ledger: Ledger) {
    this.file = join(ledger.remote.cacheDir, "outbox", `${ledger.task}.json`);
  }

  put(task: TaskState, result: Result): void {
    saveJson(this.file, { position: positionOf(task), result });
  }

  find(task: TaskState): Result | null {
    const stored = loadJson(this.file, storedSchema);
    return stored?.position === positionOf(task) ? stored.result : null;
  }

  clear(): void {
    rmSync(this.file, { force: true });
  }
}
