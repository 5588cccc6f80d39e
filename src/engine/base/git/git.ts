import { createHash } from "node:crypto";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { simpleGit } from "simple-git";
import { messageOf, PassingFault } from "../errors.ts";
import { type Environment, type Ran, run } from "../system/process.ts";
import { isBefore } from "../text/text.ts";

export interface GitOptions {
  input?: string | Buffer;
  env?: Record<string, string>;
  cwd?: string;
  /** Exit codes other than 0 that are an answer rather than a fault. */
  accept?: number[];
  timeoutMs?: number;
  /** Ends git together with what it started, such as ssh. */
  signal?: AbortSignal;
}

export interface TransferOptions {
  env?: Record<string, string>;
  /** The other repository is on this machine, so Ctrl-C must not cut the transfer off. */
  local?: boolean;
  /** Whether a failure with this output is worth repeating. By default only a known fault of the network is. */
  mayPass?: (output: string) => boolean;
}

/** Older ones refuse `apply --cached --3way`, with which a change is replayed on another commit. */
export const LEAST_GIT = "2.32";

/**
 * Git then syncs each object before a ref names it. By default it syncs no loose object and no ref. Like git, this
 * relies on a file system that keeps renames in order, as ext4 does.
 */
const DURABLE: [string, string][] = [
  ["core.fsync", "objects,derived-metadata,reference"],
  // The default on macOS leaves the data in the drive's own cache.
  ["core.fsyncMethod", "fsync"],
];

export const AUTHOR = { name: "Loopwright", email: "loopwright@noreply.invalid" };

const READ_TIMEOUT_MS = 20 * 60_000;
const SILENCE_MS = 10 * 60_000;
const RETRY_DELAYS_MS = [1000, 4000, 15_000];

/** What git prints when a transfer may succeed if it is repeated. */
export const TRANSIENT =
  /error: (408|429|5\d\d)|HTTP (408|429|5\d\d)|could not resolve|failed to connect|couldn't connect|(connection|operation) (reset|timed out|timeout)|empty reply|early EOF|unexpected disconnect|internal server error|block timeout|recv failure|RPC failed; curl|CONNECT tunnel failed, response 5|code 5\d\d from proxy|CONNECT aborted|HTTP2 framing|gnutls(_handshake| recv)|SSL_(connect|read)|\.lock': File exists/i;

/** Where `core.worktree` is set, git takes its own folder for a part of the project, and would list only what is under that. */
export const LS_TREE = ["ls-tree", "--full-tree"];

/** The command for the patch between two commits. It runs no program that a configuration or an attribute names. */
export const patchCommand = (from: string, to: string, ...options: string[]): string[] => [
  "diff-tree",
  "-p",
  "--no-ext-diff",
  "--no-textconv",
  ...options,
  from,
  to,
];

