import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { BlockedError, messageOf } from "../base/errors.ts";
import { Database } from "../base/git/database.ts";
import { Git, patchCommand, prepareStore } from "../base/git/git.ts";
import { type Remote, transfer } from "../base/git/remote.ts";
import { editTree } from "../base/git/trees.ts";
import { withLock } from "../base/system/lock.ts";
import { isWithin } from "../base/system/paths.ts";
import { type History, historyOf } from "./history.ts";
import { snapshotAfter, storePlainly } from "./plain-commit.ts";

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
  /** The files that are left out of `files` and `folded`, and a commit that has them. */
  concealed: { paths: string[]; in: string };
}

/** Where a repository's commits come from, and the person's checkout of it, if there is one. */
interface Source {
  url: string;
  checkout: string | null;
}

/** This machine's copy of the project's code, with LFS objects and submodules. Steps can read it; it holds no ledger. */
export class Project {
  readonly dir: string;
  readonly git: Database;
  readonly #origin: Source;
  #snapshots: Snapshot[] = [];
  /** Commits whose LFS objects are known to be here. */
  readonly #complete = new Set<string>();
  readonly #histories = new Map<string, History>();
  #usesLfs = false;

  constructor(
    readonly remote: Remote,
    readonly checkout: string | null,
    /** Committed files and folders that no snapshot shows. */
    readonly hidden: string[],
  ) {
    this.dir = join(remote.cacheDir, "project.git");
    this.git = new Database(this.dir, remote.env);
    this.#origin = { url: remote.url, checkout };
  }

  async snapshot(commit: string): Promise<Snapshot> {
    const known = this.#snapshots.find((snapshot) => snapshot.commit === commit);
    const snapshot =
      known ??
      (await withLock(this.dir, async () => {
        const origin = `[remote "origin"]\n  url = ${JSON.stringify(asUrl(this.remote.url))}\n`;
        await prepareStore(this.dir, this.remote.env, origin + LFS_CONFIG);
        return this.#conceal(await this.#load(commit, this.#origin));
      }));
    return this.#remember(snapshot);
  }

  /** What leads up to `tip`, which was fetched from the remote. */
  async history(tip: string): Promise<History> {
    const history = this.#histories.get(tip) ?? (await historyOf(this.remote, tip));
    this.#histories.set(tip, history);
    return history;
  }

  #remember(snapshot: Snapshot): Snapshot {
    // The base, the baseline, the incumbent and the candidate.
    this.#snapshots = [snapshot, ...this.#snapshots.filter((other) => other !== snapshot)].slice(0, 4);
    return snapshot;
  }

  /** Commits `paths`, as they are in `workTree`, on top of `parent`. Null if that changes nothing. */
  async commit(parent: string, workTree: string, paths: string[], message: string): Promise<string | null> {
    const before = await this.snapshot(parent);
    const changes = storePlainly(this.git, before, workTree, paths);
    const tree = changes ? await editTree(this.git, parent, changes) : await this.#treeByIndex(parent, workTree, paths);
    if (tree === (await this.treeOf(parent))) return null;
    const commit = await this.keep(tree, parent, message);
    this.#complete.add(commit);
    if (changes && before.folded === parent) this.#remember(snapshotAfter(before, commit, changes));
    return commit;
  }

  async #treeByIndex(parent: string, workTree: string, paths: string[]): Promise<string> {
    const options = { cwd: workTree, env: { GIT_WORK_TREE: workTree, GIT_INDEX_FILE: `${workTree}.commit-index` } };
    await rm(`${options.env.GIT_INDEX_FILE}.lock`, { force: true });
    await this.git.text(["read-tree", parent], options);
    await this.git.text(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], {
      ...options,
      input: `${paths.join("\0")}\0`,
    });
    return this.git.text(["write-tree"], options);
  }

  /** Makes a commit that stays in the store. */
  async keep(tree: string, parent: string, message: string): Promise<string> {
    const [{ id: treeId }, { id: parentId }] = [await this.git.object(tree), await this.git.object(parent)];
    const commit = this.git.writeCommit(treeId, [parentId], message);
    // A killed process may have made the very same commit.
    await rm(join(this.dir, `refs/cache/${commit}.lock`), { force: true });
    await this.git.updateRefs([{ ref: `refs/cache/${commit}`, to: commit }]);
    return commit;
  }

  async treeOf(commit: string): Promise<string> {
    if (!this.#complete.has(commit)) await this.snapshot(commit);
    return (await this.git.object(`${commit}^{tree}`)).id;
  }

  hides(path: string): boolean {
    return this.hidden.some((hidden) => isWithin(path, hidden));
  }

  /** Writes the hidden files of a snapshot under `folder`. */
  async writeConcealed({ concealed }: Snapshot, folder: string): Promise<void> {
    const options = { cwd: folder, env: { GIT_WORK_TREE: folder, GIT_INDEX_FILE: `${folder}.index` } };
    await rm(`${folder}.index.lock`, { force: true });
    await this.git.text(["read-tree", concealed.in], options);
    await this.git.text(["checkout-index", "--force", "-z", "--stdin"], {
      ...options,
      input: concealed.paths.map((path) => `${path}\0`).join(""),
    });
  }

  /** A push carries only LFS pointers, so the files that `commit` changed go ahead of it. */
  async uploadLfs(commit: string, parent: string): Promise<void> {
    await this.snapshot(parent);
    if (!this.#usesLfs) return;
    const patch = await this.git.text(patchCommand(parent, commit, "--text"));
    const ids = [...patch.matchAll(/^\+oid sha256:([0-9a-f]{64})$/gm)].flatMap(([, id]) => id ?? []);
    const stored = ids.filter((id) => existsSync(join(this.dir, "lfs/objects", id.slice(0, 2), id.slice(2, 4), id)));
    if (stored.length > 0) await transfer(this.git, ["lfs", "push", "--object-id", "origin", ...stored]);
  }

  async #load(commit: string, source: Source): Promise<Snapshot> {
    if (!(await this.git.idOf(`refs/cache/${commit}`))) {
      await rm(join(this.dir, `refs/cache/${commit}.lock`), { force: true });
      await transfer(this.git, [
        "fetch",
        "--progress",
        "--depth=1",
        "--no-tags",
        "--",
        source.url,
        `${commit}:refs/cache/${commit}`,
      ]);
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
      return { commit, folded: commit, files, submodules: [], concealed: { paths: [], in: commit } };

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
    return { commit, folded, files, submodules: [...links.keys()], concealed: { paths: [], in: folded } };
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
    const env = { GIT_INDEX_FILE: join(this.dir, "fold-index") };
    await rm(`${env.GIT_INDEX_FILE}.lock`, { force: true });
    await this.git.text(["read-tree", commit], { env });
    const removals = links.map((path) => `0 ${"0".repeat(commit.length)}\t${path}\0`).join("");
    await this.git.text(["update-index", "-z", "--index-info"], { env, input: removals });
    for (const [path, part] of parts)
      await this.git.text(["read-tree", "-i", `--prefix=${path}/`, part.folded], { env });
    return this.git.commitTree(await this.git.text(["write-tree"], { env }), parents, "The scratch copy\n");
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
    // git-lfs looks for .lfsconfig in HEAD when there is no working tree.
    await this.git.text(["update-ref", "--no-deref", "HEAD", commit]);
    await transfer(this.git, ["lfs", "fetch", source === this.#origin ? "origin" : asUrl(source.url), commit]);
    this.#complete.add(commit);
  }
}

const asUrl = (urlOrPath: string): string => (urlOrPath.startsWith("/") ? pathToFileURL(urlOrPath).href : urlOrPath);
