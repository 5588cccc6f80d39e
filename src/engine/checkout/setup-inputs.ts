import { createHash } from "node:crypto";
import type { Git } from "../base/git/git.ts";
import { editableBy } from "../config/globs.ts";
import type { Settings } from "../config/settings.ts";
import { filesNamedIn } from "../policy/scope.ts";
import { BUILDS_THE_PROJECT } from "../report/advice.ts";
import type { Snapshot } from "./project.ts";

const MANIFEST =
  /(^|\/)(pyproject\.toml|setup\.(py|cfg)|(uv|poetry|pdm|pixi|yarn|Pipfile|Cargo|conda)\.lock|(requirements|constraints)[^/]*\.(txt|in)|requirements\/[^/]+|environment[^/]*\.ya?ml|Pipfile|(pixi|uv|Cargo)\.toml|\.python-version|package(-lock)?\.json|pnpm-lock\.yaml|(Project|Manifest)\.toml|Makefile|CMakeLists\.txt)$/;
const SCRIPT = /\.(sh|bash|py|[cm]?[jt]s)$|(^|\/)[^./]+$/;

/**
 * Names what `setup` would build at a commit: its command, the dependency manifests, `setup-inputs`, the files that
 * the command names, and the protected files that those scripts name in turn.
 */
export async function setupFingerprint(
  git: Git,
  { files }: Snapshot,
  settings: Settings,
  context: unknown,
): Promise<string> {
  const tracked = (path: string) => files.has(path);
  const editable = editableBy(settings.evaluation.edit);
  const { setup = "", setupInputs } = settings;
  // A word of the command may be a folder or a glob. An editable install names one too, but copies nothing.
  const words = (setup.match(/[\w@+./*?-]+/g) ?? []).filter((word) => /\w/.test(word) && !/^[/-]|\.\./.test(word));
  const declared = editableBy([...setupInputs, ...(/(-e|--editable) /.test(setup) ? [] : words)]);
  const rebuilds = setupInputs.length === 0 && BUILDS_THE_PROJECT.test(setup);
  const inputs = new Set([...files.keys()].filter((path) => MANIFEST.test(path) || declared(path) || rebuilds));

  const followed = new Set<string>();
  for (let named = filesNamedIn(setup, tracked); named.length > 0; ) {
    for (const path of named) followed.add(path);
    const texts = await git.read(named.filter((path) => SCRIPT.test(path)).flatMap((path) => files.get(path) ?? []));
    // A script that merely mentions the file that the agent edits would otherwise run again every round.
    named = filesNamedIn(texts.join("\n"), tracked).filter((path) => !followed.has(path) && !editable(path));
  }

  const versions = [...new Set([...inputs, ...followed])].sort().map((path) => [path, files.get(path)]);
  return createHash("sha256")
    .update(JSON.stringify([settings.setup, context, versions, ...Object.entries(settings.evaluation.vars ?? {})]))
    .digest("hex")
    .slice(0, 20);
}
