import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LIMITS } from "../../src/engine/base/limits.ts";
import { makeProject, writeFiles } from "../support/project.ts";

test("an agent whose result is past the limit for a line fails with that cause, and spends no round", async () => {
  const project = makeProject({ agent: { driver: "cursor" } });
  const bin = join(project.root, "bin");
  const filler = `head -c ${2 * LIMITS.lineLength} /dev/zero | tr '\\0' a`;
  writeFiles(bin, {
    cursor: `#!/bin/sh\nprintf '{"type":"result","is_error":false,"result":"'; ${filler}; echo '"}'\n`,
  });
  chmodSync(join(bin, "cursor"), 0o755);
  Object.assign(project.env, { PATH: `${bin}:${project.env.PATH}`, CURSOR_API_KEY: "dummy-key-for-tests" });
  const { state, rounds, out } = await project.run(1);
  expect([state, rounds]).toEqual(["blocked", []]);
  expect(out.replace(/\s+/g, " ")).toContain("over 2000000 characters and was not read");
});

test("a parameter file that is not UTF-8 is refused before anything is written to it", async () => {
  const { cli } = makeProject({
    agent: { driver: "tune", tune: { file: "./params.py", parameters: { lr: { min: 0, max: 1 } } } },
    evaluation: { edit: ["params.py"] },
    files: { "params.py": Buffer.from("# coding: latin-1\nname = 'größe'\nlr = 0.5\n", "latin1") },
  });
  expect(await cli("run", "--goal", "Lower the loss")).toEqual({
    code: 2,
    out: expect.stringMatching(/(?<!\/)params\.py is not UTF-8\. Save it as UTF-8/),
  });
});
