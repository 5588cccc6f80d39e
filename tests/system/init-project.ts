import { execFileSync, spawn } from "node:child_process";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { expect, onTestFinished } from "vitest";
import { parseDocument } from "yaml";
import { BUNDLE, openProject, ROOT, scratchDir, writeFiles } from "../support/project.ts";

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

export type Folder = ReturnType<typeof folderWith>;

/** Runs init, and then the git commands that it prints. */
export async function setUp(project: Folder, ...flags: string[]) {
  const { code, out } = await project.cli("init", "--auto", ...flags);
  expect(code, out).toBe(0);
  execFileSync("sh", ["-ec", gitCommandsIn(out)], { cwd: project.dir, env: project.env, stdio: "pipe" });
  return out;
}

/** With init's limit on time, a verdict would depend on what else the machine is doing. */
export function dropLimits(project: Folder) {
  const config = parseDocument(project.read(".github/loopwright.yml"));
  expect(config.deleteIn(["evaluations", "default", "limits"])).toBe(true);
  project.commit({ ".github/loopwright.yml": String(config) });
}

export const committed = (project: Folder) => project.git("ls-files").split("\n");

/** Runs init on a pty of 80 columns, and types each reply once its question has been shown. */
export async function converse(project: Folder, replies: [question: string, keys: string][], flags = "") {
  const command = `stty cols 80 rows 40; exec node ${BUNDLE} init ${flags}`;
  const child = spawn("script", ["--quiet", "--return", "--command", command, "/dev/null"], {
    cwd: project.dir,
    env: { ...project.env, TERM: "xterm" },
  });
  onTestFinished(() => void child.kill());
  const closed = new Promise((resolve) => child.on("close", resolve));
  let raw = "";
  child.stdout.setEncoding("utf8").on("data", (text) => {
    raw += text;
  });
  let from = 0;
  for (const [question, keys] of replies) {
    await expect.poll(() => stripVTControlCharacters(raw.slice(from)), { timeout: 60_000 }).toContain(question);
    from = raw.length;
    child.stdin.write(keys);
  }
  return { code: await closed, shown: stripVTControlCharacters(raw) };
}

export const [ENTER, DOWN, CTRL_C] = ["\r", "\x1b[B", "\x03"];
