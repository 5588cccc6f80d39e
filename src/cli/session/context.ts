import type { Environment } from "../../engine/base/system/process.ts";
import type { Session } from "./drive.ts";

/** What a group of commands is given when it adds itself to the program. */
export interface CommandContext {
  env: Environment;
  signal: AbortSignal;
  exit(code: number): void;
  /** As the person wrote it. It need not be a repository. */
  projectDir(): string;
  open(verbose?: boolean): Promise<Session>;
  /** Refuses inside a round. */
  openToWrite(verbose?: boolean): Promise<Session>;
}
