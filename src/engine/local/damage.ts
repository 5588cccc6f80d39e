// Finds what a power cut, or a `git gc --prune=now` beside a task, has done to local tasks and the local memory.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { inflateSync } from "node:zlib";
import { InputError } from "../base/errors.ts";
import { Git } from "../base/git/git.ts";
import { entriesOf } from "../base/system/disk.ts";
import { oneLine } from "../base/text/text.ts";
import { LedgerCommit, NewerLedgerError } from "../ledger/layout.ts";
import type { LedgerRecord } from "../records/records.ts";
import { branchRef, experimentBranch, ledgerBranch } from "../records/refs.ts";
import { BRANCHES, CANDIDATES, type LocalRepository } from "./repository.ts";

/**
 * Captures the local task, or the memory, that a ref belongs to. An issue's task is not matched, since GitHub holds its
 * record.
 */
const OWNER = /^refs\/(?:heads\/loopwright\/(?:ledger\/|task-|(?=memory$))|loopwright\/)(memory$|local-\d+(?=\/|$))/;
/** A larger loose object is taken to be whole, so that a project's own large files cost no time. */
const LARGEST_CHECKED_BYTES = 4_000_000;
/** What git says when the objects may be whole, and this machine cannot read them. */
const MACHINE_FAULT =
  /Permission denied|not permitted|Too many open files|out of memory|Cannot allocate|Input\/output/i;

export const MEMORY = "memory";
export const RUN_FIX = 'Run "loopwright doctor --fix".';
export const DAMAGED = `Loopwright's record in this repository is damaged. ${RUN_FIX}`;

/** The commit of each ref, or null where its file cannot be read. */
export type Refs = Map<string, string | null>;

export interface Reading {
  records: LedgerRecord[];
  /** The project's commit that the task started from, if that is whole. */
  base: string | undefined;
  head: string;
}

/** The repository, read in ways that work when refs and objects are broken. An owner is a local task or the memory. */
export class Storage {
  readonly dir: string;
  readonly git: Git;

  constructor({ remote, host }: LocalRepository) {
    this.dir = remote.url;
    this.git = new Git(this.dir, { ...host.env, GIT_NO_LAZY_FETCH: "1" });
  }

