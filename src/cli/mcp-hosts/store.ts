import { createHash } from "node:crypto";
import { rmSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { z } from "zod";
import { entriesOf, loadJson, saveJson } from "../../engine/base/system/disk.ts";
import { homeOf } from "../../engine/base/system/host.ts";
import type { Environment } from "../../engine/base/system/process.ts";

export interface Server {
  command: string;
  args: string[];
}

export interface Place {
  projectDir: string;
  env: Environment;
}

/** A server's entry, in the host's own form. */
export const entrySchema = z.json();
export const tableSchema = z.record(z.string(), entrySchema);
export type Entry = z.infer<typeof entrySchema>;

/** Where one host keeps its MCP servers. Its functions throw an InputError for what a person can correct. */
export interface Store {
  /** For a sentence: "registered in ...". */
  where: string;
  /** The folder that the entries belong to: the project, or for a host with global entries, its own. */
  scope: string;
  /** What a person must still do before the host uses a new entry. */
  nextStep?: string;
  entryFor(server: Server): Entry;
  read(name: string): Promise<Entry | undefined>;
  /** Sets or, with undefined, removes an entry. After a failure the old one may be gone. */
  write(name: string, entry: Entry | undefined): Promise<void>;
  /** Whether `write` could put this entry back exactly. */
  canWrite(entry: Entry): boolean;
}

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
