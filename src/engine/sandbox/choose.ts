import { existsSync, mkdirSync } from "node:fs";
import { isAbsolute, relative, resolve } from "node:path";
import { BlockedError } from "../base/errors.ts";
import { isWithin, readIfPresent } from "../base/system/disk.ts";
import { expandHome, type Host, homeOf, type Observer, untrackedRoot } from "../base/system/host.ts";
import { findProgram } from "../base/system/process.ts";
import { listSome } from "../base/text/text.ts";
import { isTuned } from "../config/agent.ts";
import { sharesFolders } from "../config/executor.ts";
import { hasOwnNetwork, type Settings } from "../config/settings.ts";
import { type Access, bubblewrap } from "./bubblewrap.ts";
import { probeBubblewrap } from "./bwrap-process.ts";
import { inCheckout } from "./mounts.ts";
import { noSandbox } from "./none.ts";
import type { Dirs, Sandbox } from "./sandbox.ts";
import { realOf } from "./visibility.ts";

export async function chooseSandbox(
  host: Host,
  settings: Settings,
  dirs: Dirs,
  cacheDir: string,
  observer: Observer,
): Promise<Sandbox> {
  const access = accessOf(host, settings, untrackedRoot(host, cacheDir), observer);
  return (await sandboxKindFor(host, settings, observer)) === "none"
    ? noSandbox(dirs, homeOf(host.env), access.provisions)
    : bubblewrap(host, dirs, access);
}

/** Throws a BlockedError if the task needs a sandbox and this machine has none. */
export async function sandboxKindFor(host: Host, settings: Settings, observer: Observer): Promise<Sandbox["kind"]> {
  const { kind, copy } = settings.sandbox;
  if (kind === "none" && copy.length > 0) {
    throw new BlockedError({
      reason: `sandbox.copy needs the sandbox. With none, every candidate would write to your own ${listSome(copy)}.`,
      fix: 'Remove "kind: none". Or have the run save inside the project, and remove sandbox.copy.',
    });
  }
  if (kind === "none") return "none";
  const problem = await probeBubblewrap(host, hasOwnNetwork(settings.sandbox));
  if (problem === null) return "bubblewrap";
  if (kind === "auto" && copy.length === 0 && isTuned(settings.agent)) {
    observer.notice(`No sandbox (${problem}). Going on, since the tune driver writes only values.`);
    return "none";
  }
  throw new BlockedError({
    reason: `The sandbox does not work on this machine: ${problem}.`,
    fix: remedyOn(host),
  });
}

const PROFILE = "bwrap-userns-restrict";
/** Ubuntu's own profile, which lets bubblewrap alone make namespaces. Its lists of packages are empty on a new machine. */
const ALLOW_ON_UBUNTU = [
  "sudo apt-get update",
  "sudo apt-get install -y bubblewrap apparmor-profiles",
  `sudo install -m 644 /usr/share/apparmor/extra-profiles/${PROFILE} /etc/apparmor.d/`,
  `sudo apparmor_parser -r /etc/apparmor.d/${PROFILE}`,
].join(" && ");

/** Ubuntu's command comes last and has no full stop, so that it can be pasted. */
function remedyOn({ env }: Host): string {
  const program = findProgram("bwrap", env);
  if (readIfPresent("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").trim() === "1") {
    const isOther = program !== null && realOf(program) !== "/usr/bin/bwrap";
    const which = isOther ? ` The profile is for /usr/bin/bwrap, so put that before ${program} on PATH.` : "";
    return `AppArmor forbids bubblewrap until its profile is loaded.${which} Run this, on the host if this is a container: ${ALLOW_ON_UBUNTU}`;
  }
  const remedy =
    program === null ? "Install bubblewrap (apt install bubblewrap)" : "Allow user namespaces, in a container too";
  return `${remedy}. To run agent-written code with no sandbox, set "sandbox: { kind: none }".`;
}

function accessOf(host: Host, settings: Settings, root: string, observer: Observer): Access {
  const { sandbox, evaluation, setup = "" } = settings;
  // If runs have their own folders, these paths are theirs. An agent is shown those that this machine has too.
  const areOurs = sharesFolders(settings);
  const { env, projectDir } = host;
  const access: Access = {
    read: [],
    write: [],
    copied: [],
    provisions: [],
    holdout: { absolute: [], inProject: [] },
    hasOwnNetwork: hasOwnNetwork(sandbox),
    ownEnvironment: !/\b(venv|virtualenv|uv|poetry|pdm|pixi|conda|mamba|npm|pnpm|yarn)\b/.test(
      setup.replaceAll(".venv/", ""),
    ),
  };
  const asWritten = (entry: string) => resolve(root, expandHome(entry, env));
  const placeOf = (entry: string) => resolve(root, inCheckout(asWritten(entry), projectDir) ?? asWritten(entry));
  const toCopy: string[] = [];
  for (const key of ["read", "write", "copy"] as const) {
    for (const entry of sandbox[key]) {
      const path = placeOf(entry);
      if (!areOurs && !existsSync(path)) continue;
      if (key === "write" && !existsSync(path)) mkdirSync(path, { recursive: true });
      // A copy of a folder that is still to be made is empty, and can only be mounted where the sandbox is writable.
      const canStartEmpty =
        key === "copy" &&
        [root, homeOf(env)].some((folder) => isWithin(path, folder)) &&
        !sandbox.read.some((other) => isWithin(path, placeOf(other)));
      if (path === root || path === homeOf(env) || path === "/tmp") {
        observer.notice(`sandbox.${key} names ${entry}, which is always private. Name a folder inside it.`);
      } else if (!existsSync(path)) {
        if (canStartEmpty) toCopy.push(entry);
        else observer.notice(`sandbox.${key} names ${entry}, which does not exist on this machine.`);
      } else {
        if (key === "copy") toCopy.push(entry);
        if (!isWithin(path, root)) access[key === "write" ? "write" : "read"].push(path);
        else access.provisions.push({ source: path, path: relative(root, path), writable: key === "write" });
        // The links that lead into the project are needed too.
        if (path !== asWritten(entry)) access.read.push(asWritten(entry));
      }
    }
  }
  for (const entry of evaluation.holdout?.paths ?? []) {
    const expanded = expandHome(entry, env);
    const path = placeOf(entry);
    if (isAbsolute(expanded) && projectDir && isWithin(path, projectDir)) {
      throw new BlockedError({
        reason: `holdout.paths names ${entry}, inside the project.`,
        fix: `Write it from the project's root: ${relative(projectDir, path)}.`,
      });
    }
    if (areOurs && isAbsolute(expanded) && !existsSync(path)) {
      throw new BlockedError({
        reason: `holdout.paths names ${entry}, which does not exist on this machine.`,
        fix: "Put the data there, or correct the path.",
      });
    }
    access.holdout.absolute.push(path);
    if (!isAbsolute(expanded)) access.holdout.inProject.push(relative(root, path));
  }
  const mounted = [...[...sandbox.read, ...sandbox.write, ...sandbox.copy].map(placeOf), ...host.hidden, root].map(
    realOf,
  );
  access.copied = toCopy.map((entry) => {
    const path = placeOf(entry);
    const original = realOf(path);
    const inside = mounted.filter((other) => other !== original && isWithin(other, original));
    return {
      entry,
      original,
      inProject: isWithin(path, root) ? relative(root, path) : null,
      except: [...inside, ...access.holdout.absolute.map(realOf)],
    };
  });
  return access;
}
