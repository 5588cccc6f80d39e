import { copyFileSync, lstatSync, mkdirSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Git } from "../base/git/git.ts";
import { type DiskEntry, emptyFolder, isWithin, remove, walk } from "../base/system/disk.ts";
import type { Change } from "../policy/scope.ts";
import type { Dirs } from "../sandbox/sandbox.ts";
import type { Project, Snapshot } from "./project.ts";
import { ScratchHistory } from "./scratch-history.ts";

const LOOK_TIMEOUT_MS = 10 * 60_000;
const SCRATCH_FOLDERS = ["refs", "refs/heads", "objects", "objects/info"];

/** How the folder differs from the commit that was checked out. */
export interface Differences {
  changes: Change[];
  /** What is not in the commit, as the topmost such files and folders. */
  strays: DiskEntry[];
}

const MAX_PACKS = 40;

/**
 * The folder where setup, agent and evaluation take turns. Whatever ran there last may have left anything, so the
 * harness lists it by itself and uses git only with its own repository and index, which are elsewhere.
 */
export class Workspace {
  readonly #index: string;
  readonly #visible: VisibleObjects | null;
  readonly #history: ScratchHistory;
  /** The files of the scratch repository that name its commit, its history and its tags. */
  #refs: Record<string, string> = {};
  snapshot: Snapshot | null = null;
  #folders = new Set<string>();

  constructor(
    private readonly project: Project,
    readonly dirs: Dirs,
    /** Where steps see the project's git objects. */
    private readonly objectPaths: string[],
  ) {
    this.#index = `${dirs.checkout}.index`;
    this.#visible = project.hidden.length > 0 ? new VisibleObjects(project.git, dirs.objects) : null;
    this.#history = new ScratchHistory(project, dirs.history);
  }

