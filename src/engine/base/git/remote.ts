import { createHash } from "node:crypto";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { simpleGit } from "simple-git";
import { settleKilledPush } from "../../ledger/stale-locks.ts";
import type { LedgerStore } from "../../ledger/store.ts";
import { BlockedError, messageOf, type Obstacle } from "../errors.ts";
import type { Environment } from "../system/process.ts";
import { oneLine } from "../text/inert.ts";
import type { Git } from "./git.ts";

const SILENCE_MS = 10 * 60_000;
const RETRY_DELAYS_MS = [1000, 4000, 15_000];
const TRANSIENT =
  /error: (408|429|5\d\d)|HTTP (408|429|5\d\d)|could not resolve|failed to connect|couldn't connect|connection (reset|timed out)|empty reply|early EOF|unexpected disconnect|internal server error|block timeout|recv failure|\.lock': File exists/i;
const FORBIDDEN = /error: 403|HTTP 403|Permission to .* denied|Write access to repository not granted/i;

/** A repository to fetch from and push to, and this machine's cache of it. */
export interface Remote {
  /** An address on a server, or the path of a local repository. */
  url: string;
  /** What git needs to reach it. Credentials live only here, never on disk. */
  env: Environment;
  cacheDir: string;
  /** Takes the place of git and the network for ledgers. */
  store?: LedgerStore;
}

export function remoteAt(url: string, cacheRoot: string, env: Environment, token?: string): Remote {
  const name = basename(url.replace(/\/?\.git$/, ""))
    .replace(/[^\w.-]/g, "_")
    .slice(0, 40);
  const cacheDir = join(cacheRoot, `${name}-${createHash("sha256").update(url).digest("hex").slice(0, 12)}`);
  if (token === undefined) return { url, env, cacheDir };

  const { origin, hostname } = new URL(url);
  const settings = [
    [`http.${origin}/.extraheader`, `Authorization: basic ${btoa(`x-access-token:${token}`)}`],
    // Submodules on the same host are reached with the token, however .gitmodules spells their address.
    [`url.${origin}/.insteadOf`, `git@${hostname}:`],
    [`url.${origin}/.insteadOf`, `ssh://git@${hostname}/`],
    ["credential.helper", ""],
  ];
  const first = Number(env.GIT_CONFIG_COUNT ?? 0);
  const variables = settings.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${first + index}`, key],
    [`GIT_CONFIG_VALUE_${first + index}`, value],
  ]);
  return {
    url,
    cacheDir,
    env: { ...env, ...Object.fromEntries(variables), GIT_CONFIG_COUNT: String(first + settings.length) },
  };
}

export const branchInTheWay = (name: string): Obstacle => ({
  reason: `A branch is called ${name}, and git cannot hold that beside a task's branches, ${name}/*.`,
  fix: `Rename it, as with "git branch -m ${name} my-${name.replace("/", "-")}".`,
});

/** The remote turned a push down for a reason of its own, such as a ruleset. */
export class PushRefused extends BlockedError {
  constructor(output: string) {
    const lines = output.split(/\r?\n/).map((line) => line.trimEnd());
    const said = lines
      .filter((line) => /^remote: *\S/.test(line) && !/Resolving deltas/.test(line))
      .map((line) => line.slice(7));
    const refs = lines.filter((line) => line.startsWith("!")).map((line) => line.replace(/^!\t[^:]*:/, ""));
    // GitHub does not say which branch it is.
    const [clash, name = "loopwright"] =
      /'refs\/heads\/(\S+)' exists; cannot create|directory file conflict/.exec(output) ?? [];
    super(
      clash
        ? { ...branchInTheWay(name), fix: `Rename ${name} on the remote.` }
        : /currently checked out/.test(output)
          ? {
              reason: "The task's branch is checked out, so it cannot be moved.",
              fix: "Check out another branch, or use git checkout --detach, then resume.",
            }
          : {
              reason: `The remote refused the push: ${oneLine([...said, ...refs].join(" ") || output, 700)}`,
              fix: "Let Loopwright write the branches loopwright/** and the refs refs/loopwright/**: exempt them from the rule, and give the workflow contents: write. A finished result waits on the runner.",
            },
    );
  }
}

/** A git command that uses the network. It is cut off when it stalls, and repeated after a passing fault. */
export async function transfer(git: Git, args: string[], extraEnv: Record<string, string> = {}): Promise<string> {
  const env = { ...git.env, ...extraEnv };
  const client = simpleGit({
    baseDir: git.dir ?? "/",
    // Both come from the user or from remoteAt, never from an issue or an agent.
    allowEnvironment: Object.keys(env),
    allowConfig: Object.entries(env).flatMap(([name, key]) => (name.startsWith("GIT_CONFIG_KEY_") ? [key] : [])),
    timeout: { block: SILENCE_MS },
    errors: (error, { exitCode, stdOut, stdErr }) =>
      error instanceof Error && exitCode < 0
        ? error
        : exitCode === 0
          ? undefined
          : Buffer.concat([...stdOut, ...stdErr]),
  }).env(env);
  for (let attempt = 0; ; attempt++) {
    try {
      return await client.raw(args);
    } catch (error) {
      const delayMs = RETRY_DELAYS_MS[attempt];
      if (delayMs === undefined || !TRANSIENT.test(messageOf(error)))
        throw new Error(`git ${args[0]} failed:\n${messageOf(error)}`);
      await sleep(delayMs);
    }
  }
}

/** The commit that each of the remote's refs matching `pattern` points at. */
export async function listRefs(git: Git, url: string, pattern: string): Promise<Map<string, string>> {
  const lines = (await transfer(git, ["ls-remote", "--heads", url, pattern])).split("\n").filter(Boolean);
  return new Map(lines.map((line) => [line.slice(line.indexOf("\t") + 1), line.slice(0, line.indexOf("\t"))]));
}

/** Pushes all of `refspecs` or none. Returns what the remote said if it took none, and null if it took all. */
export async function pushAtomically(
  git: Git,
  origin: string,
  refspecs: string[],
  env: Record<string, string>,
): Promise<string | null> {
  const options = [
    "--atomic",
    "--porcelain",
    "--no-verify",
    "--no-thin",
    "--no-follow-tags",
    "--recurse-submodules=no",
  ];
  if (origin.startsWith("/")) await settleKilledPush(origin);
  try {
    await transfer(git, ["push", ...options, "origin", ...refspecs], env);
    return null;
  } catch (error) {
    const output = messageOf(error);
    if (FORBIDDEN.test(output) || (/^!\t/m.test(output) && !TRANSIENT.test(output))) return output;
    throw error;
  }
}
