import { appendFileSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../errors.ts";
import { flush, remove } from "../system/disk.ts";
import { withLock } from "../system/lock.ts";
import type { Environment } from "../system/process.ts";
import { Git, type GitOptions, type TransferOptions } from "./git.ts";

/** The user's global configuration still gives proxies and certificates, but nothing that runs or rewrites. */
const CONFIG = `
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

const LOCKED_FILES = ["shallow", "packed-refs", "config", "HEAD", "refs/fetched", "refs/pending"];
/** Failures that are common and say nothing about the cache, so they do not pay for a check of it. */
const ABOUT_THE_REMOTE = /^git ls-remote |couldn't find remote ref|\[rejected\]/;

/** Git's lock files in a folder of refs, relative to the repository. */
export function locksUnder(gitDir: string, folder: string): string[] {
  try {
    // Node's own recursion looks at each file, and there is one for every round.
    return readdirSync(join(gitDir, folder), { withFileTypes: true }).flatMap((entry) => {
      if (entry.isDirectory()) return locksUnder(gitDir, `${folder}/${entry.name}`);
      return entry.name.endsWith(".lock") ? [`${folder}/${entry.name}`] : [];
    });
  } catch {
    return [];
  }
}

/**
 * A bare repository of ours that holds copies from `origin`. When a command fails, `git fsck` checks it. A damaged one
 * is replaced by an empty one, `refill` brings back what its owner is using, and the command runs again.
 */
export class Cache extends Git {
  /** The folder's inode as this object last filled it. It changes when any process replaces the cache. */
  #filled: number | undefined;
  #refilling: Promise<unknown> = Promise.resolve();

  constructor(
    override readonly dir: string,
    inherited: Environment,
    private readonly options: { origin: string; config?: string; refill?: () => Promise<unknown> },
  ) {
    super(dir, inherited);
  }

  /** Makes the repository if need be, and runs `work` alone in it. `work` runs again if a repair cut it short. */
  locked<Result>(work: () => Promise<Result>): Promise<Result> {
    return withLock(this.dir, async () => {
      if (!this.#isSetUp()) await this.#replaceIf(async () => !this.#isSetUp());
      // Under our lock, a lock file of git's can only be left over from a killed process.
      for (const name of [...LOCKED_FILES.map((file) => `${file}.lock`), ...locksUnder(this.dir, "refs/ledgers")])
        rmSync(join(this.dir, name), { force: true });
      if (this.#filled === undefined) {
        this.#filled = this.#inode();
        // A partial clone with a ref to a damaged commit starts one fetch inside another without end, so look first.
        await this.bytes(["rev-list", "--no-walk", "--all", "--missing=allow-promisor", "--quiet"]);
      }
      const before = this.#inode();
      return work().catch((error: unknown) => (this.#inode() === before ? Promise.reject(error) : work()));
    });
  }

  override bytes(args: string[], options?: GitOptions): Promise<Buffer> {
    return this.#repairing(() => super.bytes(args, options), options?.signal);
  }

  override transfer(args: string[], options?: TransferOptions): Promise<string> {
    return this.#repairing(() => super.transfer(args, options));
  }

  /** An object that is asked for by its id was listed in a tree, so its absence is a failure. */
  override async read(objects: string[]): Promise<(Buffer | null)[]> {
    return this.#repairing(async () => {
      const contents = await super.read(objects);
      const lost = objects.find((name, index) => !contents[index] && /^(?!0+$)[0-9a-f]{40}$/.test(name));
      if (lost) throw new Error(`The repository ${this.dir} has no object ${lost}.`);
      return contents;
    });
  }

  async #repairing<Result>(command: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    const before = this.#filled;
    try {
      return await command();
    } catch (error) {
      if (before === undefined || signal?.aborted || ABOUT_THE_REMOTE.test(messageOf(error))) throw error;
      await this.#replaceIf(() => this.#isDamaged());
      const now = this.#inode();
      if (now === before) throw error;
      if (now !== this.#filled) {
        this.#filled = now;
        this.#refilling = this.options.refill?.() ?? Promise.resolve();
      }
      await this.#refilling;
      return command();
    }
  }

  #inode(): number | undefined {
    return statSync(this.dir, { throwIfNoEntry: false })?.ino;
  }

  /** `git fsck` does not notice an emptied configuration. */
  #isSetUp(): boolean {
    const has = (name: string) => statSync(join(this.dir, name), { throwIfNoEntry: false })?.size;
    return (
      Boolean(has("HEAD") && has("config")) && readFileSync(join(this.dir, "config"), "utf8").includes("[submodule]")
    );
  }

  async #isDamaged(): Promise<boolean> {
    if (!this.#isSetUp()) return true;
    // Malformed objects in the project's own history are no damage, and would come back with the next fetch.
    const complaints = async () => {
      const { code, stdout, stderr } = await this.run(["fsck", "--no-dangling", "--no-progress"]);
      const lines = code ? `${stdout}${stderr}`.split("\n") : [];
      return lines.filter((line) => line !== "" && !/^(notice:|(warning|error) in \w+ \w+: )/.test(line));
    };
    const first = await complaints();
    // What another lane writes during a check can look missing, but not twice.
    return first.length > 0 && (await complaints()).some((line) => first.includes(line));
  }

  /** It takes a lock of its own, since commands run both inside `locked` and outside it. */
  #replaceIf(isNeeded: () => Promise<boolean>): Promise<void> {
    const draft = `${this.dir}.new`;
    return withLock(draft, async () => {
      if (!(await isNeeded())) return;
      remove(draft);
      mkdirSync(draft, { recursive: true, mode: 0o700 });
      // Ids and lock files are handled here in these formats, whatever the person prefers for new repositories.
      await new Git(draft, this.env).text(["init", "--bare", "--quiet", "--template="], {
        env: { GIT_DEFAULT_HASH: "sha1", GIT_DEFAULT_REF_FORMAT: "files" },
      });
      const { origin, config = "" } = this.options;
      const text = `${CONFIG}[remote "origin"]\n  url = ${JSON.stringify(origin)}\n${config}`;
      appendFileSync(join(draft, "config"), text, { flush: true });
      flush(join(draft, "HEAD"));
      remove(this.dir);
      renameSync(draft, this.dir);
    });
  }
}
