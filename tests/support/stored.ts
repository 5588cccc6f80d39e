import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openProject, ROOT, scratchDir } from "./project.ts";

const FOLDER = join(ROOT, "tests/fixtures/stored");

/** The versions that `npm run fixture` has stored tasks of, oldest first. */
export const STORED_VERSIONS = readdirSync(FOLDER)
  .flatMap((name) => /^(.+)\.bundle$/.exec(name)?.[1] ?? [])
  .sort((a, b) => a.localeCompare(b, "en", { numeric: true }));

/** A repository as that version left it, and what that version showed of it. */
export const storedProject = (version: string) => ({
  ...projectFrom(join(FOLDER, `${version}.bundle`)),
  shown: JSON.parse(readFileSync(join(FOLDER, `${version}.json`), "utf8")),
});

/** A task of three rounds, whose process 0.1.0 lost to SIGKILL in the second, after the agent had finished. */
export const killedProject = () => projectFrom(join(ROOT, "tests/fixtures/killed/0.1.0.bundle"));

function projectFrom(bundle: string) {
  const root = scratchDir();
  const project = openProject(root, join(root, "project"));
  mkdirSync(project.dir);
  project.git("init", "--quiet", "--initial-branch=main");
  project.git("fetch", "--quiet", "--update-head-ok", bundle, "refs/*:refs/*");
  project.git("reset", "--quiet", "--hard");
  return project;
}
