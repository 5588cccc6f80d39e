import { existsSync, mkdirSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getExecOutput } from "@actions/exec";
import { messageOf } from "../base/errors.ts";
import { entriesOf, isWithin, trace } from "../base/system/disk.ts";
import { type Host, homeOf } from "../base/system/host.ts";
import { kill, start, statOf } from "../base/system/process.ts";
import { type Copied, Copies } from "./copies.ts";
import { type HoldoutPaths, holdoutCovers, mountArguments, OWN_ROOT, pointedAt, type View } from "./mounts.ts";
import type { Dirs, GpuAccess, Provision, Sandbox } from "./sandbox.ts";
import { toolPaths } from "./tools.ts";

const ISOLATION = ["--unshare-pid", "--unshare-ipc", "--new-session", "--die-with-parent", "--cap-drop", "ALL"];
const ALWAYS_HIDDEN = ["/home", "/root", "/run", "/var/tmp"];
/** Name resolution often leads into /run. */
const ALWAYS_SHOWN = ["/etc/resolv.conf", "/run/opengl-driver", "/run/current-system"];
const GPU_DEVICE = /^(nvidia.*|dri|kfd|dxg|infiniband|accel.*)$/;
const DEATH_WAIT_MS = 60_000;
/** Stands for a step's home folder, which is new in each round while the other mounts stay the same. */
const HOME_SOURCE = "\0home";

export interface Access {
  /** Absolute paths. */
  read: string[];
  write: string[];
  copied: Copied[];
  provisions: Provision[];
  holdout: HoldoutPaths;
  network: boolean;
  /** Whether to show the environments installed in the person's checkout. False if setup builds one in their place. */
  ownEnvironment: boolean;
}

