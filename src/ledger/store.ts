import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../core/errors.ts";
import { isTaskId, LEDGER_PREFIX } from "../core/refs.ts";
import { AUTHOR, Git, prepareStore } from "./git.ts";
import { withLock } from "./lock.ts";
import { listRefs, type Remote, transfer } from "./remote.ts";

const TIP_ONLY = ["--verbose", "--depth=1", "--filter=blob:none", "--no-tags"];

export const MAX_PUSH_ATTEMPTS = 30;
/** After a lost race, so that the losers do not meet again. */
export const backOff = (attempt: number): Promise<void> => sleep(Math.random() * 50 * attempt);

/** A small local repository that holds only the newest commits of a remote. Ledgers and the memory each have one. */
export class Store {
  readonly git: Git;
  readonly dir: string;

  constructor(
    readonly remote: Remote,
    name: string,
  ) {
    this.dir = join(remote.cacheDir, `${name}.git`);
    this.git = new Git(this.dir, remote.env);
  }

  /** Fetches one commit, without history. Its files follow when they are read. Null if the remote has no such ref. */
  fetch(refOrSha: string): Promise<string | null> {
    return this.locked(async () => {
      try {
        await transfer(this.git, ["fetch", ...TIP_ONLY, "--no-prune", "origin", `+${refOrSha}:refs/fetched`]);
      } catch (error) {
        if (/couldn't find remote ref/.test(messageOf(error))) return null;
        throw error;
      }
      return this.git.text(["rev-parse", "refs/fetched"]);
    });
  }

  /** Fetches the tip of every task's ledger. */
  async fetchLedgers(): Promise<{ task: string; sha: string; writtenMs: number }[]> {
    const listing = await this.locked(async () => {
      await transfer(this.git, ["fetch", ...TIP_ONLY, "--prune", "origin", `+${LEDGER_PREFIX}*:refs/ledgers/*`]);
      const format = "--format=%(objectname) %(committerdate:unix) %(refname:lstrip=2)";
      return this.git.text(["for-each-ref", format, "refs/ledgers"]);
    });
    return listing
      .split("\n")
      .map((line) => line.split(" "))
      .map(([sha = "", seconds, task = ""]) => ({ task, sha, writtenMs: Number(seconds) * 1000 }))
      .filter(({ task }) => isTaskId(task));
  }

  /** Where one of the remote's branches is now. */
  async tipOf(ref: string): Promise<string | null> {
    return (await listRefs(this.git, "origin", ref)).get(ref) ?? null;
  }

  /** A commit that writes `files` over its parent's. The caller holds the lock. */
  commit(parent: string | null, files: Record<string, string | Buffer>, subject: string): Promise<string> {
    const data = (content: string | Buffer) => [`data ${Buffer.byteLength(content)}\n`, content, "\n"];
    const stream = [
      "commit refs/pending\nmark :1\n",
      `committer ${AUTHOR.name} <${AUTHOR.email}> now\n`,
      // These branches hold no code, so a repository's own workflows have nothing to do on them.
      ...data(`${subject}\n\n[skip ci]\n`),
      parent ? `from ${parent}\n` : "",
      ...Object.entries(files).flatMap(([path, content]) => [`M 100644 inline ${path}\n`, ...data(content)]),
      "\nget-mark :1\n",
    ];
    const input = Buffer.concat(stream.map((part) => Buffer.from(part)));
    return this.git.text(["fast-import", "--quiet", "--force", "--date-format=now"], { input });
  }

  locked<Result>(work: () => Promise<Result>): Promise<Result> {
    return withLock(this.dir, async () => {
      const { url, env } = this.remote;
      // A local repository serves partial fetches only when asked to.
      const local = url.startsWith("/") ? "  uploadpack = git -c uploadpack.allowFilter=true upload-pack\n" : "";
      await prepareStore(this.dir, env, `[remote "origin"]\n  url = ${JSON.stringify(url)}\n${local}`);
      return work();
    });
  }
}
