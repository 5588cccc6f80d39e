import { join } from "node:path";
import { z } from "zod";
import { remove } from "../base/system/disk.ts";
import { loadJson, saveJson } from "../base/system/private-file.ts";
import { hashOf } from "../base/text/hash.ts";
import type { LaneState } from "../state/lane.ts";
import { positionOf, seatOf } from "./position.ts";

/** The finished steps of the work in flight on this machine, so that a kill never costs one twice. */
export class Receipts {
  readonly #dir: string;
  readonly #position: string;

  constructor(cacheDir: string, task: LaneState) {
    this.#dir = join(cacheDir, "receipts", task.id, seatOf(task));
    this.#position = hashOf(positionOf(task));
  }

  /** The receipt for `step`, or else the result of `work`, which gets one. */
  async once<Schema extends z.ZodType>(
    step: string,
    schema: Schema,
    work: () => Promise<z.infer<Schema>>,
  ): Promise<z.infer<Schema>> {
    const found = this.find(step, schema);
    if (found !== null) return found;
    const value = await work();
    this.put(step, value);
    return value;
  }

  find<Schema extends z.ZodType>(step: string, schema: Schema): z.infer<Schema> | null {
    const stored = loadJson(this.#fileOf(step), z.object({ position: z.literal(this.#position), value: z.unknown() }));
    return (stored && schema.safeParse(stored.value).data) ?? null;
  }

  put(step: string, value: unknown): void {
    saveJson(this.#fileOf(step), { position: this.#position, value });
  }

  clear(): void {
    remove(this.#dir);
  }

  #fileOf(step: string): string {
    return join(this.#dir, `${hashOf(step)}.json`);
  }
}
