// Where setup gets its packages.
import { join } from "node:path";
import { readIfPresent } from "../base/system/disk.ts";
import { PACKAGE_MIRRORS, type Variables } from "../sandbox/variables.ts";
import { hostsOfUrlsIn } from "./pure/mentions.ts";

/** A candidate may add the project's first dependency, and then its setup is the first to need one of these. */
export const PACKAGE_INDEXES = ["pypi.org", "files.pythonhosted.org", "registry.npmjs.org"];

const SYSTEM_FILES = [
  "/etc/pip.conf",
  "/etc/xdg/pip/pip.conf",
  "/etc/uv/uv.toml",
  "/etc/conda/.condarc",
  "/etc/npmrc",
  join(process.execPath, "../../etc/npmrc"),
];

/** The mirrors that a person has named in variables or for the whole machine. They often have private addresses. */
export function mirrorsOf(env: Variables): string[] {
  const inVariables = Object.entries(env).flatMap(([name, value]) => (PACKAGE_MIRRORS.test(name) ? value : []));
  const inFiles = SYSTEM_FILES.map((file) => readIfPresent(file).replace(/^\s*[#;].*/gm, ""));
  return hostsOfUrlsIn([...inVariables, ...inFiles].join("\n"));
}
