import { statSync } from "node:fs";
import { isAbsolute, join, relative, resolve } from "node:path";
import { isWithin, trace } from "../base/system/disk.ts";
import type { Environment } from "../base/system/process.ts";
import type { Variables } from "./variables.ts";

/** Where the sandbox keeps what it adds. */
export const OWN_ROOT = "/loopwright";
export const REPLACED = ["/proc", "/dev", OWN_ROOT];
/** Every step has its own, which begin empty and are held in memory. */
export const PRIVATE_FOLDERS = ["/home", "/root", "/run", "/var/tmp"];

export interface View {
  /** Host paths whose content must not be seen. */
  hidden: string[];
  /** Host paths to show at their own place, even inside a hidden one. */
  shown: { path: string; writable: boolean }[];
  /** Where the scratch checkout is. Nothing of the host's shows there, whatever link leads to it. */
  project: string;
  /** Folders of ours, each mounted over whatever the host has at `at`. */
  own: { source: string; at: string; writable: boolean }[];
}

interface Mount {
  at: string;
  /** Whether the host's own content shows at and below `at`. */
  showsHost: boolean;
  args: string[];
  /** Whether it can be left out where the enclosing mount already shows or hides the host in the same way. */
  optional: boolean;
}

/** The holdout's places: absolute paths on the host, and paths relative to the project. */
export interface HoldoutPaths {
  absolute: string[];
  inProject: string[];
}

/** bubblewrap's arguments for a tree that holds only what `view` says. The deepest rule wins. */
export function mountArguments({ hidden, shown, project, own }: View): string[] {
  const bind = (writable: boolean) => (writable ? "--bind" : "--ro-bind");
  const reveal = (path: string, writable: boolean): Mount[] => {
    const traced = trace(path);
    if (!traced) return [];
    return [
      ...traced.links.map(({ at, target }) => ({
        at,
        showsHost: true,
        args: ["--symlink", target, at],
        optional: true,
      })),
      {
        at: traced.real,
        showsHost: true,
        args: [`${bind(writable)}-try`, traced.real, traced.real],
        optional: !writable,
      },
    ];
  };

  const hiddenPlaces = new Set([...hidden, ...own.map(({ at }) => at)].flatMap((path) => trace(path)?.real ?? []));
  const revealed = shown
    .flatMap(({ path, writable }) => reveal(path, writable))
    .filter(
      ({ at }) => at !== "/" && !hiddenPlaces.has(at) && ![...REPLACED, project].some((folder) => isWithin(at, folder)),
    );
  const covers = [...hiddenPlaces]
    .filter((at) => at !== "/" && !own.some((mount) => mount.at === at))
    .map((at) => {
      const args = statSync(at).isDirectory() ? ["--tmpfs", at] : ["--ro-bind", "/dev/null", at];
      return { at, showsHost: false, args, optional: !PRIVATE_FOLDERS.includes(at) };
    });
  const ours = own.map(({ source, at, writable }) => ({
    at,
    showsHost: false,
    args: [bind(writable), source, at],
    optional: false,
  }));

  const applied: Mount[] = [];
  for (const mount of [...revealed, ...covers, ...ours].sort((a, b) => a.at.length - b.at.length)) {
    const around = applied.findLast(({ at }) => isWithin(mount.at, at));
    // What is shown read-only stays so inside a folder of the host's that may be written.
    const protects = around?.args[0] === "--bind-try" && mount.args[0] === "--ro-bind-try";
    if (!mount.optional || protects || mount.showsHost !== (around?.showsHost ?? false)) applied.push(mount);
  }
  return applied.flatMap(({ args }) => args);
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
      if (!stats) return [];
      const source = stats.isDirectory() ? emptyFolder : "/dev/null";
      return { source, at: join(at, relative(root, real)), writable: false };
    });
  });
}

/**
 * `path` from the root of the person's checkout, by whichever links it gets there. Null if it lies elsewhere. Links
 * inside the checkout are not followed, since the commit has its own.
 */
export function inCheckout(path: string, checkout: string | null): string | null {
  if (checkout === null || !isAbsolute(path)) return null;
  const names = resolve(path).split("/");
  for (let depth = 2; depth <= names.length; depth++) {
    const real = trace(names.slice(0, depth).join("/"))?.real;
    if (real === undefined) return null;
    if (isWithin(real, checkout)) return join(relative(checkout, real), ...names.slice(depth));
  }
  return null;
}

/**
 * `env` with each path into the person's checkout, such as PYTHONPATH=$PWD/src, leading to the same place under `root`.
 * A path for which `has` is false stays as it is.
 */
export function pointedAt(
  root: string,
  env: Environment,
  checkout: string | null,
  has: (path: string) => boolean = () => true,
): Variables {
  const moved = (entry: string) => {
    const path = inCheckout(entry, checkout);
    return path !== null && has(path) ? join(root, path, entry.endsWith("/") ? "/" : "") : entry;
  };
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, value.split(":").map(moved).join(":")]],
    ),
  );
}
