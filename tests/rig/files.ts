import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, posix } from "node:path";
import { projectRoot } from "./tools.ts";

export type FileEntry =
  | string
  | Buffer
  | { executable: string | Buffer }
  /** Commits a pointer and puts the content on the LFS server. `.gitattributes` is the test's to write. */
  | { lfs: string | Buffer }
  /** A commit of another repository. `.gitmodules` is the test's to write. */
  | { submodule: string }
  /** Deletes the path. */
  | null;

export type Files = Record<string, FileEntry>;

export const ACTION_PATH = ".github/actions/loopwright";

/** The files in a folder of this project that git does not ignore, such as `examples/cartpole`. */
export function projectFiles(folder: string, into = ""): Files {
  const cwd = join(projectRoot, folder);
  const listed = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], { cwd });
  const files: Files = {};
  for (const name of listed.toString().split("\0")) {
    const path = join(cwd, name);
    if (!name || !existsSync(path)) continue;
    const content = readFileSync(path);
    files[posix.join(into, name)] = statSync(path).mode & 0o100 ? { executable: content } : content;
  }
  return files;
}

/** The shipped templates, as a repository's workflows. */
export function templateFiles(): Files {
  const folder = join(projectRoot, "workflows-templates");
  const names = readdirSync(folder).filter((name) => name.endsWith(".yml"));
  return Object.fromEntries(names.map((name) => [`.github/workflows/${name}`, readFileSync(join(folder, name))]));
}

/** Adds the templates and the vendored action to a repository's files. `bundle` stands in for the real one. */
export function withLoopwright(files: Files = {}, { bundle }: { bundle?: string } = {}): Files {
  return {
    ...templateFiles(),
    ...(bundle === undefined && projectFiles("skills", `${ACTION_PATH}/skills`)),
    [`${ACTION_PATH}/action.yml`]: readFileSync(join(projectRoot, "action.yml")),
    [`${ACTION_PATH}/dist/loopwright.mjs`]: bundle ?? readFileSync(join(projectRoot, "dist/loopwright.mjs")),
    [`${ACTION_PATH}/dist/licenses.txt`]: readFileSync(join(projectRoot, "dist/licenses.txt")),
    ...files,
  };
}
