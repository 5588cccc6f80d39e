import { statSync } from "node:fs";
import { readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../base/errors.ts";
import { Cache } from "../base/git/cache.ts";
import { AUTHOR, configVariables, Git, type Remote } from "../base/git/git.ts";
import { CHECKED_OUT, isAnswer, OBJECTS_LOST } from "../base/git/refusal.ts";
import { emptyFolder, flush } from "../base/system/disk.ts";
import { shellQuoted } from "../base/text/text.ts";
import { isTaskId, LAST_LEASE_REF, LEDGER_PREFIX } from "../records/refs.ts";
import { freeBranch } from "./checked-out.ts";
import { settleKilledPush } from "./stale-locks.ts";
import type { LedgerTip } from "./store.ts";

const TIP_ONLY = ["--verbose", "--depth=1", "--filter=blob:none", "--no-tags"];

/** As many ids as are sure to fit on a command line. */
const IDS_A_FETCH = 2000;

const LOCAL_PUSH_ATTEMPTS = 5;

const FAST_IMPORT = ["fast-import", "--quiet", "--force", "--date-format=now"];
const PUSH = [
  "push",
  "--atomic",
  "--porcelain",
  "--no-verify",
  "--no-thin",
  "--no-follow-tags",
  "--recurse-submodules=no",
];

/** Git hands none of its settings to the other end of a local transfer, so they go on that program's command line. */
const localEnd = (program: string, settings: [string, string][]): string =>
  ["exec git", ...settings.flatMap(([key, value]) => ["-c", shellQuoted(`${key}=${value}`)]), program].join(" ");
const LOCAL_UPLOAD = localEnd("upload-pack", [["uploadpack.allowFilter", "true"]]);

/** The variable that lets git read the objects of other repositories. */
const objectsIn = (...repositories: (string | undefined)[]): Record<string, string> => ({
  GIT_ALTERNATE_OBJECT_DIRECTORIES: repositories
    .flatMap((dir) => (dir ? JSON.stringify(join(dir, "objects")) : []))
    .join(":"),
});

/** The ledgers whose refs start with `prefix`. */
async function ledgerTips(git: Git, prefix: string): Promise<LedgerTip[]> {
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

/** The commit that each of the remote's refs matching one of `patterns` points at. */
export async function remoteRefs(git: Git, ...patterns: string[]): Promise<Map<string, string>> {
  // Without the option, the server lists the ref of every candidate too.
  const only = patterns.every((pattern) => pattern.startsWith("refs/heads/")) ? ["--heads"] : [];
  const listing = await git.transfer(["ls-remote", ...only, "origin", ...patterns]);
  return new Map([...listing.matchAll(/^(\w+)\t(.+)$/gm)].map(([, sha = "", ref = ""]) => [ref, sha]));
}

/** What `FAST_IMPORT` takes to make a commit that writes `files` over its parent's, and to print its id. */
function commitStream(parent: string | null, files: Record<string, string | Buffer>, subject: string): Buffer {
  const data = (content: string | Buffer) => [`data ${Buffer.byteLength(content)}\n`, content, "\n"];
  const stream = [
    "commit refs/pending\nmark :1\n",
    `committer ${AUTHOR.name} <${AUTHOR.email}> now\n`,
    // These branches hold no code, so a repository's own workflows have nothing to do on them.
    ...data(`${subject}\n\n[skip ci]\n`),
    parent ? `from ${parent}\n` : "",
    ...Object.entries(files).flatMap(([path, content]) => [`M 100644 inline ${quoted(path)}\n`, ...data(content)]),
    "\nget-mark :1\n",
  ];
  return Buffer.concat(stream.map((part) => Buffer.from(part)));
}

/** `fast-import` would store a path that git refuses to check out, and take a line break in one for a new command. */
function quoted(path: string): string {
  if (path.split("/").some((name) => /^(|\.|\.\.|\.git)$|\0/i.test(name))) throw new Error(`Git cannot store ${path}.`);
  return `"${path.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}

export interface PushOptions {
  /** Another repository that holds some of the commits. */
  objectsFrom?: string | undefined;
  /** The push also moves `LAST_LEASE_REF` to its first commit, and fails unless that ref is still here. Empty for none. */
  lastLease?: string | undefined;
}

/** The refspec and the option with which a push takes its turn among those that give out leases. */
function turnAfter(lastLease: string | undefined, [first = ""]: string[]): string[] {
  if (lastLease === undefined) return [];
  return [`--force-with-lease=${LAST_LEASE_REF}:${lastLease}`, `${first.split(":")[0]}:${LAST_LEASE_REF}`];
}

/** A small local repository that holds only the newest commits of a remote. */
export class FetchedStore {
  /** Where commits are read. */
  readonly git: Git;
  readonly dir: string;
  readonly #cache: Cache;
  readonly #isLocal: boolean;

  constructor(
    readonly remote: Remote,
    name: string,
  ) {
    this.dir = join(remote.cacheDir, `${name}.git`);
    this.#isLocal = /^(\/|file:)/.test(remote.url);
    this.#cache = new Cache(this.dir, remote.env, {
      origin: remote.url,
      config: remote.url.startsWith("/") ? `  uploadpack = ${LOCAL_UPLOAD}\n` : "",
      // Git then fetches whatever it is asked for and lacks.
      refill: () => this.#cache.text(["config", "remote.origin.promisor", "true"]),
    });
    this.git = this.#cache;
  }

  /** Fetches one commit, without history. Its files follow when they are read. Null if the remote has no such ref. */
  fetch(refOrSha: string): Promise<string | null> {
    return this.locked(async () => {
      try {
        await this.git.transfer(["fetch", ...TIP_ONLY, "--no-prune", "origin", `+${refOrSha}:refs/fetched`]);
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
        await this.git.transfer(["fetch", ...TIP_ONLY, "--prune", "origin", `+${LEDGER_PREFIX}*:refs/ledgers/*`]);
      } catch (error) {
        // A shallow fetch of a pattern that matches nothing fails without a word.
        const refs = await remoteRefs(this.git, `${LEDGER_PREFIX}*`).catch(() => null);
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
    const env = configVariables(git.env, [["fetch.negotiationAlgorithm", "noop"]]);
    while (missing.length > 0) {
      const fetch = [
        "fetch",
        "--filter=blob:none",
        "--no-tags",
        "--no-write-fetch-head",
        "origin",
        ...missing.splice(0, IDS_A_FETCH),
      ];
      await this.locked(() => git.transfer(fetch, { env }));
    }
  }

  /** Where one of the remote's refs is now. */
  async tipOf(ref: string): Promise<string | null> {
    return (await remoteRefs(this.git, ref)).get(ref) ?? null;
  }

  /** A commit that writes `files` over its parent's. The caller holds the lock. */
  commit(parent: string | null, files: Record<string, string | Buffer>, subject: string): Promise<string> {
    return this.git.text(FAST_IMPORT, { input: commitStream(parent, files, subject) });
  }

  /** Pushes all of `refspecs` and returns null, or none and returns what the remote said. The caller holds the lock. */
  async push(refspecs: string[], { objectsFrom, lastLease }: PushOptions = {}): Promise<string | null> {
    const env = objectsFrom ? await this.#borrow(objectsFrom) : {};
    const refusal = await this.send(this.git, [...refspecs, ...turnAfter(lastLease, refspecs)], env);
    const [sha = "", ref = ""] = refspecs[0]?.split(":") ?? [];
    if (refusal === null) await this.#saw(ref, sha);
    return refusal;
  }

  /** `settings` are for the receiving git, if it is on this machine. */
  protected async send(
    git: Git,
    refspecs: string[],
    env: Record<string, string>,
    settings: [string, string][] = [],
  ): Promise<string | null> {
    const { url } = this.remote;
    const local = this.#isLocal;
    if (url.startsWith("/")) await settleKilledPush(url);
    const receiver = local
      ? [`--receive-pack=${localEnd("receive-pack", [...(await git.durableSettings()), ...settings])}`]
      : [];
    try {
      const retries = !local && { mayPass: (output: string) => !isAnswer(output, local) };
      await git.transfer([...PUSH, ...receiver, "origin", ...refspecs], { env, local, ...retries });
      return null;
    } catch (error) {
      const output = messageOf(error);
      if (isAnswer(output, local)) return output;
      throw error;
    }
  }

  /** The newest commit of a ledger that any process on this machine has fetched or pushed, without asking the remote. */
  async knownTip(ref: string): Promise<string | null> {
    const [seen, sha = ""] = (await readFile(join(this.dir, "seen"), "utf8").catch(() => "")).split(" ");
    return seen === ref && /^[0-9a-f]{40}$/.test(sha) ? sha : null;
  }

  /** This machine's writers go one at a time, so that they race only with other machines. */
  locked<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#cache.locked(work);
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
    return { ...objectsIn(store), GIT_SHALLOW_FILE: file };
  }
}

/**
 * A remote that is a git folder on this machine needs no fetch, so it is read where it is. It is still written only by
 * a push. The store's own repository borrows its objects, and holds nothing but the commit that is about to be pushed.
 */
export class InPlaceStore extends FetchedStore {
  override readonly git = new Git(this.remote.url, { ...this.remote.env, GIT_NO_REPLACE_OBJECTS: "1" });
  /** Not a `Cache`, since `git fsck` would take the borrowed objects for missing. */
  readonly #drafts = new Git(this.dir, this.remote.env);

  override fetch(refOrSha: string): Promise<string | null> {
    return this.git.idOf(refOrSha.startsWith("refs/") ? refOrSha : `${refOrSha}^{commit}`);
  }

  override tipOf(ref: string): Promise<string | null> {
    return this.git.idOf(ref);
  }

  override knownTip(ref: string): Promise<string | null> {
    return this.git.idOf(ref);
  }

  override fetchLedgers(): Promise<LedgerTip[]> {
    return ledgerTips(this.git, LEDGER_PREFIX);
  }

  override async commit(
    parent: string | null,
    files: Record<string, string | Buffer>,
    subject: string,
  ): Promise<string> {
    emptyFolder(join(this.dir, "objects"), ["pack"]);
    emptyFolder(join(this.dir, "refs"));
    return this.#drafts.text(FAST_IMPORT, { input: commitStream(parent, files, subject), env: this.#draftEnv() });
  }

  override async push(refspecs: string[], { objectsFrom, lastLease }: PushOptions = {}): Promise<string | null> {
    const refs = refspecs.map((refspec) => refspec.slice(refspec.indexOf(":") + 1));
    if (lastLease !== undefined) refs.push(LAST_LEASE_REF);
    // A power cut can leave this ref's file empty. It holds no record, and git would refuse every push over it.
    const lastLeaseFile = join(this.remote.url, LAST_LEASE_REF);
    if (statSync(lastLeaseFile, { throwIfNoEntry: false })?.size === 0) await rm(lastLeaseFile, { force: true });
    // Every round leaves a ref, and a push would otherwise list and read them all.
    const hidden = ["refs/loopwright", ...refs.map((ref) => `!${ref}`)];
    const settings = hidden.map((pattern): [string, string] => ["receive.hideRefs", pattern]);
    // The check for garbage starts two more processes, and acts only on thousands of objects. One push in 16 is enough.
    if (!refspecs[0]?.startsWith("0")) settings.push(["receive.autogc", "false"]);
    // The person's own setting could let the push rewrite their files, or move the branch under them.
    settings.push(["receive.denyCurrentBranch", "refuse"]);
    const env = this.#draftEnv(objectsFrom);
    let refusal: string | null;
    for (let attempt = 1; ; attempt++) {
      for (const [to = "", ref = ""] of refspecs.map((refspec) => refspec.split(":")))
        await freeBranch(this.remote.url, this.remote.env, ref, to, objectsIn(this.dir, objectsFrom));
      refusal = await this.send(this.#drafts, [...refspecs, ...turnAfter(lastLease, refspecs)], env, settings);
      // The person may have checked the branch out just now, or have git collect garbage.
      const mayPass = refusal !== null && (CHECKED_OUT.test(refusal) || OBJECTS_LOST.test(refusal));
      if (!mayPass || attempt === LOCAL_PUSH_ATTEMPTS) break;
      await sleep(100 * attempt);
    }
    // Git before 2.36 does not sync a ref's file, and none syncs its new name, without which a power cut would take back the push.
    const files = refs.map((ref) => join(this.remote.url, ref));
    for (const path of [...files, ...files.map(dirname)]) flush(path);
    return refusal;
  }

  #draftEnv(other?: string): Record<string, string> {
    const { url } = this.remote;
    return {
      ...objectsIn(url, other),
      GIT_SHALLOW_FILE: join(url, "shallow"),
      // Packs here last only until they are pushed, so they are not unpacked, searched for deltas or synced.
      ...configVariables(this.#drafts.env, [
        ["fastimport.unpackLimit", "0"],
        ["pack.window", "0"],
        ["core.fsync", "none"],
      ]),
    };
  }
}
