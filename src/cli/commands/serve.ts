import { existsSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { siteOf } from "../../app/github/client.ts";
import { type Credentials, credentialsSchema, register } from "../../app/hosted/register.ts";
import { serve as runServer } from "../../app/hosted/server.ts";
import { WEBHOOK_PATH } from "../../app/hosted/webhook.ts";
import { InputError, messageOf } from "../../engine/base/errors.ts";
import { loadJson, saveJson } from "../../engine/base/system/disk.ts";
import { cacheRootOf, expandHome, homeOf } from "../../engine/base/system/host.ts";
import type { Environment } from "../../engine/base/system/process.ts";
import { EXIT } from "../session/drive.ts";

export interface ServeOptions {
  host: string;
  port: number;
  concurrency: number;
  credentials?: string;
  /** The address at which GitHub will reach the app. */
  register?: string;
  org?: string;
}

/** Returns the exit code. */
export async function serve(given: Environment, options: ServeOptions, signal: AbortSignal): Promise<number> {
  const file = options.credentials
    ? resolve(expandHome(options.credentials, given))
    : join(given.XDG_CONFIG_HOME || join(homeOf(given), ".config"), "loopwright", "app.json");
  if (options.register !== undefined) return registerApp(given, options, webhookUrlOf(options.register), file, signal);
  if (options.org) throw new InputError("--org is for --register. Add that, or leave --org out.");

  // If APP_ID is set, the saved credentials are ignored, since they may belong to another app.
  const saved = options.credentials || (!given.APP_ID && existsSync(file)) ? readCredentials(file) : null;
  const env = saved ? { ...given, GITHUB_SERVER_URL: saved.serverUrl, GITHUB_API_URL: saved.apiUrl } : given;
  const appId = saved?.appId ?? env.APP_ID;
  const webhookSecret = env.WEBHOOK_SECRET || saved?.webhookSecret;
  const privateKey = env.PRIVATE_KEY_PATH
    ? await readKey(env.PRIVATE_KEY_PATH)
    : env.PRIVATE_KEY?.replaceAll("\\n", "\n") || saved?.privateKey;
  if (!appId || !privateKey || !webhookSecret) {
    const missing = [
      !appId && "APP_ID",
      !privateKey && "PRIVATE_KEY (or PRIVATE_KEY_PATH)",
      !webhookSecret && "WEBHOOK_SECRET",
    ];
    throw new InputError(
      `Set ${missing.filter(Boolean).join(", ")} in the environment, from the GitHub App's settings page. To create an app, run "loopwright serve --register https://your.server".`,
    );
  }
  // Git has no use for the app's secrets.
  const { PRIVATE_KEY: _key, WEBHOOK_SECRET: _secret, ...forGit } = env;
  const site = siteOf(forGit, cacheRootOf(env));
  // A request that has stalled would keep the process alive.
  if (!(await runServer({ ...options, site, appId, privateKey, webhookSecret }, signal))) process.exit(EXIT.fault);
  return EXIT.ok;
}

async function registerApp(
  env: Environment,
  { org, port }: ServeOptions,
  webhookUrl: string,
  file: string,
  signal: AbortSignal,
): Promise<number> {
  if (existsSync(file))
    throw new InputError(
      `${file} already holds an app's credentials. Move it away, or name another file with --credentials.`,
    );
  try {
    // GitHub shows the key only once, so find out now whether it can be kept.
    saveJson(file, {});
    rmSync(file);
  } catch (error) {
    throw new InputError(`${file} cannot be written (${messageOf(error)}). Name another file with --credentials.`);
  }
  const say = (text: string) => void process.stdout.write(`${text}\n`);
  const installUrl = await register(
    {
      site: siteOf(env, cacheRootOf(env)),
      org,
      port,
      webhookUrl,
      // A name is unique on all of GitHub and at most 34 characters long. Its page lets the person change it.
      name: `Loopwright ${org ?? new URL(webhookUrl).hostname}`.slice(0, 34),
      onReady: (url) => say(`Open ${url} in a browser that is signed in to GitHub.`),
      save: (credentials) => saveJson(file, credentials),
    },
    signal,
  );
  if (installUrl === null) return EXIT.interrupted;
  say(`The app's credentials are in ${file}.\nInstall it at ${installUrl}, then run "loopwright serve".`);
  return EXIT.ok;
}

/** An address without a path gets WEBHOOK_PATH. One with a path is kept, since a proxy may serve it. */
function webhookUrlOf(text: string): string {
  const url = /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : null;
  if (!url)
    throw new InputError(
      `--register is "${text}". Give the address at which GitHub will reach the app, such as https://loop.example.org.`,
    );
  if (url.pathname === "/") url.pathname = WEBHOOK_PATH;
  return url.href;
}

function readCredentials(file: string): Credentials {
  const credentials = loadJson(file, credentialsSchema);
  if (credentials) return credentials;
  throw new InputError(
    `${file} cannot be read as an app's credentials. Give the file that "loopwright serve --register" wrote.`,
  );
}

const readKey = (path: string): Promise<string> =>
  readFile(path, "utf8").catch((error: unknown) => {
    throw new InputError(
      `PRIVATE_KEY_PATH cannot be read (${messageOf(error)}). Give the path of the app's .pem file.`,
    );
  });
