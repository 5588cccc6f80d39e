import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { messageOf } from "../errors.ts";
import { afterAwake } from "./clock.ts";
import { entriesOf, readIfPresent } from "./disk.ts";

export type { ChildProcess };
export type Environment = Record<string, string | undefined>;

/** Descriptor 3 closes when the harness dies, however it dies, and a watcher then kills the process group. */
const WATCHED = '( (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & ); exec "$@" 3<&-';
/** The time that a program gets to clean up after SIGTERM. Git removes its lock files in it. */
const GRACE_MS = 2000;

export interface RunOptions {
  /** All that the program is given. */
  env: Environment;
  cwd: string;
  input?: string | Buffer | undefined;
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
  /** As `startWatched` does. Otherwise the program finishes its work if we are killed. */
  diesWithUs?: boolean;
}

export interface Ran {
  /** Null if it was killed, or was stopped by the time limit or the signal. */
  code: number | null;
  stdout: Buffer;
  stderr: string;
}

/** Starts a program that the caller talks to while it runs. It gets no variable beyond `env`. */
export function start([program = "", ...args]: string[], options: SpawnOptions & { env: Environment }): ChildProcess {
  return spawn(program, args, options);
}

/** Starts a program in a process group of its own, which is killed when this process dies. */
export function startWatched(argv: string[], { env, cwd }: Pick<RunOptions, "env" | "cwd">): ChildProcess {
  return start(["/bin/sh", "-c", WATCHED, "sh", ...argv], {
    env,
    cwd,
    stdio: ["pipe", "pipe", "pipe", "pipe"],
    detached: true,
  });
}

/**
 * Runs a program to its end, and rejects only if it cannot be started. It has a process group of its own, so Ctrl-C
 * does not cut a write off, and a stop also ends whatever it has started.
 */
export function run(argv: string[], { env, cwd, input, timeoutMs, signal, diesWithUs }: RunOptions): Promise<Ran> {
  const child = diesWithUs ? startWatched(argv, { env, cwd }) : start(argv, { env, cwd, detached: true });
  const stdout: Buffer[] = [];
  const stderr: Buffer[] = [];
  child.stdout?.on("data", (chunk: Buffer) => stdout.push(chunk));
  child.stderr?.on("data", (chunk: Buffer) => stderr.push(chunk));
  // When a program stops reading early, its exit code tells why.
  child.stdin?.on("error", () => {}).end(input);
  child.once("exit", () => child.stdio[3]?.destroy());

  let cancelTimer = (): void => {};
  let stop = (): void => {};
  return new Promise<Ran>((resolve, reject) => {
    let stopped = false;
    const finish = (code: number | null) =>
      resolve({ code: stopped ? null : code, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr).toString() });
    // A process that is stuck in a device driver outlives any signal, so nothing waits for its end.
    const abandon = () => {
      if (child.pid) kill(-child.pid);
      child.unref();
      for (const stream of child.stdio) stream?.destroy();
      finish(null);
    };
    stop = () => {
      stopped = true;
      if (child.pid) kill(-child.pid, "SIGTERM");
      cancelTimer();
      cancelTimer = afterAwake(GRACE_MS, abandon);
    };
    child.once("error", reject).once("close", finish);
    if (timeoutMs !== undefined) cancelTimer = afterAwake(timeoutMs, stop);
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop);
  }).finally(() => {
    cancelTimer();
    signal?.removeEventListener("abort", stop);
  });
}

/** Empty on a system without /proc. */
export const processIds = (): string[] => entriesOf("/proc").filter((name) => /^\d+$/.test(name));

/** The fields of /proc/PID/stat after the program's name, which may hold spaces. Empty if the process has gone. */
export function statOf(pid: string): string[] {
  const text = readIfPresent(`/proc/${pid}/stat`);
  return text ? text.slice(text.lastIndexOf(")") + 2).split(" ") : [];
}

/** A negative id names a process group. */
export function kill(pid: number, signal: NodeJS.Signals = "SIGKILL"): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has already gone.
  }
}

/** A wedged driver or daemon never answers. A healthy nvidia-smi can take ten seconds on eight idle cards. */
const PROBE_TIMEOUT_MS = 60_000;

export interface Probed {
  ok: boolean;
  stdout: string;
  /** Both streams. */
  output: string;
}

/** Where PATH finds a program. Relative entries are skipped, since they would find the project's own files. */
export function findProgram(name: string, { PATH = "" }: Environment): string | null {
  const places = isAbsolute(name)
    ? [name]
    : PATH.split(":")
        .filter(isAbsolute)
        .map((folder) => join(folder, name));
  return places.find(isRunnable) ?? null;
}

function isRunnable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Asks one of the machine's own programs a question, with no more than `env`. Null if it is not installed. */
export async function probe(
  [name = "", ...args]: string[],
  env: Environment,
  cwd = "/",
  input = "",
): Promise<Probed | null> {
  const path = findProgram(name, env);
  if (path === null) return null;
  const limit = new AbortController();
  const { signal } = limit;
  const cancelTimer = afterAwake(PROBE_TIMEOUT_MS, () => limit.abort());
  try {
    const { code, stdout, stderr } = await run([path, ...args], { env, cwd, input, signal });
    if (signal.aborted) return { ok: false, stdout: "", output: `no answer in ${PROBE_TIMEOUT_MS / 1000} seconds` };
    return { ok: code === 0, stdout: stdout.toString(), output: `${stdout}\n${stderr}`.trim() };
  } catch (error) {
    return { ok: false, stdout: "", output: messageOf(error) };
  } finally {
    cancelTimer();
  }
}
