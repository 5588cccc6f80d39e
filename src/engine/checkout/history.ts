import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Cache } from "../base/git/cache.ts";
import { Git } from "../base/git/git.ts";
import type { Remote } from "../base/git/remote.ts";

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
