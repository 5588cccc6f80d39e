import { randomUUID } from "node:crypto";
import { existsSync, lstatSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { kill, processIds, startWatched } from "../base/system/process.ts";
import { Copies } from "./copies.ts";
import type { Dirs, Provision, Sandbox } from "./sandbox.ts";

/** How often to look again at a process that shows no environment. It may really have none, hence the bound. */
const UNSURE_TRIES = 12;

/** No isolation: steps get a cleared environment and are cleaned up after, and can reach whatever the user can. */
export function noSandbox(dirs: Dirs, realHome: string, provisions: Provision[]): Sandbox {
  return {
    kind: "none",
    paths: { project: dirs.checkout, objects: [dirs.objects, dirs.history], tmp: dirs.tmp },
    homeFor: (source) => source,
    notebookFor: (source) => source,
    provisions,
    writable: [],
    copies: new Copies(dirs.copies, []),
    readable: [],
    hasOwnNetwork: false,
    lacks: () => false,
    keepsPrivate: () => false,
    launch({ argv, env, inProject, home = realHome }) {
      for (const { source, path } of inProject) {
        const link = join(dirs.checkout, path);
        if (lstatSync(link, { throwIfNoEntry: false })) continue;
        mkdirSync(dirname(link), { recursive: true });
        symlinkSync(source, link);
      }
      const id = randomUUID();
      const child = startWatched(argv, {
        cwd: dirs.checkout,
        env: { ...env, HOME: home, TMPDIR: dirs.tmp, LOOPWRIGHT_STEP: id },
      });
      const killAll = async (): Promise<void> => {
        if (child.pid) kill(-child.pid);
        // A daemon leaves the group, but still carries the step's id.
        for (let tries = 0; tries < 100; tries++) {
          const { carriers, unsure } = lookFor(`LOOPWRIGHT_STEP=${id}`, child.pid ?? 0);
          if (carriers.length === 0 && (!unsure || tries >= UNSURE_TRIES)) return;
          for (const pid of carriers) kill(pid);
          await sleep(2 * tries);
        }
      };
      const started = child.pid ? { pid: child.pid, helpers: [], memoryFolders: () => [] } : null;
      return { child, started: Promise.resolve(started), missedPort: () => false, killAll };
    },
  };
}

/** `unsure`: a process newer than `first` shows no environment, as one does for a moment while it starts a program. */
function lookFor(variable: string, first: number): { carriers: number[]; unsure: boolean } {
  let unsure = false;
  const carriers = processIds()
    .map(Number)
    .filter((pid) => {
      try {
        const environment = readFileSync(`/proc/${pid}/environ`);
        // Zombies and the kernel's threads have no program.
        unsure ||= environment.length === 0 && pid > first && existsSync(`/proc/${pid}/exe`);
        return environment.includes(variable);
      } catch {
        return false;
      }
    });
  return { carriers, unsure };
}
