import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Cache } from "../base/git/cache.ts";
import { Git, LS_TREE, type Remote } from "../base/git/git.ts";
import { emptyFolder } from "../base/system/disk.ts";
import type { Project, Snapshot } from "./project.ts";

const EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";

/**
 * Gives the steps' repository the project's real commits and tags, so that `git describe` and `git log` answer as in
 * the person's checkout. The files of earlier commits stay behind, since they may be large or hold the holdout. Git is
 * told to read an empty tree in place of each that is missing, so no command trips over one.
 */
export class ScratchHistory {
  /** The histories that are in the store, each with those of its trees that steps cannot read. */
  readonly #missing = new Map<History, string[]>();
  /** The commits made on this machine that are in the store. */
  readonly #stored = new Set<string>();

  /** `dir` is an object folder, which steps can read. */
  constructor(
    private readonly project: Project,
    private readonly dir: string,
  ) {}

  /** Stores the history of a snapshot, and returns the files of a git folder that shows it. */
  async add({ commit, folded }: Snapshot): Promise<Record<string, string>> {
    const { project } = this;
    if (this.#missing.size === 0) {
      emptyFolder(this.dir);
      this.#stored.clear();
      await this.#write(["hash-object", "-w", "-t", "tree", "--stdin"]);
    }
    const conceals = project.hidden.length > 0;
    const { fetched, commits, trees } = await this.#ownCommits(commit);
    // Otherwise steps read these in the project's own object folder.
    if (conceals) await this.#store(commits.filter((id) => !this.#stored.has(id)));
    const history = await project.history(fetched);
    const missing = this.#missing.get(history) ?? (await this.#pack(history));

    const replaced = new Map([...missing, ...(conceals ? trees : [])].map((tree) => [tree, EMPTY_TREE]));
    const [tree = "", shown] = [trees[0], (await project.linksOf(folded)).tree];
    // A folder of today's commit may have been the whole project once.
    const folders = conceals ? await project.git.list([...LS_TREE, "-r", "-d", "-z", shown]) : [];
    const readable = conceals ? folders.map((entry) => entry.split(/\s/)[2] ?? "") : trees;
    for (const id of [...readable, shown, EMPTY_TREE]) replaced.delete(id);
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
  async #ownCommits(commit: string): Promise<{ fetched: string; commits: string[]; trees: string[] }> {
    const commits = await this.project.chainOf(commit);
    const trees = await Promise.all(commits.map(async (id) => (await this.project.linksOf(id)).tree));
    return { fetched: commits.at(-1) ?? commit, commits, trees };
  }

  /** Copies the commit objects alone, without their trees. */
  async #store(commits: string[]): Promise<void> {
    if (commits.length === 0) return;
    const input = `${commits.join("\n")}\n`;
    await this.#write(
      ["unpack-objects", "-q"],
      await this.project.git.bytes(["pack-objects", "--quiet", "--stdout"], { input }),
    );
    for (const id of commits) this.#stored.add(id);
  }

  #write(args: string[], input: string | Buffer = ""): Promise<string> {
    return this.project.git.text(args, { input, env: { GIT_OBJECT_DIRECTORY: this.dir } });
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
    const input = trees.map((id) => `${id}\n`).join("");
    const present = new Set(
      hidden.length > 0 ? [] : (await git.text(["cat-file", "--batch-check=%(objectname)"], { input })).split("\n"),
    );
    const missing = trees.filter((id) => !present.has(id));
    this.#missing.set(history, missing);
    return missing;
  }
}

const MAX_COMMITS = 10_000;
/** Of each kind, annotated and plain. `git describe` wants the nearest, and a repository may have one for every build. */
const MAX_TAGS = 200;

/** Commits and tags, without any of their files. */
export interface History {
  /** The repository that holds `objects`. */
  source: Git;
  /** The ids of the commits and of the annotated tags. */
  objects: string[];
  /** The id of each commit's tree. */
  trees: string[];
  /** The commits whose parents are not all here. */
  shallow: string[];
  tags: Tag[];
}

interface Tag {
  ref: string;
  id: string;
  commit: string;
}

/** The commits at which a repository's history is cut off. */
function shallowIn({ dir }: Git): string[] {
  const file = `${dir}/shallow`;
  return existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
}

/** What leads up to `tip`, a commit of the remote's. */
export async function historyOf(remote: Remote, tip: string): Promise<History> {
  const source = remote.url.startsWith("/")
    ? new Git(remote.url, { ...remote.env, GIT_NO_REPLACE_OBJECTS: "1" })
    : await fetchCommits(remote, tip);
  const [log, refs] = await Promise.all([
    source.text(["rev-list", "--ignore-missing", `--max-count=${MAX_COMMITS}`, "--format=%H %T %P", tip, "--"]),
    source.text(["show-ref", "--tags", "--dereference"], { accept: [1] }),
  ]);
  const commits = log
    .split("\n")
    .filter((line) => line !== "" && !line.startsWith("commit "))
    .map((line) => {
      const [id = "", tree = "", ...parents] = line.trim().split(" ");
      return { id, tree, parents };
    });
  const ages = new Map(commits.map(({ id }, age) => [id, age]));
  const cut = new Set(shallowIn(source));
  const reachable = tagsIn(refs)
    .filter(({ commit }) => ages.has(commit))
    .sort((a, b) => (ages.get(a.commit) ?? 0) - (ages.get(b.commit) ?? 0));
  const annotated = reachable.filter(({ id, commit }) => id !== commit).slice(0, MAX_TAGS);
  const plain = reachable.filter(({ id, commit }) => id === commit).slice(0, MAX_TAGS);
  return {
    source,
    objects: [...ages.keys(), ...annotated.map(({ id }) => id)],
    trees: [...new Set(commits.map(({ tree }) => tree))],
    shallow: ages.has(tip)
      ? commits
          .filter(({ id, parents }) => cut.has(id) || parents.some((parent) => !ages.has(parent)))
          .map(({ id }) => id)
      : [tip],
    tags: [...annotated, ...plain],
  };
}

/** `show-ref` follows an annotated tag with a second line for the commit that it leads to. */
function tagsIn(listing: string): Tag[] {
  const tags = new Map<string, Tag>();
  for (const [, id = "", ref = ""] of listing.matchAll(/^(\w+) ([^^\n]+)/gm))
    tags.set(ref, { ref, id: tags.get(ref)?.id ?? id, commit: id });
  return [...tags.values()];
}

/** Brings this machine's copy of the remote's commits and tags up to date. No file is fetched. */
async function fetchCommits({ cacheDir, url, env }: Remote, tip: string): Promise<Git> {
  const options = ["--progress", "--filter=tree:0", "--update-shallow", "--prune", "--no-tags"];
  const refspecs = [`+${tip}:refs/fetched`, "+refs/tags/*:refs/tags/*"];
  // Few projects ask for their history, so a server that will not give it this way must not stop the others.
  const fetch = (): Promise<unknown> => cache.transfer(["fetch", ...options, "origin", ...refspecs]).catch(() => {});
  const cache = new Cache(join(cacheDir, "history.git"), env, { origin: url, refill: fetch });
  await cache.locked(fetch);
  return cache;
}
