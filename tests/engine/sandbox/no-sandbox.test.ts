import { once } from "node:events";
import { expect, test } from "vitest";
import { noSandbox } from "../../../src/engine/sandbox/none.ts";
import { processesWith, scratchDir, uniqueSleep } from "../../support/project.ts";

test("a daemon is ended even if it is still being started when its step exits", async () => {
  const dir = scratchDir();
  const sandbox = noSandbox({ checkout: dir, home: dir, tmp: dir, objects: dir, history: dir, copies: dir }, dir, []);
  const sleep = uniqueSleep().replace("600", "20");
  // Each `env` is one more exec, during which a process shows no environment.
  const argv = ["sh", "-c", `setsid ${"env ".repeat(20)}${sleep} >/dev/null 2>&1 & sleep 0.003`];
  for (let step = 0; step < 60; step++) {
    const { child, killAll } = sandbox.launch({
      role: "agent",
      argv,
      env: { PATH: "/usr/bin:/bin" },
      inProject: [],
      inHome: [],
    });
    await once(child, "exit");
    await killAll();
    for (const stream of child.stdio) stream?.destroy();
  }
  expect(processesWith(sleep)).toEqual([]);
});
