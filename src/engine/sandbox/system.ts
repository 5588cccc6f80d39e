// What counts as the system, which every step sees.
import { lstatSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathsIn, readIfPresent, trace, walk } from "../base/system/disk.ts";

const AT_ROOT = /^(usr|s?bin|lib.*|etc|sys|nix|gnu|snap|cvmfs)$/;
/** Makers of accelerators and interconnects install their drivers' libraries there. */
const IN_OPT = /^(rocm|amdgpu|nvidia|cuda|intel|habanalabs|amazon|aws|hpcx|mellanox|cray)/;
const ELSEWHERE = [
  // Name resolution often leads into /run.
  "/etc/resolv.conf",
  "/run/opengl-driver",
  "/run/current-system",
  "/var/run",
  "/var/cache/fontconfig",
  "/var/lib/ca-certificates",
  "/var/lib/dpkg",
  "/var/lib/ghostscript",
  "/var/lib/nvidia",
  "/var/lib/rpm",
  "/var/lib/texmf",
  // A cluster's accounts are looked up through these.
  "/var/lib/sss/mc",
  "/var/lib/sss/pipes/nss",
];

export interface System {
  shown: string[];
  /** What the system keeps from other users, and this one could read: root's keys and passwords. */
  private: string[];
}

let found: System | undefined;

export function systemPaths(): System {
  found ??= { shown: shownPaths(), private: privateIn("/etc") };
  return found;
}

function shownPaths(): string[] {
  const libraries = pathsIn("/etc/ld.so.conf.d").flatMap((file) => readIfPresent(file).match(/^\/\S+/gm) ?? []);
  const cuda = pathsIn("/usr/local", /^cuda/);
  const blas = pathsIn("/etc/alternatives", /blas|lapack|mpi/).flatMap((link) => trace(link)?.real ?? []);
  return [
    ...pathsIn("/", AT_ROOT),
    ...pathsIn("/opt", IN_OPT),
    ...ELSEWHERE,
    ...libraries,
    ...cuda,
    ...blas.map(dirname),
  ];
}

function privateIn(folder: string): string[] {
  const paths: string[] = [];
  const [user, groups] = [process.getuid?.(), process.getgroups?.() ?? []];
  walk(
    folder,
    ({ path, location, type }) => {
      const stats = type === "link" ? undefined : lstatSync(location, { throwIfNoEntry: false });
      if (!stats) return false;
      const open = type === "folder" ? 0o005 : 0o004;
      if ((stats.mode & open) === open) return true;
      const isReadable = stats.uid === user || (groups.includes(stats.gid) && (stats.mode & 0o040) !== 0);
      if (isReadable && (stats.mode & 0o001) === 0) paths.push(join(folder, path));
      return false;
    },
    "",
    false,
  );
  return paths;
}
