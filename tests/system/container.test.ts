import { spawnSync } from "node:child_process";
import { cpSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../rig/http.ts";
import { ProcessTree, projectRoot, tools } from "../rig/index.ts";
import { scratchDir } from "../support/project.ts";
import { openTask } from "./task.ts";

// No container engine runs in the tests, so they do not build the image. These follow its file as far as that allows.

const require = createRequire(join(tools.packages, "any.js"));
const source = readFileSync(join(projectRoot, "Dockerfile"), "utf8");
const instructions = require("dockerfile-ast").DockerfileParser.parse(source).getInstructions();
const all = (keyword: string) => instructions.filter((line) => line.getKeyword() === keyword);
const argvOf = (keyword: string) => JSON.parse(/\[.*\]/.exec(all(keyword)[0].getArgumentsContent())[0]);

test("the Dockerfile passes a linter that refuses a broken copy", () => {
  const { validate } = require("dockerfile-utils");
  expect(validate(source)).toEqual([]);
  expect(validate(source.replace("--start-period=30s", "--start-period=30"))).not.toEqual([]);
});

test("the files that it copies, started with its command, serve a task, report health and stop cleanly", async () => {
  const workdir = scratchDir();
  const context = readFileSync(join(projectRoot, ".dockerignore"), "utf8").split("\n");
  for (const copy of all("COPY")) {
    const [from, to] = copy.getArgumentsContent().split(" ");
    expect(context).toContain(`!${from}`);
    cpSync(join(projectRoot, from), join(workdir, to.endsWith("/") ? to + from : to), { recursive: true });
  }

  const task = await openTask({ hosting: "app" }, { serve: false });
  const PORT = String(await freePort());
  const env = { ...task.rig.app.env, PORT, HOME: scratchDir(), PATH: `${dirname(tools.node24)}:/usr/bin` };
  const isHealthy = () => {
    const [program, ...args] = argvOf("HEALTHCHECK");
    return spawnSync(program, args, { env }).status === 0;
  };
  expect(isHealthy()).toBe(false);

  const [program, ...args] = [...argvOf("ENTRYPOINT"), ...argvOf("CMD")];
  const app = new ProcessTree(program, [...args, "--host", "127.0.0.1"], { cwd: workdir, env });
  onTestFinished(() => app.kill());
  await expect.poll(() => app.output, { timeout: 60_000 }).toContain("Listening");
  expect(isHealthy()).toBe(true);

  task.rig.sendWebhooksTo(`http://127.0.0.1:${PORT}/api/github/webhooks`);
  task.rig.holdRounds();
  await task.label();
  await expect.poll(() => task.rig.rounds().length, { timeout: 60_000 }).toBe(1);
  expect(await task.rig.pulls()).toMatchObject([{ head: { ref: task.branch } }]);

  app.child.kill("SIGTERM");
  expect(await app.exited, app.output).toBe(0);
});
