import { statSync } from "node:fs";
import { join, relative } from "node:path";
import { isWithin, trace } from "../base/system/paths.ts";
import type { View } from "./mounts.ts";

/** The holdout's places: absolute paths on the host, and paths relative to the project. */
export interface HoldoutPaths {
  absolute: string[];
  inProject: string[];
}

/** Empty stand-ins for the parts of the holdout that would show through the mounts in `provided`. */
export function holdoutCovers(
  { absolute, inProject }: HoldoutPaths,
  project: string,
  provided: View["own"],
  emptyFolder: string,
): View["own"] {
  const reals = absolute.flatMap((path) => trace(path)?.real ?? []);
  return provided.flatMap(({ source, at }) => {
    const root = trace(source)?.real ?? source;
    const byName = inProject.map((path) => join(project, path)).filter((path) => isWithin(path, at));
    const inside = [
      ...byName.map((path) => join(root, relative(at, path))),
      ...reals.filter((real) => isWithin(real, root)),
    ];
    const whole =
      inProject.some((path) => isWithin(at, join(project, path))) || reals.some((real) => isWithin(root, real));
    return [...new Set(whole ? [root] : inside)].flatMap((real) => {
      const stats = statSync(real, { throwIfNoEntry: false });
      return stats
        ? [
            {
              source: stats.isDirectory() ? emptyFolder : "/dev/null",
              at: join(at, relative(root, real)),
              writable: false,
            },
          ]
        : [];
    });
  });
}
