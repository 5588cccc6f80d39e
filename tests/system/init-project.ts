import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openProject, ROOT, scratchDir, writeFiles } from "../support/project.ts";

export const AUTORESEARCH = join(ROOT, "tests/fixtures/autoresearch");

/** A folder for `init`: a copy of the autoresearch fixture unless `alone`, and committed unless `bare`. */
export function folderWith(files: Record<string, string | Buffer> = {}, { alone = false, bare = false } = {}) {
  const root = scratchDir();
  const project = openProject(root, join(root, "project"));
  cpSync(alone ? scratchDir() : AUTORESEARCH, project.dir, { recursive: true });
  writeFiles(project.dir, files);
  if (!bare) {
    project.git("init", "--quiet", "--initial-branch=main");
    project.commit({});
  }
  return { ...project, read: (path: string) => readFileSync(join(project.dir, path), "utf8") };
}

/** The git commands that `init` told the person to run. */
export const gitCommandsIn = (out: string) =>
  (out.match(/^ {2}git .*/gm) ?? []).join(" &&\n").replace(/ +# [^&]*/g, " ");
