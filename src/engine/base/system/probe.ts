import { accessSync, constants, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { messageOf } from "../errors.ts";
import { type Environment, run } from "./process.ts";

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
  const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  try {
    const { code, stdout, stderr } = await run([path, ...args], { env, cwd, input, signal });
    if (signal.aborted) return { ok: false, stdout: "", output: `no answer in ${PROBE_TIMEOUT_MS / 1000} seconds` };
    return { ok: code === 0, stdout: stdout.toString(), output: `${stdout}\n${stderr}`.trim() };
  } catch (error) {
    return { ok: false, stdout: "", output: messageOf(error) };
  }
}
