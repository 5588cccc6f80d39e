import { existsSync, mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { BlockedError, messageOf } from "../base/errors.ts";
import { Cache } from "../base/git/cache.ts";
import { Git, type GitOptions, patchCommand, type Remote } from "../base/git/git.ts";
import { flush, isWithin, remove } from "../base/system/disk.ts";
import { type CommitChange, type Replayed, replay } from "./replay.ts";
import { type History, historyOf } from "./scratch-history.ts";

const GITLINK = "160000";
const LFS_CONFIG = `[filter "lfs"]
  process = git-lfs filter-process
  clean = git-lfs clean -- %f
  smudge = git-lfs smudge -- %f
  required = true
[lfs]
  fetchexclude = ""
  fetchinclude = ""
  fetchrecentalways = false
`;

/** A commit as it appears on disk. Submodules are folded into its tree, so git never has a nested repository to enter. */
export interface Snapshot {
  commit: string;
  /** A commit with the folded tree; `commit` itself when there is no submodule. */
  folded: string;
  /** The object id of each file. */
  files: Map<string, string>;
  submodules: string[];
  /** The commits that its files come from: its own, and its submodules'. */
  parts: string[];
  /** The files that are left out of `files` and `folded`, and a commit that has them. */
  concealed: { paths: string[]; in: string };
}

export interface CommitLinks {
  tree: string;
  /** The first parent. A commit that was fetched has none here, since its history is not. */
  parent: string | undefined;
}

/** The remote does not have a commit, and neither does this machine, whose cache may have been rebuilt. */
export class LostCommitError extends Error {}

/** Where a repository's commits come from, and the person's checkout of it, if there is one. */
interface Source {
  url: string;
  checkout: string | null;
}

export const projectCache = ({ cacheDir, env, url }: Remote, refill = async () => {}): Cache =>
  new Cache(join(cacheDir, "project.git"), env, { origin: asUrl(url), config: LFS_CONFIG, refill });

const lfsFileOf = (gitDir: string, id: string): string =>
  join(gitDir, "lfs/objects", id.slice(0, 2), id.slice(2, 4), id);

/** This machine's copy of the project's code, with LFS objects and submodules. Steps can read it; it holds no ledger. */
export class Project {
  readonly dir: string;
  readonly git: Cache;
  readonly #origin: Source;
  #snapshots: Snapshot[] = [];
  /** Commits that are known to be here, with their LFS objects. */
  readonly #complete = new Set<string>();
  readonly #links = new Map<string, CommitLinks>();
  readonly #histories = new Map<string, History>();
  #usesLfs = false;

  constructor(
    readonly remote: Remote,
    readonly checkout: string | null,
    /** Committed files and folders that no snapshot shows. */
    readonly hidden: string[],
  ) {
    this.git = projectCache(remote, () => this.#refill());
    this.dir = this.git.dir;
    this.#origin = { url: remote.url, checkout };
  }

  async snapshot(commit: string): Promise<Snapshot> {
    const known = this.#snapshots.find((snapshot) => snapshot.commit === commit);
    const load = async () => this.#conceal(await this.#load(commit, this.#origin));
    const snapshot = known ?? (await (this.remote.isOffline ? load() : this.git.locked(load)));
    // The base, the baseline, the incumbent and the candidate.
    this.#snapshots = [snapshot, ...this.#snapshots.filter((other) => other !== snapshot)].slice(0, 4);
    return snapshot;
  }

  /** Fetches the commits in use into a rebuilt cache. One that was never pushed is gone. */
  async #refill(): Promise<void> {
    this.#complete.clear();
    this.#links.clear();
    for (const { commit } of this.#snapshots) {
      try {
        await this.#conceal(await this.#load(commit, this.#origin));
      } catch {
        this.#snapshots = this.#snapshots.filter((other) => other.commit !== commit);
      }
    }
  }

  /** What leads up to `tip`, which was fetched from the remote. */
  async history(tip: string): Promise<History> {
    const history = this.#histories.get(tip) ?? (await historyOf(this.remote, tip));
    this.#histories.set(tip, history);
    return history;
  }

  /** Commits `paths`, as they are in `workTree`, on top of `parent`. Null if that changes nothing. */
  async commit(parent: string, workTree: string, paths: string[], message: string): Promise<string | null> {
    await this.snapshot(parent);
    const tree = await this.inIndex(parent, workTree, async (options) => {
      const input = `${paths.join("\0")}\0`;
      await this.git.text(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], { ...options, input });
      return this.git.text(["write-tree"], options);
    });
    if (tree === (await this.treeOf(parent))) return null;
    const commit = await this.keep(tree, parent, message);
    this.#complete.add(commit);
    return commit;
  }

  /** Gives `work` the options for an index of its own that holds `commit`, over `workTree` or else an empty folder. */
  async inIndex<Result>(
    commit: string,
    workTree: string | null,
    work: (options: GitOptions) => Promise<Result>,
  ): Promise<Result> {
    // Outside the repository, so that a repair cannot empty the index between two commands.
    const dir = mkdtempSync(join(tmpdir(), "loopwright-index-"));
    const cwd = workTree ?? dir;
    const options = { cwd, env: { GIT_WORK_TREE: cwd, GIT_INDEX_FILE: join(dir, "index") } };
    try {
      await this.git.text(["read-tree", commit], options);
      return await work(options);
    } finally {
      remove(dir);
    }
  }

  /** Makes a commit that stays in the store. */
  async keep(tree: string, parent: string, message: string): Promise<string> {
    const commit = await this.git.commitTree(tree, [parent], message);
    // A killed process may have made the very same commit.
    await rm(join(this.dir, `refs/cache/${commit}.lock`), { force: true });
    await this.git.text(["update-ref", `refs/cache/${commit}`, commit]);
    this.#links.set(commit, { tree, parent });
    return commit;
  }

  async treeOf(commit: string): Promise<string> {
    if (!this.#complete.has(commit)) await this.snapshot(commit);
    return (await this.linksOf(commit)).tree;
  }

  /** For a commit that is in the cache. Its ancestors are read with it, since the steps' history needs them next. */
  async linksOf(commit: string): Promise<CommitLinks> {
    if (!this.#links.has(commit)) {
      const log = await this.git.lines(["rev-list", "--first-parent", "--format=%H %T %P", commit]);
      // Only git 2.33 and newer can leave out the line that names each commit.
      const rows = log.filter((line) => !line.startsWith("commit ")).map((line) => line.trim().split(" "));
      for (const [id = "", tree = "", parent] of rows) this.#links.set(id, { tree, parent });
    }
    const links = this.#links.get(commit);
    if (!links) throw new Error(`${commit} is not the full id of a commit.`);
    return links;
  }

  /** A commit of the cache's and its ancestors, back to the first that was fetched from the remote. */
  async chainOf(commit: string): Promise<string[]> {
    const chain: string[] = [];
    for (let id: string | undefined = commit; id; id = (await this.linksOf(id)).parent) chain.push(id);
    return chain;
  }

  /** The files of the LFS objects that these commits of the cache's hold. */
  async lfsFiles(commits: string[]): Promise<string[]> {
    const ids = new Set<string>();
    for (const commit of this.#usesLfs ? commits : [])
      for (const line of await this.git.lines(["lfs", "ls-files", "--long", commit])) ids.add(line.slice(0, 64));
    return [...ids].map((id) => lfsFileOf(this.dir, id)).filter(existsSync);
  }

  async replay(onto: string, changes: CommitChange[]): Promise<Replayed> {
    for (const commit of [onto, ...changes.flatMap(({ from, to }) => [from, to])]) await this.snapshot(commit);
    return this.inIndex(onto, null, (options) => replay(this.git, options, changes));
  }

  hides(path: string): boolean {
    return this.hidden.some((hidden) => isWithin(path, hidden));
  }

  /** Writes the hidden files of a snapshot under `folder`. */
  async writeConcealed({ concealed }: Snapshot, folder: string): Promise<void> {
    const input = concealed.paths.map((path) => `${path}\0`).join("");
    await this.inIndex(concealed.in, folder, (options) =>
      this.git.text(["checkout-index", "--force", "-z", "--stdin"], { ...options, input }),
    );
  }

  /** A push carries only LFS pointers, so the files that `commit` changed go ahead of it. */
  async uploadLfs(commit: string, parent: string): Promise<void> {
    await this.snapshot(parent);
    if (this.#complete.has(commit) && !this.#usesLfs) return;
    // This also finds damage to a commit that an earlier process made, which would fail every push of it.
    const patch = await this.git.text(patchCommand(parent, commit, "--text")).catch(async () => {
      await this.snapshot(commit);
      return this.git.text(patchCommand(parent, commit, "--text"));
    });
    if (!this.#usesLfs) return;
    const ids = [...patch.matchAll(/^\+oid sha256:([0-9a-f]{64})$/gm)].flatMap(([, id]) => id ?? []);
    const stored = ids.filter((id) => existsSync(lfsFileOf(this.dir, id)));
    if (stored.length > 0) await this.git.transfer(["lfs", "push", "--object-id", "origin", ...stored]);
    // git-lfs does not sync what it writes into a repository on this machine.
    for (const file of stored.map((id) => lfsFileOf(this.remote.url, id)).filter(existsSync)) flush(file);
  }

  async #load(commit: string, source: Source): Promise<Snapshot> {
    if (!this.#complete.has(commit) && !(await this.git.idOf(`refs/cache/${commit}`))) {
      if (this.remote.isOffline) throw new Error(`The commit ${commit} has not been sent here.`);
      await rm(join(this.dir, `refs/cache/${commit}.lock`), { force: true });
      const fetch = [
        "fetch",
        "--progress",
        "--depth=1",
        "--no-tags",
        "--",
        source.url,
        `${commit}:refs/cache/${commit}`,
      ];
      await this.git.transfer(fetch).catch((error: unknown) => {
        throw /not our ref/.test(messageOf(error)) ? new LostCommitError(messageOf(error)) : error;
      });
    }

    const files = new Map<string, string>();
    const links = new Map<string, string>();
    for (const entry of await this.git.list(["ls-tree", "-r", "-z", commit])) {
      const tab = entry.indexOf("\t");
      const [mode, , id = ""] = entry.slice(0, tab).split(" ");
      (mode === GITLINK ? links : files).set(entry.slice(tab + 1), id);
    }
    await this.#fetchLfs(commit, files, source);
    if (links.size === 0)
      return { commit, folded: commit, files, submodules: [], parts: [commit], concealed: { paths: [], in: commit } };

    const parts = new Map<string, Snapshot>();
    const urls = await this.#submoduleUrls(commit, files);
    for (const [path, id] of links) {
      const url = urls.get(path);
      // A link that .gitmodules does not describe is an empty folder in every clone.
      if (url === undefined) continue;
      const part = await this.#loadSubmodule(path, id, await this.#sourceOf(source, path, url));
      parts.set(path, part);
      for (const [name, blob] of part.files) files.set(`${path}/${name}`, blob);
    }
    const folded = await this.#fold(commit, [...links.keys()], parts, [commit]);
    const commits = [commit, ...[...parts.values()].flatMap((part) => part.parts)];
    return {
      commit,
      folded,
      files,
      submodules: [...links.keys()],
      parts: commits,
      concealed: { paths: [], in: folded },
    };
  }

  /** The result has no parent, so that its history does not lead back to what is hidden. */
  async #conceal(whole: Snapshot): Promise<Snapshot> {
    if (this.hidden.length === 0) return whole;
    const paths = [...whole.files.keys()].filter((path) => this.hides(path));
    const files = new Map([...whole.files].filter(([path]) => !this.hides(path)));
    return {
      ...whole,
      files,
      folded: await this.#fold(whole.folded, paths, new Map(), []),
      concealed: { paths, in: whole.folded },
    };
  }

  async #fold(commit: string, links: string[], parts: Map<string, Snapshot>, parents: string[]): Promise<string> {
    const tree = await this.inIndex(commit, null, async (options) => {
      const input = links.map((path) => `0 ${"0".repeat(commit.length)}\t${path}\0`).join("");
      await this.git.text(["update-index", "-z", "--index-info"], { ...options, input });
      for (const [path, part] of parts)
        await this.git.text(["read-tree", "-i", `--prefix=${path}/`, part.folded], options);
      return this.git.text(["write-tree"], options);
    });
    // With a fixed date, the commit has the same id when it is made again in a rebuilt cache.
    const date = "@0 +0000";
    return this.git.commitTree(tree, parents, "The scratch copy\n", {
      GIT_AUTHOR_DATE: date,
      GIT_COMMITTER_DATE: date,
    });
  }

  async #loadSubmodule(path: string, commit: string, source: Source): Promise<Snapshot> {
    try {
      return await this.#load(commit, source);
    } catch (error) {
      if (error instanceof BlockedError) throw error;
      throw new Error(`The submodule ${path} could not be fetched from ${source.url}. ${messageOf(error)}`);
    }
  }

  async #submoduleUrls(commit: string, files: Map<string, string>): Promise<Map<string, string | undefined>> {
    if (!files.has(".gitmodules")) return new Map();
    const entries = await this.git.list(["config", "-z", "--list", "--blob", `${commit}:.gitmodules`]);
    const values = new Map(
      entries.map((entry) => [entry.slice(0, entry.indexOf("\n")), entry.slice(entry.indexOf("\n") + 1)]),
    );
    const paths = [...values].filter(([key]) => key.endsWith(".path"));
    return new Map(paths.map(([key, path]) => [path, values.get(key.replace(/path$/, "url"))]));
  }

  async #sourceOf(parent: Source, path: string, url: string): Promise<Source> {
    const checkout = parent.checkout && join(parent.checkout, path);
    if (checkout && existsSync(join(checkout, ".git"))) {
      return {
        url: await new Git(null, this.remote.env).text(["rev-parse", "--absolute-git-dir"], { cwd: checkout }),
        checkout,
      };
    }
    if (!/^\.\.?\//.test(url)) return { url, checkout: null };
    // A relative address starts from where the parent came from.
    const options = { cwd: parent.checkout ?? "/", accept: [1] };
    const origin = parent.checkout
      ? (await new Git(null, this.remote.env).text(["config", "remote.origin.url"], options)) || parent.checkout
      : parent.url;
    const [, server = "", folder = origin] = /^(\w+:\/\/[^/]*|[^/]+:)(.*)$/.exec(origin) ?? [];
    return { url: server + resolve("/", folder, url), checkout: null };
  }

  async #fetchLfs(commit: string, files: Map<string, string>, source: Source): Promise<void> {
    const ids = [...files].filter(([path]) => /(^|\/)\.gitattributes$/.test(path)).map(([, id]) => id);
    if (!(await this.git.read(ids)).some((text) => /^[^#\n]*\sfilter=lfs/m.test(String(text)))) return;
    this.#usesLfs = true;
    if (this.#complete.has(commit)) return;
    if (!(await this.git.text(["lfs", "version"], { accept: [1] }))) {
      throw new BlockedError({
        reason: "The project uses Git LFS, which is not installed here.",
        fix: "Install it (apt install git-lfs).",
      });
    }
    if (this.remote.isOffline) return;
    // git-lfs looks for .lfsconfig in HEAD when there is no working tree.
    await this.git.text(["update-ref", "--no-deref", "HEAD", commit]);
    await this.git.transfer(["lfs", "fetch", source === this.#origin ? "origin" : asUrl(source.url), commit]);
    this.#complete.add(commit);
  }
}

const asUrl = (urlOrPath: string): string => (urlOrPath.startsWith("/") ? pathToFileURL(urlOrPath).href : urlOrPath);
