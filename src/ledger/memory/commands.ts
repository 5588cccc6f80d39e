import { forget, type MemoryCommand, once, remember } from "../../core/memory/commands.ts";
import type { Remote } from "../remote.ts";
import { MemoryBranch } from "./branch.ts";

/** Applies a writer's `/loop remember` or `/loop forget`, once for each key. The reply is plain text. */
export function applyMemoryCommand(remote: Remote, { verb, text, by, key, url }: MemoryCommand): Promise<string> {
  const [command, subject] = verb === "remember" ? [remember, "Remember an entry"] : [forget, "Archive an entry"];
  return new MemoryBranch(remote).update(new Date().toISOString(), subject, (draft) =>
    once(draft, key, () => command(draft, text, { by, url: url || undefined })),
  );
}
