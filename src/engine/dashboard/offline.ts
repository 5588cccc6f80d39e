import { existsSync, statSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { formatSeconds } from "../base/duration.ts";
import { messageOf } from "../base/errors.ts";
import type { Git, Remote } from "../base/git/git.ts";
import { entriesOf } from "../base/system/disk.ts";
import { LOCK_SUFFIX, withLock } from "../base/system/lock.ts";
import { oneLine } from "../base/text/text.ts";
import { FetchedStore } from "../ledger/fetched-store.ts";
import { LedgerCommit } from "../ledger/layout.ts";
import type { FoundTask, LocalRepository } from "../local/repository.ts";
import { branchRef, isTaskId, LEDGER_PREFIX, MEMORY_BRANCH } from "../records/refs.ts";

const FETCH_EVERY_MS = 15_000;
/** For a remote that has no task, and the longest wait for one that cannot be reached. */
const SELDOM_MS = 120_000;
const ANSWER_MS = 20_000;
const TRANSFER_MS = 600_000;
const MEMORY = "memory";
/** Nobody is there to answer a fetch that runs in the background. */
const NO_DIALOGS = { GCM_INTERACTIVE: "never", SSH_ASKPASS_REQUIRE: "never" };

export interface Tip {
  sha: string;
  writtenMs: number;
}
/** By task, with the memory among them. */
type Tips = Map<string, Tip>;

/** It holds nothing but copies, and no other command uses it. */
const offlineDir = ({ remote }: LocalRepository): string => join(remote.cacheDir, "dashboard");

/** Returns whether there was anything to remove. */
export async function clearOffline(repo: LocalRepository): Promise<boolean> {
  const dir = offlineDir(repo);
  const names = entriesOf(dir).filter((name) => !name.endsWith(LOCK_SUFFIX));
  for (const name of names)
    await withLock(join(dir, name), () => rm(join(dir, name), { recursive: true, force: true }));
  return names.length > 0;
}

/** The newest commit of each of a remote's ledgers and of its memory, with all their files, so that they open offline. */
export class OfflineCopy {
  readonly #ledgers: FetchedStore;
  /** The commits of the rounds whose diffs have been looked at. */
  readonly #code: FetchedStore;
  #state: "connecting" | "online" | "offline" = "connecting";
  #reason: string | null = null;
  #dueMs = 0;
  #failures = 0;
  #tips: Tips | null = null;

  constructor(
    readonly name: string,
    remote: Remote,
    repo: LocalRepository,
    private readonly signal: AbortSignal,
  ) {
    const copy = { ...remote, env: { ...remote.env, ...NO_DIALOGS }, cacheDir: offlineDir(repo) };
    this.#ledgers = new FetchedStore(copy, `${basename(remote.cacheDir)}-ledgers`);
    this.#code = new FetchedStore(copy, `${basename(remote.cacheDir)}-code`);
  }

  get git(): Git {
    return this.#ledgers.git;
  }

  /** While offline, `reason` is git's, and `syncedMs` says when the copy was last up to date. */
  get state() {
    const synced = this.#state === "offline" ? statSync(this.#stamp, { throwIfNoEntry: false }) : undefined;
    return { name: this.name, state: this.#state, reason: this.#reason, syncedMs: synced?.mtimeMs ?? null };
  }

  async tasks(): Promise<FoundTask[]> {
    return [...(await this.#held())]
      .filter(([id]) => isTaskId(id))
      .map(([id, { sha, writtenMs }]) => ({
        id,
        commit: new LedgerCommit(this.git, sha),
        writtenMs,
        remoteName: this.name,
      }));
  }

  async memory(): Promise<Tip | undefined> {
    return (await this.#held()).get(MEMORY);
  }

  /** Never fails: a fault shows in `state`. */
  async syncIfDue(): Promise<void> {
    if (Date.now() < this.#dueMs) return;
    this.#dueMs = Number.POSITIVE_INFINITY;
    try {
      const count = await this.#ledgers.locked(() => this.#sync());
      [this.#state, this.#reason, this.#failures] = ["online", null, 0];
      this.#dueMs = Date.now() + (count > 0 ? FETCH_EVERY_MS : SELDOM_MS);
    } catch (error) {
      [this.#state, this.#reason] = ["offline", reasonOf(error)];
      this.#dueMs = Date.now() + Math.min(SELDOM_MS, FETCH_EVERY_MS * 2 ** this.#failures++);
    }
  }

  /** Runs a git command that reads `commits`. Their files are fetched as it needs them. */
  readCode(commits: string[], args: string[]): Promise<Buffer> {
    const { git } = this.#code;
    return this.#code.locked(async () => {
      const read = (env = {}) => this.#within(TRANSFER_MS, (signal) => git.bytes(args, { signal, env }));
      try {
        return await read({ GIT_ALLOW_PROTOCOL: "" });
      } catch {
        if (this.#state === "offline") throw new Error(`${this.name} cannot be reached`);
        const fetch = ["fetch", "--quiet", "--depth=1", "--filter=blob:none", "--no-tags", "origin", ...commits];
        await this.#within(TRANSFER_MS, (signal) => git.text(fetch, { signal }));
        return read();
      }
    });
  }

  get #stamp(): string {
    return join(this.#ledgers.dir, "synced");
  }

  /** Returns how many branches the remote has for us. While nothing changes, that takes one small request. */
  async #sync(): Promise<number> {
    const list = ["ls-remote", "--heads", "origin", `${LEDGER_PREFIX}*`, branchRef(MEMORY_BRANCH)];
    const listing = await this.#within(ANSWER_MS, (signal) => this.git.lines(list, { signal }));
    const theirs = listing
      .map((line) => line.split("\t"))
      .map(([sha, ref = ""]) => ({
        sha,
        ref,
        id: ref === branchRef(MEMORY_BRANCH) ? MEMORY : ref.slice(LEDGER_PREFIX.length),
      }))
      .filter(({ id, ref }) => ref === branchRef(MEMORY_BRANCH) || (ref.startsWith(LEDGER_PREFIX) && isTaskId(id)));
    const ours = await this.#list();
    const moved = theirs.filter(({ id, sha }) => ours.get(id)?.sha !== sha);
    const gone = [...ours.keys()].filter((held) => !theirs.some(({ id }) => id === held));
    if (moved.length > 0) {
      const input = moved.map(({ id, ref }) => `+${ref}:refs/ledgers/${id}\n`).join("");
      const fetch = ["fetch", "--quiet", "--depth=1", "--no-tags", "--stdin", "origin"];
      await this.#within(TRANSFER_MS, (signal) => this.git.text(fetch, { input, signal }));
    }
    if (gone.length > 0)
      await this.git.text(["update-ref", "--stdin"], {
        input: gone.map((id) => `delete refs/ledgers/${id}\n`).join(""),
      });
    this.#tips = moved.length + gone.length > 0 ? await this.#list() : ours;
    await writeFile(this.#stamp, "");
    return theirs.length;
  }

  async #held(): Promise<Tips> {
    // `--clear-offline` may remove the copy, and its stamp, while the dashboard runs.
    if (!existsSync(this.#stamp)) return new Map();
    this.#tips ??= await this.#list().catch(() => null);
    return this.#tips ?? new Map();
  }

  async #list(): Promise<Tips> {
    const format = "--format=%(refname:lstrip=2) %(objectname) %(committerdate:unix)";
    const lines = await this.git.lines(["for-each-ref", format, "refs/ledgers"]);
    return new Map(
      lines
        .map((line) => line.split(" "))
        .map(([id = "", sha = "", seconds]) => [id, { sha, writtenMs: Number(seconds) * 1000 }]),
    );
  }

  async #within<Result>(limitMs: number, work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const limit = AbortSignal.timeout(limitMs);
    try {
      return await work(AbortSignal.any([this.signal, limit]));
    } catch (error) {
      throw limit.aborted ? new Error(`no answer in ${formatSeconds(limitMs / 1000)}`) : error;
    }
  }
}

/** The error without the user part of any address, which may hold a token. */
export const reasonOf = (error: unknown): string => oneLine(messageOf(error).replace(/\/\/[^/\s]*@/g, "//"), 300);
