import { join } from "node:path";
import { z } from "zod";
import { hashOf } from "../text/hash.ts";
import { loadJson, remove, saveJson } from "./disk.ts";

/**
 * The finished steps of work that the ledger does not have yet, in a folder of this machine. What is stored counts
 * only at the `position` that it was stored at, so a task that has moved on finds nothing stale.
 */
export class Checkpoint {
  constructor(
    readonly dir: string,
    readonly position: string,
  ) {}

  /** What is stored for `step`, or else the result of `work`, which is then stored. */
  async once<Value>(step: string, schema: z.ZodType<Value>, work: () => Promise<Value>): Promise<Value> {
    return this.find(step, schema) ?? this.put(step, await work());
  }

  find<Value>(step: string, schema: z.ZodType<Value>): Value | null {
    const stored = loadJson(this.#fileOf(step), z.object({ position: z.literal(this.position), value: schema }));
    return stored?.value ?? null;
  }

  /** It is on the disk when this returns. */
  put<Value>(step: string, value: Value): Value {
    saveJson(this.#fileOf(step), { position: this.position, value });
    return value;
  }

  clear(): void {
    remove(this.dir);
  }

  #fileOf(step: string): string {
    return join(this.dir, `${hashOf(step)}.json`);
  }
}
