import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { entriesOf, trace } from "../engine/base/system/disk.ts";
import type { Environment } from "../engine/base/system/process.ts";

const FOLDERS = ["GITHUB_WORKSPACE", "GITHUB_ACTION_PATH", "RUNNER_WORKSPACE", "RUNNER_TEMP"];
const FILES = ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_EVENT_PATH"];

const isRunner = (folder: string): boolean =>
  [".runner", ".credentials"].some((name) => existsSync(join(folder, name)));

/** The runner's folders: its credentials, its jobs' files, and those of the runners installed beside it. */
export function runnerFolders(env: Environment): string[] {
  const folders = [
    ...FOLDERS.flatMap((name) => env[name] || []),
    ...FILES.flatMap((name) => (env[name] ? dirname(env[name]) : [])),
  ];
  if (env.RUNNER_TEMP?.endsWith("/_temp")) folders.push(dirname(env.RUNNER_TEMP));

  // The work folder can be anywhere, so the installation is also looked for above the runner's own programs.
  const roots = new Set<string>();
  for (const start of [...folders, process.execPath, trace(`/proc/${process.ppid}/exe`)?.real ?? "/"]) {
    for (let folder = start; folder !== dirname(folder); folder = dirname(folder))
      if (isRunner(folder)) roots.add(folder);
  }
  const neighbours = [...roots].flatMap((root) => entriesOf(dirname(root)).map((name) => join(dirname(root), name)));
  return [...folders, ...neighbours.filter(isRunner)];
}
