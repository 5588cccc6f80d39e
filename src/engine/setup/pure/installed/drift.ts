import { SCHEMA_PATH, schemaText } from "../../../config/file/json-schema.ts";
import { CONFIG_PATHS } from "../../../config/file/parse.ts";
import { RULES_FILE } from "../../../config/globs.ts";
import type { Config } from "../../../config/schema.ts";
import { ignoreBlock } from "./gitignore.ts";
import { ACTION_FOLDER, type Choices, type Manifest } from "./manifest.ts";
import { marked, ourPart, withOurPart } from "./marked-block.ts";
import { pluginFiles } from "./plugin.ts";
import { FORM_PATH, issueForm, workflowFrom } from "./workflows.ts";

/** `init` writes these once, and never updates them. */
export const WRITTEN_ONCE: string[] = [CONFIG_PATHS[0], RULES_FILE];

/** A repository's files as they are, beside what the manifest says was written. */
export interface Installation {
  manifest: Manifest;
  /** The text of each path of the manifest, and of each path that is wanted. One that is absent does not exist. */
  current: Map<string, string>;
  digest(text: string): string;
}

/** `untouched`: as it was written. `theirs`: the person's own file, in a place that we would use. */
export type Ownership = "absent" | "untouched" | "edited" | "theirs";

export function ownershipOf(path: string, { manifest, current, digest }: Installation): Ownership {
  const part = ourPart(path, current.get(path));
  if (part === undefined) return "absent";
  if (manifest.files[path] === undefined) return "theirs";
  return manifest.files[path] === digest(part) ? "untouched" : "edited";
}

export interface Drift {
  path: string;
  /** `behind`: this version, with this configuration, would write something else. `obsolete`: it would write nothing. */
  kind: "behind" | "missing" | "obsolete";
  /** A person has changed it, so `loopwright init --refresh` leaves it alone. It repairs all others. */
  edited: boolean;
}

/** Which of the files that `init` wrote have fallen behind `shipped` and `config`. An edit alone is no drift. */
export function driftOf(installation: Installation, config: Config, shipped: Map<string, string>): Drift[] {
  const { manifest, current, digest } = installation;
  const wanted = managedFiles(config, manifest.choices, shipped);
  const paths = new Set([...wanted.keys(), ...Object.keys(manifest.files)]);
  return [...paths].sort().flatMap((path): Drift[] => {
    const [text, ownership] = [wanted.get(path), ownershipOf(path, installation)];
    if (WRITTEN_ONCE.includes(path) || ownership === "theirs" || text === ourPart(path, current.get(path))) return [];
    const edited = ownership === "edited";
    if (text === undefined) return [{ path, kind: "obsolete", edited }];
    // Projects ignore AGENTS.md or make it a link, and then a commit does not show the block.
    if (ownership === "absent") return path === "AGENTS.md" ? [] : [{ path, kind: "missing", edited }];
    return digest(text) === manifest.files[path] ? [] : [{ path, kind: "behind", edited }];
  });
}

export type Step =
  | { kind: "created" | "updated" | "removed"; path: string /** Null deletes the file. */; text: string | null }
  /** Left alone. `edited`: ours, which a person has changed. `theirs`: never ours. */
  | { kind: "edited" | "theirs"; path: string };

export interface Steps {
  steps: Step[];
  /** For the manifest, once the steps are taken. */
  files: Record<string, string>;
}

/** How to get to `wanted` without touching what a person wrote. Paths in `spared` stay as they are. */
export function stepsTo(wanted: Map<string, string>, installation: Installation, spared: string[] = []): Steps {
  const { manifest, current, digest } = installation;
  const files = { ...manifest.files };
  const steps = [...new Set([...wanted.keys(), ...Object.keys(files)])].sort().flatMap((path): Step[] => {
    const [part, file, ownership] = [wanted.get(path), current.get(path), ownershipOf(path, installation)];
    if (part === undefined && spared.includes(path)) return [];
    const isSame = part === ourPart(path, file);
    if (ownership === "theirs" && !isSame) return [{ kind: "theirs", path }];
    if (ownership === "edited" && !isSame) {
      return part !== undefined && digest(part) === files[path] ? [] : [{ kind: "edited", path }];
    }
    // A file that already has the wanted text counts as ours, so `init` can be repeated after it was killed.
    if (part === undefined) delete files[path];
    else files[path] = digest(part);
    if (isSame) return [];
    const kind = part === undefined ? "removed" : ownership === "absent" ? "created" : "updated";
    return [{ kind, path, text: withOurPart(path, file, part ?? null) }];
  });
  return { steps, files };
}

/** What ships with Loopwright and makes up the action. The templates let a vendored copy look for drift. */
export const SHIPPED = ["action.yml", "dist/loopwright.mjs", "dist/licenses.txt", "skills", "workflows-templates"];
const TEMPLATE = /^workflows-templates\/([^/]+\.yml)$/;

/** Every file that `init` keeps up to date, as this version would write it. For a shared file, only our block. */
export function managedFiles(config: Config, choices: Choices, shipped: Map<string, string>): Map<string, string> {
  const files = new Map(pluginFiles(choices.plugin, shipped));
  if (choices.hosting === "none") return files;
  files.set(SCHEMA_PATH, schemaText());
  files.set(FORM_PATH, issueForm(config, choices.objective));
  files.set(".gitignore", marked(".gitignore", ignoreBlock(choices.ignore)));
  for (const [path, text] of shipped) {
    const name = TEMPLATE.exec(path)?.[1];
    const workflow = name && workflowFrom(name, text, config, choices);
    if (workflow) files.set(`.github/workflows/${name}`, workflow);
    if (!choices.action) files.set(`${ACTION_FOLDER}/${path}`, text);
  }
  if (!choices.action) {
    // A .gitignore in this folder overrides the root's and the person's global one.
    files.set(
      `${ACTION_FOLDER}/.gitignore`,
      "# The action needs all of this, though most projects ignore dist/.\n!*\n",
    );
    files.set(`${ACTION_FOLDER}/.gitattributes`, "* linguist-generated -filter\n");
  }
  return files;
}