/** The variables that add `settings` to the configuration that `env` already gives git. */
export function configVariables(env: Environment, settings: [string, string][]): Record<string, string> {
  const first = Number(env.GIT_CONFIG_COUNT ?? 0);
  const variables = settings.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${first + index}`, key],
    [`GIT_CONFIG_VALUE_${first + index}`, value],
  ]);
  return { ...Object.fromEntries(variables), GIT_CONFIG_COUNT: String(first + settings.length) };
}

/** These would point git at another repository, as they do when we are started from a hook. */
const REPOSITORY_VARIABLES =
  /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|NAMESPACE|PREFIX|SHALLOW_FILE|GRAFT_FILE|QUARANTINE_PATH|CONFIG_PARAMETERS|TRACE\w*|CURL_VERBOSE|LFS_SKIP_SMUDGE|\w+_PATHSPECS)$/;

/**
 * The one way to run git. Transfers over the network go through simple-git. Local commands do not, since it waits 50 ms
 * after each that prints nothing, and leaves git in the terminal's process group, where Ctrl-C cuts a write off.
 */
export class Git {
  readonly env: Record<string, string>;
  #version: string | undefined;

  /** Without `dir`, git finds the repository from the working directory of each call. */
  constructor(
    readonly dir: string | null,
    inherited: Environment,
  ) {
    const kept = Object.entries(inherited).flatMap(([name, value]) =>
      value === undefined || REPOSITORY_VARIABLES.test(name) ? [] : [[name, value] as const],
    );
    this.env = {
      ...Object.fromEntries(kept),
      ...configVariables(inherited, [...DURABLE, ["i18n.commitEncoding", "UTF-8"]]),
      ...(dir && { GIT_DIR: dir }),
      LC_ALL: "C",
      GIT_TERMINAL_PROMPT: "0",
      GIT_AUTHOR_NAME: AUTHOR.name,
      GIT_AUTHOR_EMAIL: AUTHOR.email,
      GIT_COMMITTER_NAME: AUTHOR.name,
      GIT_COMMITTER_EMAIL: AUTHOR.email,
    };
  }

  /** For a command whose failure is an answer. The others throw. */
  run(args: string[], { input, env, cwd, timeoutMs, signal }: GitOptions = {}): Promise<Ran> {
    return run(["git", ...args], {
      cwd: cwd ?? this.dir ?? "/",
      env: { ...this.env, ...env },
      input,
      timeoutMs,
      signal,
      // A git that outlived us would go on writing in a workspace that the next process has taken.
      diesWithUs: args[0] === "checkout-index" || (args[0] === "read-tree" && args.includes("-u")),
    });
  }

  async bytes(args: string[], options: GitOptions = {}): Promise<Buffer> {
    const { code, stdout, stderr } = await this.run(args, options);
    // `cat-file` calls an object missing, and exits with 0, when it cannot read or fetch it.
    const complained = args[0] === "cat-file" && /^(error|fatal):/m.test(stderr);
    if (code !== null && ((code === 0 && !complained) || options.accept?.includes(code))) return stdout;
    throw new Error(`git ${args[0]} failed: ${stderr.trim() || `exit code ${code}`}`);
  }

  async text(args: string[], options?: GitOptions): Promise<string> {
    return (await this.bytes(args, options)).toString().trimEnd();
  }

  async lines(args: string[], options?: GitOptions): Promise<string[]> {
    return (await this.text(args, options)).split("\n").filter(Boolean);
  }

  /** The entries of output that was asked for with `-z`. */
  async list(args: string[], options?: GitOptions): Promise<string[]> {
    return (await this.bytes(args, options)).toString().split("\0").filter(Boolean);
  }

  /** The content of each object, such as `<commit>:<path>`, or null where there is none. One process reads all. */
  async read(objects: string[]): Promise<(Buffer | null)[]> {
    if (objects.length === 0) return [];
    // A line break would be a second question, and every later answer would then belong to the one before.
    const input = objects.map((name) => `${name.includes("\n") ? "" : name}\n`).join("");
    const ask = () => this.bytes(["cat-file", "--batch"], { input, timeoutMs: READ_TIMEOUT_MS });
    // In a partial clone this fetches, so it can stall or fail for a moment.
    const output = await ask().catch(() => sleep(2000).then(ask));
    let at = 0;
    return objects.map(() => {
      const end = output.indexOf("\n", at);
      const size = /^[0-9a-f]+ \w+ (\d+)$/.exec(output.toString("utf8", at, end))?.[1];
      at = end + 1;
      if (size === undefined) return null;
      at += Number(size) + 1;
      return output.subarray(end + 1, at - 1);
    });
  }

  /** The id that a name such as a ref stands for, or null. */
  async idOf(name: string): Promise<string | null> {
    return (await this.text(["rev-parse", "--verify", "--quiet", name], { accept: [1] })) || null;
  }

  /** Git before 2.36, which Ubuntu 22.04 has, ignores `DURABLE`. It has a setting for objects, of which newer ones warn. */
  async durableSettings(): Promise<[string, string][]> {
    this.#version ??= /[\d.]+/.exec(String((await this.run(["--version"], { cwd: "/" })).stdout))?.[0] ?? "";
    return isBefore(this.#version, "2.36") ? [["core.fsyncObjectFiles", "true"]] : DURABLE;
  }

  async commitTree(
    tree: string,
    parents: string[],
    message: string,
    env: Record<string, string> = {},
  ): Promise<string> {
    const args = ["commit-tree", "--no-gpg-sign", tree, ...parents.flatMap((parent) => ["-p", parent])];
    const durable = configVariables(this.env, await this.durableSettings());
    return this.text(args, { input: message.replaceAll("\0", ""), env: { ...durable, ...env } });
  }

  /** A command that talks to another repository. It is repeated after a passing fault, and fails with all its output. */
  async transfer(args: string[], options: TransferOptions = {}): Promise<string> {
    const { env = {}, local = false, mayPass = (output) => TRANSIENT.test(output) } = options;
    for (let attempt = 0; ; attempt++) {
      try {
        if (!local) return await this.#overNetwork(args, { ...this.env, ...env });
        const { code, stdout, stderr } = await this.run(args, { env, timeoutMs: SILENCE_MS });
        if (code === 0) return stdout.toString();
        throw new Error(stdout + stderr);
      } catch (error) {
        const message = `git ${args[0]} failed:\n${messageOf(error)}`;
        if (!mayPass(message)) throw new Error(message);
        const delayMs = RETRY_DELAYS_MS[attempt];
        if (delayMs === undefined) throw local ? new Error(message) : new PassingFault(message);
        await sleep(delayMs);
      }
    }
  }

  /** It is cut off when it stalls. It keeps the terminal, where ssh may ask for a passphrase. */
  #overNetwork(args: string[], env: Record<string, string>): Promise<string> {
    return simpleGit({
      baseDir: this.dir ?? "/",
      // Both come from the user or from our own code, never from an issue or an agent.
      allowEnvironment: Object.keys(env),
      allowConfig: Object.entries(env).flatMap(([name, key]) => (name.startsWith("GIT_CONFIG_KEY_") ? [key] : [])),
      timeout: { block: SILENCE_MS },
      errors: (error, { exitCode, stdOut, stdErr }) => {
        if (error instanceof Error && exitCode < 0) return error;
        return exitCode === 0 ? undefined : Buffer.concat([...stdOut, ...stdErr]);
      },
    })
      .env(env)
      .raw(args);
  }
}

/** A repository to fetch from and push to, and this machine's cache of it. */
export interface Remote {
  /** An address on a server, or the path of a local repository. */
  url: string;
  /** What git needs to reach it. Credentials live only here, never on disk. */
  env: Environment;
  cacheDir: string;
  /** Whether the cache has been filled for us. Nothing is then fetched, locked or repaired, and `url` has only history. */
  isOffline?: boolean;
}

export function remoteAt(url: string, cacheRoot: string, env: Environment, token?: string): Remote {
  const name = basename(url.replace(/\/?\.git$/, ""))
    .replace(/[^\w.-]/g, "_")
    .slice(0, 40);
  const cacheDir = join(cacheRoot, `${name}-${createHash("sha256").update(url).digest("hex").slice(0, 12)}`);
  if (token === undefined) return { url, env, cacheDir };

  const { origin, hostname } = new URL(url);
  const settings: [string, string][] = [
    [`http.${origin}/.extraheader`, `Authorization: basic ${btoa(`x-access-token:${token}`)}`],
    // Submodules on the same host are reached with the token, however .gitmodules spells their address.
    [`url.${origin}/.insteadOf`, `git@${hostname}:`],
    [`url.${origin}/.insteadOf`, `ssh://git@${hostname}/`],
    ["credential.helper", ""],
  ];
  return { url, cacheDir, env: { ...env, ...configVariables(env, settings) } };
}
