import { chmodSync, readdirSync, rmSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeProject, writeFiles } from "../support/project.ts";

test.each([
  ["every file", /./],
  ["every git object", /\.git\/objects\//],
])("a round whose result waits for its push is finished after %s of the cache is emptied", async (_, pattern) => {
  const project = makeProject({ agent: "echo 9 > value.txt", setup: "echo built > made" });
  const hook = join(project.dir, ".git/hooks/pre-receive");
  writeFiles(project.dir, { ".git/hooks/pre-receive": "#!/bin/sh\n! grep -q refs/loopwright/\n" });
  chmodSync(hook, 0o755);
  expect(await project.run(1)).toMatchObject({ out: expect.stringContaining("refused the push"), verdicts: [] });
  rmSync(hook);

  const cache = join(project.home, ".cache");
  for (const path of readdirSync(cache, { recursive: true, encoding: "utf8" })) {
    const file = join(cache, path);
    if (!pattern.test(path) || !statSync(file).isFile()) continue;
    chmodSync(file, 0o644);
    truncateSync(file);
  }
  const { code, out } = await project.cli("resume");
  expect(code, out).toBe(0);
  expect(await project.status()).toMatchObject({ best: 9, rounds: [{ verdict: "kept" }] });
  expect(project.git("fsck", "--no-dangling")).toBe("");
});
