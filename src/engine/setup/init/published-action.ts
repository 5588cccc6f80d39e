import { InputError, messageOf } from "../../base/errors.ts";
import { Git } from "../../base/git/git.ts";
import type { Environment } from "../../base/system/process.ts";
import { PUBLISHED_ACTION } from "../pure/installed/manifest.ts";

const LOOKUP_TIMEOUT_MS = 20_000;
/** GitHub asks for a login both for a private repository and for one that does not exist. */
const REFUSED = /not found|could not read Username|Authentication failed|error: 40[134]/i;

/** Refuses an action that the server says is not there. Returns a note if it could not be looked up. */
export async function checkPublished(action: string, env: Environment): Promise<string | null> {
  const [, repository, ref] = PUBLISHED_ACTION.exec(action) ?? [];
  if (!repository || !ref) {
    throw new InputError(`--action is "${action}". Write OWNER/REPO@REF, or "vendor" to copy the action in.`);
  }
  const url = `${(env.GITHUB_SERVER_URL || "https://github.com").replace(/\/$/, "")}/${repository}.git`;
  const isCommit = /^[0-9a-f]{40}$/.test(ref);
  let refs: string;
  try {
    refs = await new Git(null, env).text(["ls-remote", "--heads", "--tags", url], { timeoutMs: LOOKUP_TIMEOUT_MS });
  } catch (error) {
    if (isCommit || !REFUSED.test(messageOf(error))) return `${url} could not be read, so ${action} is unchecked.`;
    throw new InputError(
      `${url} does not exist, or git has no login for it. Correct --action, or name a full commit SHA, which is taken on trust.`,
    );
  }
  if (isCommit || refs.split("\n").some((line) => line.replace(/^\w+\trefs\/\w+\//, "") === ref)) return null;
  throw new InputError(`${repository} has no tag or branch "${ref}". Correct --action.`);
}