  async refsByOwner(folders = [BRANCHES, CANDIDATES]): Promise<Map<string, Refs>> {
    // Git lists no ref whose file is empty, so the files are listed too.
    const files = folders.flatMap((folder) => this.#filesUnder(folder));
    const listed = await this.lines(["for-each-ref", "--format=%(refname) %(objectname)", ...folders]);
    const owners = new Map<string, Refs>();
    for (const [ref = "", sha = null] of [...files, ...listed].map((line) => line.split(" "))) {
      const owner = OWNER.exec(ref)?.[1];
      if (owner && !ref.endsWith(".lock")) owners.set(owner, (owners.get(owner) ?? new Map()).set(ref, sha));
    }
    return owners;
  }

  /** The files of loose objects that are empty, cut short or overwritten, relative to the git folder. */
  unreadableObjects(): string[] {
    const folders = entriesOf(join(this.dir, "objects")).filter((name) => /^[0-9a-f]{2}$/.test(name));
    return folders
      .flatMap((folder) => entriesOf(join(this.dir, "objects", folder)).map((name) => `objects/${folder}/${name}`))
      .filter((path) => /\/[0-9a-f]{38}$/.test(path) && isUnreadable(join(this.dir, path)));
  }

  /** Whether `commits` and all that they reach are there. The project's history from `base` back is not looked at. */
  async isWhole(commits: (string | null)[], base?: string, options: string[] = []): Promise<boolean> {
    if (commits.includes(null)) return false;
    const input = [...commits, ...(base ? [`^${base}`] : [])].map((line) => `${line}\n`).join("");
    const walk = ["rev-list", "--objects", "--quiet", "--missing=allow-promisor", ...options, "--stdin"];
    const { code, stderr } = await this.git.run(walk, { input });
    if (code !== null && !MACHINE_FAULT.test(stderr)) return code === 0;
    throw new InputError(
      `Git could not check the repository: ${oneLine(stderr, 300) || "it was killed"}. Correct that, and try again.`,
    );
  }

  /** The commits in a ref's reflog. Git fails on a missing one just as it does on the ref's own commit. */
  logged(ref: string): string[] {
    const file = join(this.dir, "logs", ref);
    return (existsSync(file) && readFileSync(file, "utf8").match(/\b(?!0{40})[0-9a-f]{40}(?= )/g)) || [];
  }

  /** Null if a record or the intent cannot be read. A newer version's ledger throws. */
  async readLedger(sha: string): Promise<Reading | null> {
    const commit = new LedgerCommit(this.git, sha);
    try {
      const { head } = (await commit.state()).branch;
      const [records] = await Promise.all([commit.records(), commit.intent()]);
      if (records[0]?.type !== "started") return null;
      const base = records[0].base.sha;
      return { records, head, base: (await this.isWhole([base], undefined, ["--no-walk"])) ? base : undefined };
    } catch (error) {
      if (error instanceof NewerLedgerError) throw error;
      const isLost = !(await this.isWhole([sha], undefined, ["--no-walk"])) || this.unreadableObjects().length > 0;
      if (isLost || error instanceof InputError) return null;
      throw error;
    }
  }

  async isDamaged(owner: string, refs: Refs): Promise<boolean> {
    const tip = refs.get(branchRef(ledgerBranch(owner)));
    const ledger = tip ? await this.readLedger(tip) : undefined;
    if (ledger === null) return true;
    const commits = [...refs].flatMap(([ref, sha]) => [sha, ...this.logged(ref)]);
    // A finished task's branch may have been deleted, and git may then have dropped its commits.
    if (ledger && refs.has(branchRef(experimentBranch(owner)))) commits.push(ledger.head);
    return !(await this.isWhole(commits, ledger?.base));
  }

  /** The lock files that an interrupted git left beside the owner's refs. */
  locksOf(owner: string): string[] {
    return [BRANCHES, CANDIDATES]
      .flatMap((folder) => this.#filesUnder(folder))
      .filter((path) => path.endsWith(".lock") && OWNER.exec(path.slice(0, -".lock".length))?.[1] === owner);
  }

  lines(args: string[], input: string[] = []): Promise<string[]> {
    return this.git.lines(args, { input: input.map((line) => `${line}\n`).join("") });
  }

  #filesUnder(path: string): string[] {
    const full = join(this.dir, path);
    if (!existsSync(`${full}/`)) return [];
    return readdirSync(full, { withFileTypes: true }).flatMap((entry) =>
      entry.isDirectory() ? this.#filesUnder(`${path}/${entry.name}`) : `${path}/${entry.name}`,
    );
  }
}

function isUnreadable(file: string): boolean {
  try {
    if (statSync(file).size > LARGEST_CHECKED_BYTES) return false;
    inflateSync(readFileSync(file), { maxOutputLength: 10 * LARGEST_CHECKED_BYTES });
    return false;
  } catch (error) {
    // Only zlib's errors mean damage. Another error may only mean that git has packed the object meanwhile.
    return ["Z_BUF_ERROR", "Z_DATA_ERROR"].includes((error as NodeJS.ErrnoException).code ?? "");
  }
}

/** Checks only the branch tips, so every command can afford it. Git skips an empty ref, which would hide its task. */
export async function requireWholeBranches(repo: LocalRepository): Promise<void> {
  const storage = new Storage(repo);
  const tips = [...(await storage.refsByOwner([BRANCHES])).values()].flatMap((refs) => [...refs.values()]);
  if (tips.length > 0 && !(await storage.isWhole(tips, undefined, ["--no-walk", "--filter=tree:1"])))
    throw new InputError(DAMAGED);
}

/**
 * Checks every object of `task`, or of all tasks. Any unreadable object counts, since git never rewrites one that
 * exists.
 */
export async function isDamaged(repo: LocalRepository, task?: string): Promise<boolean> {
  const storage = new Storage(repo);
  for (const [owner, refs] of await storage.refsByOwner())
    if (owner === (task ?? owner) && (await storage.isDamaged(owner, refs))) return true;
  return storage.unreadableObjects().length > 0;
}
