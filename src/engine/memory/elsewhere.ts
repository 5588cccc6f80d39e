import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { InputError } from "../base/errors.ts";
import { type Remote, remoteAt } from "../base/git/git.ts";
import { cacheRootOf, expandHome, type Host } from "../base/system/host.ts";
import { isFolder } from "../config/schema.ts";
import { MEMORY_BRANCH } from "../records/refs.ts";
import type { Draft } from "./pure/entries/draft.ts";
import { MemoryFiles, PUBLIC_FILES } from "./pure/pages/files.ts";
import { decodeFile, MemoryBranch } from "./store/branch.ts";

/** Another repository on the same GitHub, reached with whatever reaches `own`. */
export function repositoryAt(name: string, own: Remote): Remote {
  const server = own.env.GITHUB_SERVER_URL?.replace(/\/+$/, "") || "https://github.com";
  return remoteAt(`${server}/${name}.git`, dirname(own.cacheDir), own.env);
}

/** Reads a place that `memory.also` names: a repository, or a folder that holds the pages or is a repository. */
export async function borrow(place: string, own: Remote, { env, projectDir }: Host, at: string): Promise<Draft> {
  if (!isFolder(place)) return onBranch(repositoryAt(place, own), at);
  const path = expandHome(place, env);
  if (!isAbsolute(path) && !projectDir)
    throw new InputError("A runner has no checkout for it to start from. Write its whole path.");
  const dir = resolve(projectDir ?? "/", path);
  const present = PUBLIC_FILES.filter((file) => existsSync(join(dir, file)));
  if (present.length > 0) {
    const files = await Promise.all(
      present.map(async (file) => [file, decodeFile(file, await readFile(join(dir, file)))]),
    );
    return new MemoryFiles(Object.fromEntries(files), at).draft;
  }
  if ([".git", "HEAD"].some((name) => existsSync(join(dir, name))))
    return onBranch(remoteAt(dir, cacheRootOf(env), env), at);
  throw new InputError(`${dir} is no repository, and holds no LEARNINGS.md or ACTIVE.md. Correct the path.`);
}

async function onBranch(remote: Remote, at: string): Promise<Draft> {
  const branch = new MemoryBranch(remote);
  const draft = await branch.read(at, { inbox: false });
  if (branch.tip === null) throw new InputError(`It has no branch ${MEMORY_BRANCH} yet.`);
  return draft;
}
