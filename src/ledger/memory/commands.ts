import { forget, once, remember } from "../../core/memory/commands.ts";
import type { Remote } from "../remote.ts";
import { MemoryBranch } from "./branch.ts";

export interface MemoryCommand {
  verb: "remember" | "forget";
  /** What to remember, or the id to forget. */
  text: string;
  by: string;
  /** The same each time that one command is applied. */
  key: string;
  url?: string | null | undefined;
}

/** Applies a writer's `/loop remember` or `/loop forget`, once for each key. The reply is plain text. */
export function applyMemoryCommand(remote: Remote, { verb, text, by, key, url }: MemoryCommand): Promise<string> {
  const [command, subject] = verb === "remember" ? [remember, "Remember an entry"] : [forget, "Archive an entry"];
  return new MemoryBranch(remote).update(new Date().toISOString(), subject, (draft) =>
    once(draft, key, () => command(draft, text, { by, url: url || undefined })),
  );
}
