import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { Database } from "../base/git/database.ts";
import { LS_TREE } from "../base/git/git.ts";
import { parentsIn } from "../base/git/trees.ts";
import { emptyFolder } from "../base/system/disk.ts";
import { type History, shallowIn } from "./history.ts";
import type { Project, Snapshot } from "./project.ts";

interface Stored {
  tree: string;
  parent: string | undefined;
}

/**
 * Gives the steps' repository the project's real commits and tags, so that `git describe` and `git log` answer as in
 * the person's checkout. The files of earlier commits stay behind, since they may be large or hold the holdout. Git is
 * told to read an empty tree in place of each that is missing, so no command trips over one.
 */
export class ScratchHistory {
  readonly #store: Database;
  /** The histories that are in the store, each with those of its trees that steps cannot read. */
  readonly #missing = new Map<History, string[]>();
  /** The commits that are in the store. A round adds one, however many have been kept before it. */
  readonly #stored = new Map<string, Stored>();

  /** `dir` is an object folder, which steps can read. */
  constructor(
    private readonly project: Project,
    private readonly dir: string,
  ) {
    this.#store = new Database(join(dir, ".."), {});
  }

  /** Stores the history of a snapshot, and returns the files of a git folder that shows it. */
  async add({ commit, folded }: Snapshot): Promise<Record<string, string>> {
    const { project } = this;
    if (this.#stored.size === 0) emptyFolder(this.dir);
    const conceals = project.hidden.length > 0;
    const emptyTree = this.#store.write("tree", Buffer.alloc(0));
    const { fetched, trees } = await this.#storeOwnCommits(commit);
    const history = await project.history(fetched);
    const missing = this.#missing.get(history) ?? (await this.#pack(history));

    const replaced = new Map([...missing, ...(conceals ? trees : [])].map((tree) => [tree, emptyTree]));
    const [tree = "", shown] = [trees[0], (await project.git.object(`${folded}^{tree}`)).id];
    // A folder of today's commit may have been the whole project once.
    const folders = conceals ? await project.git.list([...LS_TREE, "-r", "-d", "-z", shown]) : [];
    const readable = conceals ? folders.map((entry) => entry.split(/\s/)[2] ?? "") : trees;
    for (const id of [...readable, shown, emptyTree]) replaced.delete(id);
    if (tree !== shown) replaced.set(tree, shown);

    const refs = [
      ...[...replaced].map(([from, to]) => `${to} refs/replace/${from}\n`),
      ...history.tags.map(({ id, ref }) => `${id} ${ref}\n`),
    ];
    return {
      "refs/heads/scratch": `${commit}\n`,
      "packed-refs": refs.join(""),
      ...(history.shallow.length > 0 && { shallow: `${history.shallow.join("\n")}\n` }),
    };
  }

  /** Goes back from `commit`, through those made on this machine, to the first that was fetched from the remote. */
  async #storeOwnCommits(commit: string): Promise<{ fetched: string; trees: string[] }> {
    const { git, dir } = this.project;
    const shallow = new Set(shallowIn(dir));
    const trees: string[] = [];
    for (let id = commit; ; ) {
      const { tree, parent } = this.#stored.get(id) ?? this.#storeCommit(id, (await git.object(id)).content);
      trees.push(tree);
      if (parent === undefined || shallow.has(id)) return { fetched: id, trees };
      id = parent;
    }
  }

  #storeCommit(id: string, content: Buffer): Stored {
    this.#store.write("commit", content);
    const stored = {
      tree: content.toString("latin1", "tree ".length, content.indexOf("\n")),
      parent: parentsIn(content)[0],
    };
    this.#stored.set(id, stored);
    return stored;
  }

  async #pack(history: History): Promise<string[]> {
    const { source, objects, trees } = history;
    const { git, hidden } = this.project;
    mkdirSync(join(this.dir, "pack"), { recursive: true });
    await source.text(["pack-objects", "--quiet", "--window=0", join(this.dir, "pack", "pack")], {
      input: objects.map((id) => `${id}\n`).join(""),
      // Git would otherwise draft the pack inside the person's repository.
      env: {
        GIT_OBJECT_DIRECTORY: this.dir,
        GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(`${source.dir}/objects`),
      },
    });
    const present = hidden.length > 0 ? [] : await git.objects(trees);
    const missing = trees.filter((_, index) => !present[index]);
    this.#missing.set(history, missing);
    return missing;
  }
}
