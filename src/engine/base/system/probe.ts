import { execFile } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { Environment } from "../git/git.ts";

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
export function probe([name = "", ...args]: string[], env: Environment, cwd = "/", input = ""): Promise<Probed | null> {
  const path = findProgram(name, env);
  if (path === null) return Promise.resolve(null);
  return new Promise((resolve) => {
    const child = execFile(path, args, { env, cwd }, (error, stdout, stderr) => {
      clearTimeout(timer);
      resolve({ ok: error === null, stdout, output: `${stdout}\n${stderr}`.trim() });
    });
    // A process that is stuck in a driver outlives any signal, so nothing waits for its end.
    const timer = setTimeout(() => {
      child.kill("SIGKILL");
      child.unref();
      for (const stream of child.stdio) stream?.destroy();
      resolve({ ok: false, stdout: "", output: `no answer in ${PROBE_TIMEOUT_MS / 1000} seconds` });
    }, PROBE_TIMEOUT_MS);
    child.stdin?.on("error", () => {}).end(input);
  });
}
