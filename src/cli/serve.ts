import { readFile } from "node:fs/promises";
import { cacheRootOf } from "../action/host.ts";
import { siteOf } from "../app/github/repository.ts";
import { serve as runServer } from "../app/server.ts";
import { InputError, messageOf } from "../core/errors.ts";
import type { Environment } from "../ledger/git.ts";

export async function serve(
  env: Environment,
  address: { host: string; port: number },
  signal: AbortSignal,
): Promise<void> {
  const { APP_ID: appId, WEBHOOK_SECRET: webhookSecret } = env;
  const privateKey = env.PRIVATE_KEY_PATH
    ? await readKey(env.PRIVATE_KEY_PATH)
    : env.PRIVATE_KEY?.replaceAll("\\n", "\n");
  if (!appId || !privateKey || !webhookSecret) {
    const missing = [
      !appId && "APP_ID",
      !privateKey && "PRIVATE_KEY (or PRIVATE_KEY_PATH)",
      !webhookSecret && "WEBHOOK_SECRET",
    ];
    throw new InputError(
      `Set ${missing.filter(Boolean).join(", ")} in the environment, from the GitHub App's settings page.`,
    );
  }
  await runServer({ site: siteOf(env, cacheRootOf(env)), appId, privateKey, webhookSecret, ...address }, signal);
}

async function readKey(path: string): Promise<string> {
  try {
    return await readFile(path, "utf8");
  } catch (error) {
    throw new InputError(
      `PRIVATE_KEY_PATH cannot be read (${messageOf(error)}). Give the path of the app's .pem file.`,
    );
  }
}
