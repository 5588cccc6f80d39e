import { statSync } from "node:fs";
import { entriesOf, isWithin, trace } from "../base/system/paths.ts";

/** Where the sandbox keeps what it adds. */
export const OWN_ROOT = "/loopwright";
const REPLACED = ["/proc", "/dev", OWN_ROOT];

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
  /** False if the mount changes something even where the host's visibility is already right. */
  optional: boolean;
}

/** bubblewrap's arguments for a read-only copy of the host's tree, changed as `view` says. The deepest rule wins. */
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
  const revealed = [
    ...entriesOf("/").flatMap((name) => reveal(`/${name}`, false)),
    ...shown.flatMap(({ path, writable }) => reveal(path, writable)),
  ].filter(
    ({ at }) => at !== "/" && !hiddenPlaces.has(at) && ![...REPLACED, project].some((folder) => isWithin(at, folder)),
  );
  const covers = [...hiddenPlaces]
    .filter((at) => at !== "/" && !own.some((mount) => mount.at === at))
    .map((at) => {
      const args = statSync(at).isDirectory() ? ["--tmpfs", at] : ["--ro-bind", "/dev/null", at];
      return { at, showsHost: false, args, optional: at.lastIndexOf("/") > 0 };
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
