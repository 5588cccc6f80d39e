import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { BUNDLE, makeProject } from "../support/project.ts";

const WITHIN = { timeout: 60_000 };

/** A task whose one round waits for the test. `contained` runs a command as a second container would. */
function waitingTask() {
  const project = makeProject({
    sandbox: { kind: "none" },
    agent: {
      driver: "command",
      command: 'echo >> "$GATE/began"; until [ -e "$GATE/open" ]; do sleep 0.05; done; echo 5 > value.txt',
      env: ["GATE"],
    },
  });
  const gate = join(project.root, "gate");
  const mount = join(project.root, "elsewhere");
  for (const dir of [gate, mount]) mkdirSync(dir);
  project.env.GATE = gate;

  // It has a network, process ids and a cache of its own, and sees the project at another path.
  const contained = (args: string[], bind = "--bind") => {
    const namespaces = ["--unshare-net", "--unshare-pid", "--unshare-ipc", "--proc", "/proc", "--die-with-parent"];
    const view = ["--dev-bind", "/", "/", bind, project.dir, mount, "--chdir", mount];
    const child = spawn("bwrap", [...view, ...namespaces, process.execPath, BUNDLE, ...args], { env: project.env });
    onTestFinished(() => void child.kill("SIGKILL"));
    const done = Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
    return { child, done: done.then(([out, errors, [code]]) => ({ out: out + errors, code })) };
  };
  return {
    project,
    contained,
    began: () => expect.poll(() => existsSync(join(gate, "began")), WITHIN).toBe(true),
    finish: () => writeFileSync(join(gate, "open"), ""),
  };
}

const RUN = ["run", "--goal", "Lower the loss", "--rounds", "1"];

test("a second container sees a running task as running, and does not take its round", async () => {
  const { project, contained, began, finish } = waitingTask();
  const driver = project.start(...RUN);
  onTestFinished(() => void driver.child.kill("SIGKILL"));
  await began();

  const status = await contained(["status", "--json"], "--ro-bind").done;
  expect(JSON.parse(status.out).state).toBe("running");
  expect(await contained(["resume"]).done).toMatchObject({
    code: 2,
    out: expect.stringContaining("Another process is running task local-1"),
  });
  // With no driver, this command would do the task's remaining work itself.
  expect((await contained(["stop"]).done).code).toBe(0);

  finish();
  expect((await driver.done).code).toBe(0);
  expect(await project.status()).toMatchObject({ state: "done", rounds: [{ verdict: "kept", metric: 5 }] });
  const subjects = project.git("log", "--format=%s", "loopwright/ledger/local-1");
  expect(subjects).toContain("stopping");
  expect(subjects).not.toMatch(/lost|released/);
});

test("a task whose container is killed is free at once", async () => {
  const { project, contained, began, finish } = waitingTask();
  const driver = contained(RUN);
  await began();
  expect((await project.status()).state).toBe("running");

  driver.child.kill("SIGKILL");
  await driver.done;
  expect(await project.status()).toMatchObject({ state: "paused", reason: "interrupted" });
  finish();
  expect((await project.cli("resume")).code).toBe(0);
  expect((await project.status()).rounds).toMatchObject([{ verdict: "kept" }]);
});
