import { ourPart, withOurPart } from "./block.ts";
import { type Installation, ownershipOf } from "./drift.ts";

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
    // An equal file counts as ours, so a run that was killed before it wrote the manifest can be repeated.
    if (part === undefined) delete files[path];
    else files[path] = digest(part);
    if (isSame) return [];
    const kind = part === undefined ? "removed" : ownership === "absent" ? "created" : "updated";
    return [{ kind, path, text: withOurPart(path, file, part ?? null) }];
  });
  return { steps, files };
}
