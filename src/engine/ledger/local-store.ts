import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Database, type RefUpdate } from "../base/git/database.ts";
import type { Remote } from "../base/git/remote.ts";
import { copyCommit, editTree, parentsIn } from "../base/git/trees.ts";
import { LEDGER_PREFIX } from "../records/refs.ts";
import { commitMessage, type FetchedStore, ledgerTips } from "./fetched-store.ts";
import { settleKilledPush } from "./stale-locks.ts";
import type { LedgerStore, LedgerTip } from "./store.ts";

/** Settings that change how objects are stored or received, or that make a repository incomplete. */
const SPECIAL =
  /^(core\.(sharedrepository|fsync\w*)|extensions\.(?!worktreeconfig)\w+|(receive|transfer|hook)\..*|remote\..*\.promisor)$/;
const RECEIVING_HOOKS = ["pre-receive", "update", "proc-receive", "post-receive", "post-update"];
/** How far back a branch's tip is looked for, before git is asked. */
const MAX_NEW_COMMITS = 64;

interface Repository {
  git: Database;
  hooksDir: string;
  /** The repositories that commits are copied from. */
  sources: Map<string, Database>;
}

const repositories = new WeakMap<Remote, Repository | null>();

/** Null if the remote has to be reached through `fetched`. */
export function localStore(fetched: FetchedStore): LedgerStore | null {
  const { remote } = fetched;
  if (!repositories.has(remote)) repositories.set(remote, ordinaryRepository(remote));
  const repository = repositories.get(remote);
  return repository ? new LocalStore(repository, fetched) : null;
}

/** Null unless the remote is a git folder of this user's, on this machine, with none of the special settings. */
function ordinaryRepository({ url, env }: Remote): Repository | null {
  if (!url.startsWith("/") || !existsSync(join(url, "objects")) || statSync(url).uid !== process.getuid?.())
    return null;
  const git = new Database(url, env);
  const ask = (...args: string[]) => spawnSync("git", args, { cwd: url, env: git.env, encoding: "utf8" });
  const { status, stdout } = ask("config", "--list", "--name-only");
  const names = status === 0 ? stdout.split("\n") : null;
  if (!names || names.some((name) => SPECIAL.test(name))) return null;
  const hooks = names.includes("core.hookspath") ? ask("config", "--path", "core.hookspath").stdout.trim() : "hooks";
  return { git, hooksDir: hooks.startsWith("/") ? hooks : join(url, hooks), sources: new Map() };
}

/**
 * A local task's ledger is read and written in the person's repository itself. A push and a fetch start ten
 * processes between them, which was most of a round's overhead. Whatever is out of the ordinary is still left to a push.
 */
class LocalStore implements LedgerStore {
  readonly git: Database;

  constructor(
    private readonly repository: Repository,
    private readonly pusher: FetchedStore,
  ) {
    this.git = repository.git;
  }

  fetch(refOrSha: string): Promise<string | null> {
    return this.git.idOf(refOrSha);
  }

  tipOf(ref: string): Promise<string | null> {
    return this.git.idOf(ref);
  }

  knownTip(ref: string): Promise<string | null> {
    return this.git.idOf(ref);
  }

  fetchLedgers(): Promise<LedgerTip[]> {
    return ledgerTips(this.git, LEDGER_PREFIX);
  }

  async commit(parent: string | null, files: Record<string, string | Buffer>, subject: string): Promise<string> {
    const blobs = Object.entries(files).map(
      ([path, content]) => [path, { mode: "100644", id: this.git.write("blob", Buffer.from(content)) }] as const,
    );
    const tree = await editTree(this.git, parent, new Map(blobs));
    return this.git.writeCommit(tree, parent ? [parent] : [], commitMessage(subject));
  }

  /** The first refspec is of a commit that `commit` has just made. */
  async push(refspecs: string[], objectsFrom?: string): Promise<string | null> {
    const { git, pusher } = this;
    await settleKilledPush(git.dir);
    const updates: RefUpdate[] = [];
    let ordinary = !RECEIVING_HOOKS.some((hook) => existsSync(join(this.repository.hooksDir, hook)));
    for (const refspec of refspecs) {
      const [to = "", ref = ""] = refspec.replace(/^\+/, "").split(":");
      if (objectsFrom) await copyCommit(this.#source(objectsFrom), git, to);
      if (refspec.startsWith("+")) {
        updates.push({ ref, to });
        continue;
      }
      const from = await git.idOf(ref);
      const first = updates.length === 0;
      const forward = from === null || (await this.#reaches(to, from, first ? 1 : MAX_NEW_COMMITS));
      if (first && !forward) return `!\t${refspec}\t[rejected] (fetch first)`;
      ordinary &&= forward && !isCheckedOut(git.dir, ref);
      updates.push({ ref, to, from });
    }
    const moved =
      ordinary &&
      (await git.updateRefs(updates).then(
        () => true,
        () => false,
      ));
    if (!moved) return pusher.locked(() => pusher.push(refspecs, git.dir));
    // A push does this every time. It acts on thousands of loose objects, so one time in 256 is enough.
    if (updates[0]?.to.startsWith("00")) await git.text(["maintenance", "run", "--auto", "--quiet"]).catch(() => {});
    return null;
  }

  /** The refs' transaction is the only lock that is needed. */
  locked<Result>(work: () => Promise<Result>): Promise<Result> {
    return work();
  }

  inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.pusher.inTurn(work);
  }

  async #reaches(commit: string | undefined, ancestor: string, steps: number): Promise<boolean> {
    if (commit === ancestor) return true;
    if (commit === undefined || steps === 0) return false;
    const [object] = await this.git.objects([commit]);
    return object ? this.#reaches(parentsIn(object.content)[0], ancestor, steps - 1) : false;
  }

  #source(dir: string): Database {
    const { sources } = this.repository;
    const source = sources.get(dir) ?? new Database(dir, this.pusher.remote.env);
    sources.set(dir, source);
    return source;
  }
}

/** In any working tree, or being rebased in one. */
function isCheckedOut(gitDir: string, ref: string): boolean {
  const linked = join(gitDir, "worktrees");
  const dirs = [gitDir, ...(existsSync(linked) ? readdirSync(linked).map((name) => join(linked, name)) : [])];
  return dirs
    .flatMap((dir) => ["HEAD", "rebase-merge/head-name", "rebase-apply/head-name"].map((name) => join(dir, name)))
    .some(
      (file) =>
        existsSync(file) &&
        readFileSync(file, "utf8")
          .trim()
          .replace(/^ref: /, "") === ref,
    );
}
