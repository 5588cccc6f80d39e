import type { Remote } from "../../base/git/remote.ts";
import type { MemoryCommand } from "../../task/steering/hear.ts";
import { forget, once, remember } from "../pure/commands.ts";
import { MemoryBranch } from "./branch.ts";

/** Applies a writer's `/loop remember` or `/loop forget`, once for each key. The reply is plain text. */
export function applyMemoryCommand(remote: Remote, { verb, text, by, key, url }: MemoryCommand): Promise<string> {
  const [command, subject] = verb === "remember" ? [remember, "Remember an entry"] : [forget, "Archive an entry"];
  return new MemoryBranch(remote).update(new Date().toISOString(), subject, (draft) =>
    once(draft, key, () => command(draft, text, { by, url: url || undefined })),
  );
}
