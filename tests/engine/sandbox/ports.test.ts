import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { behindPorts } from "../../../src/engine/sandbox/ports.ts";

// Bubblewrap dies with its parent only once it has started, so a step can outlive a harness that is killed just then.
test("a step whose harness is killed before it has taken the ports ends, and its command never starts", async () => {
  const [program, ...args] = behindPorts(["echo", "started"], [{ address: "127.0.0.1", port: 0, accept() {} }]);
  // It reads the helper's first message and does not answer it.
  const harness = `const step = require("node:child_process").spawn(${JSON.stringify(program)}, ${JSON.stringify(args)},
  { stdio: ["ignore", "inherit", "ignore", "ignore", "pipe"], env: { PATH: process.env.PATH, NODE_CHANNEL_FD: "4" } });
step.stdio[4].once("data", () => process.kill(process.pid, "SIGKILL"));`;
  const child = spawn(process.execPath, ["-e", harness], { stdio: ["ignore", "pipe", "inherit"], detached: true });
  onTestFinished(() => void (child.stdout.readableEnded || process.kill(-child.pid, "SIGKILL")));
  const [output, [, signal]] = await Promise.all([child.stdout.toArray(), once(child, "exit")]);
  expect({ output, signal }).toEqual({ output: [], signal: "SIGKILL" });
});