  /** Makes the folder hold `commit` and nothing else, rewriting only what differs. */
  async checkout(commit: string): Promise<Snapshot> {
    const snapshot = await this.assume(commit);
    this.sweep();
    remove(`${this.#index}.lock`);
    const readTree = () => this.#git(["read-tree", "--reset", "-u", snapshot.folded]);
    await readTree().catch(() => {
      // Without an index, which may be damaged, git writes every file again.
      remove(this.#index);
      return readTree();
    });
    await this.#visible?.add(snapshot.folded);
    this.#refs = await this.#history.add(snapshot);
    this.writeScratchGit();
    return snapshot;
  }

  /** Treats the folder as a checkout of `commit`, as an earlier process left it, and changes nothing. */
  async assume(commit: string): Promise<Snapshot> {
    const snapshot = await this.project.snapshot(commit);
    if (snapshot !== this.snapshot) this.#folders = foldersOf(snapshot.files.keys());
    this.snapshot = snapshot;
    return snapshot;
  }

  /** Files' times are compared with this, so it comes from the file system, whose clock is coarser than ours. */
  get checkedOutMs(): number {
    return statSync(this.#index).mtimeMs;
  }

  /** Writes `paths` again as the commit has them. */
  async restore(paths: string[]): Promise<void> {
    if (paths.length > 0) await this.#git(["checkout-index", "--force", "-z", "--stdin"], `${paths.join("\0")}\0`);
  }

  /** Deletes whatever steps have added, such as checkpoints. */
  sweep(): void {
    if (!this.snapshot) return;
    emptyFolder(this.dirs.home);
    emptyFolder(this.dirs.tmp);
    mkdirSync(this.dirs.checkout, { recursive: true });
    walk(this.dirs.checkout, (entry) => {
      if (this.#belongs(entry)) return true;
      if (entry.path === ".git") emptyFolder(join(this.dirs.checkout, ".git"), SCRATCH_FOLDERS);
      else remove(entry.location);
      return false;
    });
  }

  /** `provided` are paths that we added ourselves. While a step is `running`, nothing is repaired. */
  async differences(provided: string[], running = false): Promise<Differences> {
    const present = new Map<string, DiskEntry>();
    const added: DiskEntry[] = [];
    const strays: DiskEntry[] = [];
    const providedFolders = foldersOf(provided);
    walk(
      this.dirs.checkout,
      (entry) => {
        if (entry.path === ".git" || provided.includes(entry.path)) return false;
        if (this.#belongs(entry) || (entry.type === "folder" && providedFolders.has(entry.path))) {
          present.set(entry.path, entry);
          return true;
        }
        if (!entry.path.includes("/") || present.has(dirname(entry.path))) strays.push(entry);
        // Git would wait forever on a pipe that has the name of one of its files.
        if (entry.type === "special" && !running) remove(entry.location);
        else if (entry.type !== "folder") added.push(entry);
        return true;
      },
      "",
      !running,
    );

    const isShadowed = (path: string) => provided.some((folder) => isWithin(path, folder));
    const gone = [...(this.snapshot?.files.keys() ?? [])].filter((path) => !present.has(path) && !isShadowed(path));
    const modified = new Set(await this.#git(["ls-files", "--modified", "-z"]));
    const change = ({ path, location, type }: DiskEntry, status: Change["status"]): Change => ({
      path,
      status,
      regular: type === "file" && !path.includes("\uFFFD"),
      bytes: lstatSync(location, { throwIfNoEntry: false })?.size ?? 0,
    });
    const changes = [
      ...gone.map((path): Change => ({ path, status: "deleted", regular: true, bytes: 0 })),
      ...[...modified]
        .flatMap((path) => present.get(path) ?? [])
        .filter(({ type }) => type !== "folder")
        .map((entry) => change(entry, "modified")),
      ...added.map((entry) => change(entry, "added")),
    ];
    return { changes, strays };
  }

  /** Those of `paths` that the project's .gitignore files cover. */
  async ignored(paths: string[]): Promise<Set<string>> {
    if (paths.length === 0) return new Set();
    // The prefix keeps a name that starts with a colon from being read as a pattern.
    const input = paths.map((path) => `./${path}\0`).join("");
    const found = await this.#git(["check-ignore", "--no-index", "--stdin", "-z"], input);
    return new Set(found.map((path) => path.replace(/^\.\//, "")));
  }

  /** A repository for steps to use as they like (`git diff`, `git describe`). The harness never reads it. */
  writeScratchGit(files: Record<string, string> = {}): void {
    const dir = join(this.dirs.checkout, ".git");
    emptyFolder(dir, SCRATCH_FOLDERS);
    const all = {
      HEAD: "ref: refs/heads/scratch\n",
      ...this.#refs,
      "objects/info/alternates": `${this.objectPaths.join("\n")}\n`,
      config: "[core]\n  repositoryformatversion = 0\n[user]\n  name = Agent\n  email = agent@noreply.invalid\n",
      ...files,
    };
    for (const [name, text] of Object.entries(all)) {
      mkdirSync(dirname(join(dir, name)), { recursive: true });
      writeFileSync(join(dir, name), text);
    }
    copyFileSync(this.#index, join(dir, "index"));
    // Git trusts a file's time only if the index is newer, so the copy must not look newer than it is.
    const { atime, mtime } = statSync(this.#index);
    utimesSync(join(dir, "index"), atime, mtime);
  }

  #belongs({ path, type }: DiskEntry): boolean {
    return type === "folder" ? this.#folders.has(path) : type !== "special" && this.snapshot?.files.has(path) === true;
  }

  #git(args: string[], input?: string): Promise<string[]> {
    const env = { GIT_WORK_TREE: this.dirs.checkout, GIT_INDEX_FILE: this.#index };
    return this.project.git.list(args, {
      cwd: this.dirs.checkout,
      env,
      ...(args[0] !== "read-tree" && { timeoutMs: LOOK_TIMEOUT_MS }),
      ...(input && { input, accept: [1] }),
    });
  }
}

function foldersOf(paths: Iterable<string>): Set<string> {
  const folders = new Set<string>();
  for (const path of paths) {
    for (let folder = dirname(path); folder !== "." && !folders.has(folder); folder = dirname(folder))
      folders.add(folder);
  }
  return folders;
}

/** The git objects of what steps may see, for a project whose commits also hold what they may not. */
class VisibleObjects {
  #packed: string[] = [];

  constructor(
    private readonly git: Git,
    readonly dir: string,
  ) {}

  /** `commit` has no parent, and holds only visible files. Only what is new is packed. */
  async add(commit: string): Promise<void> {
    if (this.#packed.includes(commit)) return;
    if (this.#packed.length >= MAX_PACKS) this.#packed = [];
    if (this.#packed.length === 0) emptyFolder(join(this.dir, "pack"));
    const revisions = [commit, ...this.#packed.slice(-1).map((known) => `^${known}^{tree}`)];
    await this.git.text(["pack-objects", "--revs", "--quiet", "--window=0", join(this.dir, "pack", "pack")], {
      input: `${revisions.join("\n")}\n`,
    });
    this.#packed.push(commit);
  }
}
