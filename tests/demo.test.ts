import { execFile } from "node:child_process";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { openProject, ROOT, scratchDir } from "./support/project.ts";

test("the demo needs only Node and git", async () => {
  const root = scratchDir();
  for (const part of ["action.yml", "dist", "examples", "skills"])
    cpSync(join(ROOT, part), join(root, "clone", part), { recursive: true });
  mkdirSync(join(root, "bin"));
  for (const tool of [process.execPath, "/usr/bin/git", "/bin/sh"])
    symlinkSync(tool, join(root, "bin", tool.split("/").at(-1)));

  const command = "node dist/loopwright.mjs demo --rounds 1";
  const env = { PATH: join(root, "bin"), HOME: root, TMPDIR: root, LOOPWRIGHT_DEVICE_POOL: root };
  const { stdout } = await promisify(execFile)("/bin/sh", ["-c", command], { cwd: join(root, "clone"), env });
  const task = await openProject(root, /Scratch repository: (.*)/.exec(stdout)[1]).status();
  expect(task).toMatchObject({ state: "done", metric: "return", rounds: [{ metric: expect.any(Number) }] });
});
