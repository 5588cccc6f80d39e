import { existsSync, mkdirSync } from "node:fs";
import { isAbsolute, relative, resolve } from "node:path";
import { driverOf } from "../../core/config/agent.ts";
import type { Settings } from "../../core/config/settings.ts";
import { BlockedError } from "../../core/errors.ts";
import { expandHome, type Host, homeOf, type Observer, untrackedRoot } from "../host.ts";
import { type Access, bubblewrap, probeBubblewrap } from "./bubblewrap.ts";
import { noSandbox } from "./none.ts";
import { isWithin } from "./paths.ts";
import type { Dirs, Sandbox } from "./sandbox.ts";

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
  if (settings.sandbox.kind === "none") return "none";
  const problem = await probeBubblewrap(host);
  if (problem === null) return "bubblewrap";
  if (settings.sandbox.kind === "auto" && driverOf(settings.agent) === "tune") {
    observer.notice(`No sandbox (${problem}). Going on, since the tune driver writes only values.`);
    return "none";
  }
  throw new BlockedError({
    reason: `The sandbox does not work on this machine: ${problem}.`,
    fix: 'Install bubblewrap (apt install bubblewrap) and allow user namespaces. To run agent-written code with no sandbox, set "sandbox: { kind: none }".',
  });
}

function accessOf(
  { env, projectDir }: Host,
  { sandbox, evaluation, setup = "" }: Settings,
  root: string,
  observer: Observer,
): Access {
  const access: Access = {
    read: [],
    write: [],
    provisions: [],
    holdout: { absolute: [], inProject: [] },
    network: sandbox.network,
    ownEnvironment: !/\b(venv|virtualenv|uv|poetry|pdm|pixi|conda|mamba|npm|pnpm|yarn)\b/.test(
      setup.replaceAll(".venv/", ""),
    ),
  };
  const placeOf = (entry: string) => resolve(root, expandHome(entry, env));
  for (const key of ["read", "write"] as const) {
    for (const entry of sandbox[key]) {
      const path = placeOf(entry);
      if (key === "write" && !existsSync(path)) mkdirSync(path, { recursive: true });
      if (!existsSync(path)) observer.notice(`sandbox.read names ${entry}, which does not exist on this machine.`);
      else if (path === root || path === homeOf(env) || path === "/tmp") {
        observer.notice(`sandbox.${key} names ${entry}, which is always private. Name a folder inside it.`);
      } else if (isWithin(path, root))
        access.provisions.push({ source: path, path: relative(root, path), writable: key === "write" });
      else access[key].push(path);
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
    if (isAbsolute(expanded) && !existsSync(path)) {
      throw new BlockedError({
        reason: `holdout.paths names ${entry}, which does not exist on this machine.`,
        fix: "Put the data there, or correct the path.",
      });
    }
    access.holdout.absolute.push(path);
    if (!isAbsolute(expanded)) access.holdout.inProject.push(relative(root, path));
  }
  return access;
}
