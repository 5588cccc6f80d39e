import { z } from "zod";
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
