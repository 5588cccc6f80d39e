import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run } from "../../../src/engine/base/system/process.ts";
import { scratchDir } from "../../support/project.ts";

const env = { PATH: "/usr/bin:/bin" };

function isAlive(pid: string): boolean {
  try {
    return !readFileSync(`/proc/${pid.trim()}/stat`, "utf8").includes(") Z ");
  } catch {
    return false;
  }
}

test.each([false, true])("a program gets its input and only its own variables (diesWithUs: %s)", async (diesWithUs) => {
  const script = 'cat; echo "home=$HOME" >&2; exit 3';
  const ran = await run(["sh", "-c", script], { env, cwd: "/", input: Buffer.from([0, 255]), diesWithUs });
  expect(ran).toEqual({ code: 3, stdout: Buffer.from([0, 255]), stderr: "home=\n" });
});

test("a stop ends a program that ignores SIGTERM, and what it has started", async () => {
  const cwd = scratchDir();
  const stop = new AbortController();
  const script = "trap '' TERM; sleep 600 & echo $!; touch ready; wait";
  const running = run(["sh", "-c", script], { env, cwd, signal: stop.signal });
  await expect.poll(() => existsSync(join(cwd, "ready")), { timeout: 20_000 }).toBe(true);
  stop.abort();
  const { code, stdout } = await running;
  expect(code).toBeNull();
  await expect.poll(() => isAlive(String(stdout))).toBe(false);
});

test("a program that dies with us is gone after we are killed", async () => {
  const cwd = scratchDir();
  const module = new URL("../../../src/engine/base/system/process.ts", import.meta.url);
  const options = JSON.stringify({ env, cwd, diesWithUs: true });
  const code = `import("${module}").then(({ run }) => run(["sh", "-c", "echo $$ > new; mv new pid; sleep 600"], ${options}))`;
  const parent = spawn(process.execPath, ["--import", "tsx", "--eval", code], { stdio: "ignore" });
  await expect.poll(() => existsSync(join(cwd, "pid")), { timeout: 20_000 }).toBe(true);
  const pid = readFileSync(join(cwd, "pid"), "utf8");
  expect(isAlive(pid)).toBe(true);
  parent.kill("SIGKILL");
  await once(parent, "exit");
  await expect.poll(() => isAlive(pid), { timeout: 20_000 }).toBe(false);
});
