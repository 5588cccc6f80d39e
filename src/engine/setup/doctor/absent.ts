import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { expandHome } from "../../base/system/host.ts";
import type { Environment } from "../../base/system/process.ts";
import { sharesFolders } from "../../config/executor.ts";
import type { Settings } from "../../config/settings.ts";

/** Those of a configuration's `paths` that this machine lacks. Of another machine's folders nothing is known. */
export function absentOf(
  paths: string[],
  settings: Pick<Settings, "executor">,
  root: string,
  env: Environment,
): string[] {
  return sharesFolders(settings) ? paths.filter((path) => !existsSync(resolve(root, expandHome(path, env)))) : [];
}