/** Null if bubblewrap works here, and otherwise why not. Containers and AppArmor may forbid it though it is installed. */
export async function probeBubblewrap({ env }: Host): Promise<string | null> {
  try {
    const args = [...ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", ":"];
    const options = { silent: true, ignoreReturnCode: true, env: { PATH: env.PATH ?? "" } };
    const { exitCode, stderr } = await getExecOutput("bwrap", args, options);
    return exitCode === 0 ? null : stderr.trim();
  } catch (error) {
    return /Unable to locate/.test(messageOf(error)) ? "bwrap is not installed" : messageOf(error);
  }
}

export function bubblewrap(host: Host, dirs: Dirs, access: Access): Sandbox {
  const home = trace(homeOf(host.env))?.real.replace(/^\/$/, "") || `${OWN_ROOT}/home`;
  // A local project keeps its own path, so an editable install of it imports the candidate's code.
  const project = host.projectDir ?? `${OWN_ROOT}/project`;
  const [objects, history] = [`${OWN_ROOT}/objects`, `${OWN_ROOT}/history`];
  const environments = [...access.read, ...access.provisions.map(({ source }) => source)];
  const tools = toolPaths(
    // The agent reaches the round's tools through our own Node.
    pointedAt(project, { ...host.env, PATH: `${host.env.PATH}:${dirname(process.execPath)}` }, host.projectDir),
    home,
    environments.filter((path) => existsSync(join(path, "pyvenv.cfg"))),
  );
  // Of the person's own checkout only installed tools are shown. Its scripts come from the commit.
  const isInstalled = (path: string) =>
    /\/node_modules(\/|$)/.test(path) || ["pyvenv.cfg", "conda-meta"].some((mark) => existsSync(join(path, mark)));
  const installed = tools.filter(
    (path) =>
      access.ownEnvironment && isWithin(path, project) && path !== project && isInstalled(path) && existsSync(path),
  );
  const provisions = [
    ...installed
      .filter((path) => !installed.some((other) => other !== path && isWithin(path, other)))
      .map((source) => ({ source, path: relative(project, source) })),
    ...access.provisions,
  ];
  const readable = [
    ...ALWAYS_SHOWN,
    homeOf(host.env),
    ...tools.filter((path) => !isWithin(path, project)),
    ...access.read,
  ];
  const empty = `${dirs.tmp}.empty`;
  for (const folder of [empty, dirs.history]) mkdirSync(folder, { recursive: true });
  const copies = new Copies(dirs.copies, access.copied);
  const knownMounts = new Map<string, string[]>();

  return {
    kind: "bubblewrap",
    paths: { project, objects: [objects, history], tmp: "/tmp" },
    homeFor: () => home,
    provisions,
    writable: access.write,
    copies,
    launch({ role, argv, env, inProject, inHome, gpus = "none", home: homeSource = dirs.home }) {
      const evaluating = role === "evaluation" || role === "holdout";
      // The holdout's scorer may write to no lasting folder, or it could leave the holdout where later runs read it.
      const writing = role === "evaluation";
      for (const path of evaluating ? access.write : []) if (!existsSync(path)) mkdirSync(path, { recursive: true });
      const place = (root: string, list: Provision[]) =>
        list.map(({ source, path, writable }) => ({
          source,
          at: join(root, path),
          writable: writing && writable === true,
        }));
      const copied = (evaluating ? access.copied : []).map((one) => ({
        source: copies.placeOf(one),
        at: one.inProject === null ? one.original : join(project, one.inProject),
        writable: true,
      }));
      const provided = [...place(project, inProject), ...place(home, inHome)].filter(
        ({ at }) => !copied.some((copy) => copy.at === at),
      );
      const sealed = role !== "holdout";
      const heldOut = access.holdout.absolute.filter((path) => !isWithin(path, project));
      const view: View = {
        hidden: [...ALWAYS_HIDDEN, ...host.hidden, ...(sealed ? heldOut : [])],
        shown: [
          ...[...readable, ...(sealed ? [] : heldOut)].map((path) => ({ path, writable: false })),
          ...(evaluating ? access.write.map((path) => ({ path, writable: writing })) : []),
        ],
        project,
        own: [
          { source: dirs.tmp, at: "/tmp", writable: true },
          { source: HOME_SOURCE, at: home, writable: true },
          { source: dirs.checkout, at: project, writable: true },
          { source: dirs.objects, at: objects, writable: false },
          { source: dirs.history, at: history, writable: false },
          ...provided,
          ...copied,
          ...(sealed ? holdoutCovers(access.holdout, project, provided, empty) : []),
        ],
      };
      const key = JSON.stringify(view);
      const mounts = knownMounts.get(key) ?? mountArguments(view);
      knownMounts.set(key, mounts);
      const args = [
        ...ISOLATION,
        ...(evaluating && !access.network ? ["--unshare-net"] : []),
        "--proc",
        "/proc",
        "--dev",
        "/dev",
        "--tmpfs",
        "/dev/shm",
        ...deviceFiles(gpus).flatMap((name) => ["--dev-bind", `/dev/${name}`, `/dev/${name}`]),
        ...mounts.map((arg) => (arg === HOME_SOURCE ? homeSource : arg)),
        ...(role === "reviewer" ? ["--remount-ro", project] : []),
        "--remount-ro",
        "/",
        "--chdir",
        project,
        "--info-fd",
        "3",
        "--",
        ...argv,
      ];
      // bubblewrap is process 1 in the sandbox, where its environment can be read, so it gets only the step's variables.
      const child = start(["bwrap", ...args], {
        cwd: "/",
        env: { ...env, HOME: home, TMPDIR: "/tmp" },
        stdio: ["pipe", "pipe", "pipe", "pipe"],
        detached: true,
      });
      let info = "";
      child.stdio[3]?.on("data", (chunk: Buffer) => {
        info += chunk;
      });
      const killAll = async (): Promise<void> => {
        if (child.pid) kill(-child.pid);
        // Process 1 dies with its parent, and is gone only after everything in its namespace is.
        const init = /"child-pid": *(\d+)/.exec(info)?.[1];
        for (let waitedMs = 0; init && isAlive(init) && waitedMs < DEATH_WAIT_MS; waitedMs += 2) await sleep(2);
      };
      return { child, killAll };
    },
  };
}

/** The driver's other files, such as nvidiactl and nvidia-uvm, are needed with any card. */
function deviceFiles(gpus: GpuAccess): string[] {
  if (gpus === "none") return [];
  const isShown = (name: string) => gpus === "all" || !/^nvidia\d+$/.test(name) || gpus.includes(name);
  return entriesOf("/dev").filter((name) => GPU_DEVICE.test(name) && isShown(name));
}

/** A zombie has ended, though /proc still lists it. */
const isAlive = (pid: string): boolean => !["Z", "X"].includes(statOf(pid)[0] ?? "X");
