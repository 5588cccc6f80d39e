import { readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../base/errors.ts";
import { AUTHOR, Git, prepareStore } from "../base/git/git.ts";
import { listRefs, pushAtomically, type Remote, transfer } from "../base/git/remote.ts";
import { withLock } from "../base/system/lock.ts";
import { isTaskId, LEDGER_PREFIX } from "../records/refs.ts";
import type { LedgerTip } from "./store.ts";

const TIP_ONLY = ["--verbose", "--depth=1", "--filter=blob:none", "--no-tags"];

/** As many ids as are sure to fit on a command line. */
const IDS_A_FETCH = 2000;

/** These branches hold no code, so a repository's own workflows have nothing to do on them. */
export const commitMessage = (subject: string): string => `${subject}\n\n[skip ci]\n`;

/** The ledgers whose refs start with `prefix`. */
export async function ledgerTips(git: Git, prefix: string): Promise<LedgerTip[]> {
  const listing = await git.text(["for-each-ref", "--format=%(objectname) %(committerdate:unix) %(refname)", prefix]);
  return listing
    .split("\n")
    .map((line) => line.split(" "))
    .map(([sha = "", seconds, ref = ""]) => ({
      task: ref.slice(prefix.length),
      sha,
      writtenMs: Number(seconds) * 1000,
    }))
    .filter(({ task }) => isTaskId(task));
}

/** A small local repository that holds only the newest commits of a remote. */
export class FetchedStore {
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
        if (/couldn't find remote ref/.test(messageOf(error))) return this.#saw(refOrSha, null);
        throw error;
      }
      return this.#saw(refOrSha, await this.git.text(["rev-parse", "refs/fetched"]));
    });
  }

  /** Fetches the tip of every task's ledger, and `file` of each, in a few transfers however many there are. */
  async fetchLedgers(file?: string): Promise<LedgerTip[]> {
    const tips = await this.locked(async () => {
      try {
        await transfer(this.git, ["fetch", ...TIP_ONLY, "--prune", "origin", `+${LEDGER_PREFIX}*:refs/ledgers/*`]);
      } catch (error) {
        // A shallow fetch of a pattern that matches nothing fails without a word.
        const refs = await listRefs(this.git, "origin", `${LEDGER_PREFIX}*`).catch(() => null);
        if (refs?.size === 0) return [];
        throw error;
      }
      return ledgerTips(this.git, "refs/ledgers/");
    });
    if (tips.length > 0 && file !== undefined) await this.#fetchFromEachLedger(file);
    return tips;
  }

  async #fetchFromEachLedger(file: string): Promise<void> {
    const { git } = this;
    // Left to itself, git would fetch each missing file in a transfer of its own.
    const objects = await git.text(["rev-list", "--objects", "--missing=print", "--glob=refs/ledgers", "--", file]);
    const missing = objects.match(/(?<=^\?)\w+/gm) ?? [];
    // If we named the commits that we have, the server would take us to have their files too.
    const count = Number(git.env.GIT_CONFIG_COUNT ?? 0);
    const noHaves = {
      GIT_CONFIG_COUNT: String(count + 1),
      [`GIT_CONFIG_KEY_${count}`]: "fetch.negotiationAlgorithm",
      [`GIT_CONFIG_VALUE_${count}`]: "noop",
    };
    while (missing.length > 0) {
      const fetch = [
        "fetch",
        "--filter=blob:none",
        "--no-tags",
        "--no-write-fetch-head",
        "origin",
        ...missing.splice(0, IDS_A_FETCH),
      ];
      await this.locked(() => transfer(git, fetch, noHaves));
    }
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
      ...data(commitMessage(subject)),
      parent ? `from ${parent}\n` : "",
      ...Object.entries(files).flatMap(([path, content]) => [`M 100644 inline ${path}\n`, ...data(content)]),
      "\nget-mark :1\n",
    ];
    const input = Buffer.concat(stream.map((part) => Buffer.from(part)));
    return this.git.text(["fast-import", "--quiet", "--force", "--date-format=now"], { input });
  }

  /** As `pushAtomically`. `objectsFrom` is another repository that holds some of the commits. The caller holds the lock. */
  async push(refspecs: string[], objectsFrom?: string): Promise<string | null> {
    const env = objectsFrom ? await this.#borrow(objectsFrom) : {};
    const refusal = await pushAtomically(this.git, this.remote.url, refspecs, env);
    const [sha = "", ref = ""] = refspecs[0]?.split(":") ?? [];
    if (refusal === null) await this.#saw(ref, sha);
    return refusal;
  }

  /** The newest commit of a ledger that any process on this machine has fetched or pushed, without asking the remote. */
  async knownTip(ref: string): Promise<string | null> {
    const [seen, sha = ""] = (await readFile(join(this.dir, "seen"), "utf8").catch(() => "")).split(" ");
    return seen === ref && /^[0-9a-f]{40}$/.test(sha) ? sha : null;
  }

  /** This machine's writers go one at a time, so that they race only with other machines. */
  inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    return withLock(`${this.dir}.turn`, work);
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

  async #saw(ref: string, sha: string | null): Promise<string | null> {
    const file = join(this.dir, "seen");
    if (ref.startsWith(LEDGER_PREFIX)) await writeFile(file, `${ref} ${sha}`).catch(() => rm(file, { force: true }));
    return sha;
  }

  /** Lets one command see another store's objects, and where the history of either is cut off. */
  async #borrow(store: string): Promise<Record<string, string>> {
    const cuts = await Promise.all(
      [this.dir, store].map((dir) => readFile(join(dir, "shallow"), "utf8").catch(() => "")),
    );
    const file = join(this.dir, "shallow-with-borrowed");
    await writeFile(file, cuts.join(""));
    return { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(store, "objects")), GIT_SHALLOW_FILE: file };
  }
}
