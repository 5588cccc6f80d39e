import { existsSync } from "node:fs";
import { appendFile, mkdir, rename, rm } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { locksUnder } from "../../ledger/stale-locks.ts";
import { type Environment, run } from "../system/process.ts";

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

const READ_TIMEOUT_MS = 20 * 60_000;

export const AUTHOR = { name: "Loopwright", email: "loopwright@noreply.invalid" };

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

/** These would point git at another repository, as they do when we are started from a hook. */
const REPOSITORY_VARIABLES =
  /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|NAMESPACE|PREFIX|SHALLOW_FILE|GRAFT_FILE|QUARANTINE_PATH|CONFIG_PARAMETERS|TRACE\w*|CURL_VERBOSE|LFS_SKIP_SMUDGE|\w+_PATHSPECS)$/;

/** The user's global configuration still gives proxies and certificates, but nothing that runs or rewrites. */
const STORE_CONFIG = `
[core]
  hooksPath = /dev/null
  fsmonitor = false
  autocrlf = false
  safecrlf = false
  attributesFile = /dev/null
  excludesFile = /dev/null
  trustctime = true
  checkStat = default
  ignoreStat = false
  splitIndex = false
  sparseCheckout = false
[gc]
  autoDetach = false
[maintenance]
  autoDetach = false
[protocol]
  version = 2
[push]
  gpgSign = false
  negotiate = false
[submodule]
  recurse = false
`;

/** Local git plumbing on one repository. It does not go through simple-git, which adds 50 ms to a silent command. */
export class Git {
  readonly env: Record<string, string>;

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
      ...(dir && { GIT_DIR: dir }),
      LC_ALL: "C",
      GIT_TERMINAL_PROMPT: "0",
      GIT_AUTHOR_NAME: AUTHOR.name,
      GIT_AUTHOR_EMAIL: AUTHOR.email,
      GIT_COMMITTER_NAME: AUTHOR.name,
      GIT_COMMITTER_EMAIL: AUTHOR.email,
    };
  }

  async bytes(args: string[], { input, env, cwd, accept = [], timeoutMs, signal }: GitOptions = {}): Promise<Buffer> {
    const { code, stdout, stderr } = await run(["git", ...args], {
      cwd: cwd ?? this.dir ?? "/",
      env: { ...this.env, ...env },
      input,
      timeoutMs,
      signal,
      // A git that outlived us would go on writing in a workspace that the next process has taken.
      diesWithUs: env?.GIT_WORK_TREE !== undefined,
    });
    // Older versions answer "missing" when they fail to fetch an object, and only complain.
    const fetchFailed = args[0] === "cat-file" && stderr.includes("fatal:");
    if (code !== null && ((code === 0 && !fetchFailed) || accept.includes(code))) return stdout;
    throw new Error(`git ${args[0]} failed: ${stderr.trim() || `exit code ${code}`}`);
  }

  async text(args: string[], options?: GitOptions): Promise<string> {
    return (await this.bytes(args, options)).toString().trimEnd();
  }

  /** The entries of output that was asked for with `-z`. */
  async list(args: string[], options?: GitOptions): Promise<string[]> {
    return (await this.bytes(args, options)).toString().split("\0").filter(Boolean);
  }

  /** The content of each object, such as `<commit>:<path>`, or null where there is none. One process reads all. */
  async read(objects: string[]): Promise<(Buffer | null)[]> {
    if (objects.length === 0) return [];
    // In a partial store this fetches, so it can stall or fail for a moment.
    const ask = () =>
      this.bytes(["cat-file", "--batch"], { input: `${objects.join("\n")}\n`, timeoutMs: READ_TIMEOUT_MS });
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

  commitTree(tree: string, parents: string[], message: string): Promise<string> {
    const args = ["commit-tree", "--no-gpg-sign", tree, ...parents.flatMap((parent) => ["-p", parent])];
    return this.text(args, { input: message });
  }
}

/**
 * Makes sure that `dir` is a bare repository of ours. The caller holds the store's lock, so a lock file of git's
 * can only be left over from a killed process.
 */
export async function prepareStore(dir: string, env: Environment, config: string): Promise<void> {
  if (existsSync(dir)) {
    const leftovers = [
      ...["shallow", "packed-refs", "config", "HEAD", "refs/fetched", "refs/pending"].map((name) => `${name}.lock`),
      ...locksUnder(dir, "refs/ledgers"),
    ];
    await Promise.all(leftovers.map((name) => rm(`${dir}/${name}`, { force: true })));
    return;
  }
  const draft = `${dir}.new`;
  await rm(draft, { recursive: true, force: true });
  await mkdir(draft, { recursive: true, mode: 0o700 });
  // Objects and lock files are handled here in these formats, whatever the person prefers for new repositories.
  await new Git(draft, env).text(["init", "--bare", "--quiet", "--template="], {
    env: { GIT_DEFAULT_HASH: "sha1", GIT_DEFAULT_REF_FORMAT: "files" },
  });
  await appendFile(`${draft}/config`, STORE_CONFIG + config);
  await rename(draft, dir);
}
