import { createHash } from "node:crypto";
import { rmSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { z } from "zod";
import { homeOf } from "../../engine/base/system/host.ts";
import { entriesOf } from "../../engine/base/system/paths.ts";
import { loadJson, saveJson } from "../../engine/base/system/private-file.ts";
import type { Environment } from "../../engine/base/system/process.ts";
import { entrySchema } from "./store.ts";

const receiptSchema = z.object({ projectDir: z.string(), ours: entrySchema, replaced: entrySchema.optional() });
export type Receipt = z.infer<typeof receiptSchema>;

/** What we registered in one store, by name. They are private, since a replaced entry may hold secrets. */
export class Receipts {
  readonly #dir: string;

  constructor(env: Environment, host: string, scope: string) {
    const state = env.XDG_STATE_HOME && isAbsolute(env.XDG_STATE_HOME) ? env.XDG_STATE_HOME : null;
    const digest = createHash("sha256").update(scope).digest("hex").slice(0, 16);
    this.#dir = join(state ?? join(homeOf(env), ".local/state"), "loopwright/mcp", `${host}-${digest}`);
  }

  names(): string[] {
    return entriesOf(this.#dir).flatMap((file) => /^(.+)\.json$/.exec(file)?.[1] ?? []);
  }

  get(name: string): Receipt | null {
    return loadJson(join(this.#dir, `${name}.json`), receiptSchema);
  }

  set(name: string, receipt: Receipt | null): void {
    const file = join(this.#dir, `${name}.json`);
    if (receipt) saveJson(file, receipt);
    else rmSync(file, { force: true });
  }
}
