import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { entriesOf, isWithin, trace } from "../base/system/disk.ts";
import { type Host, homeOf } from "../base/system/host.ts";
import { ifRoom } from "../base/system/room.ts";
import { startBubblewrap } from "./bwrap-process.ts";
import { type Copied, Copies } from "./copies.ts";
import {
  type HoldoutPaths,
  holdoutCovers,
  mountArguments,
  OWN_ROOT,
  PRIVATE_FOLDERS,
  pointedAt,
  REPLACED,
  type View,
} from "./mounts.ts";
import { hostsFile } from "./ports.ts";
import type { Dirs, GpuAccess, Provision, Sandbox } from "./sandbox.ts";
import { systemPaths } from "./system.ts";
import { editablesIn, toolPaths } from "./tools.ts";
import { insideOneOf, visibilityOf } from "./visibility.ts";

const GPU_DEVICE = /^(nvidia.*|dri|kfd|dxg|infiniband|accel.*)$/;
/** Stands for a step's home folder, which is new in each round while the other mounts stay the same. */
const HOME_SOURCE = "\0home";
const NOTEBOOK = `${OWN_ROOT}/notebook`;

export interface Access {
  /** Absolute paths. */
  read: string[];
  write: string[];
  copied: Copied[];
  provisions: Provision[];
  holdout: HoldoutPaths;
  hasOwnNetwork: boolean;
  /** Whether to show the environments installed in the person's checkout. False if setup builds one in their place. */
  ownEnvironment: boolean;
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
  const system = systemPaths();
  const never = [...REPLACED, project, ...host.hidden, ...system.private, ...access.holdout.absolute];
  const own = [...PRIVATE_FOLDERS, home, "/tmp"];
  const isPrivate = insideOneOf([...never, ...own]);
  const readable = [
    ...system.shown,
    homeOf(host.env),
    ...tools.filter((path) => !isWithin(path, project)),
    ...editablesIn(tools).filter((path) => !isPrivate(path)),
    ...access.read,
  ];
  const empty = `${dirs.tmp}.empty`;
  for (const folder of [empty, dirs.history]) mkdirSync(folder, { recursive: true });
  const copies = new Copies(dirs.copies, access.copied);
  const knownMounts = new Map<string, string[]>();
  const hosts = `${dirs.tmp}.hosts`;
  const hidden = [...PRIVATE_FOLDERS, ...host.hidden, ...system.private];

  return {
    kind: "bubblewrap",
    paths: { project, objects: [objects, history], tmp: "/tmp" },
    homeFor: () => home,
    notebookFor: () => NOTEBOOK,
    provisions,
    writable: access.write,
    copies,
    readable: [...access.read, ...access.provisions.map(({ source }) => source)],
    hasOwnNetwork: access.hasOwnNetwork,
    ...visibilityOf({ shown: [...readable, ...access.write], private: own, never }),
    launch({ role, argv, env, inProject, inHome, data, ports, notebook, gpus = "none", home: homeSource = dirs.home }) {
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
        hidden: [...hidden, ...data.covered, ...(sealed ? heldOut : [])],
        shown: [
          ...[...readable, ...data.shown, ...(sealed ? [] : heldOut)].map((path) => ({ path, writable: false })),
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
      const hostsAt = access.hasOwnNetwork && trace("/etc/hosts")?.real;
      if (hostsAt) ifRoom(() => writeFileSync(hosts, hostsFile(ports)));
      const devices = deviceFiles(gpus);
      const args = [
        ...(access.hasOwnNetwork ? ["--unshare-net"] : []),
        "--proc",
        "/proc",
        "--dev",
        "/dev",
        "--tmpfs",
        "/dev/shm",
        ...devices.flatMap((name) => ["--dev-bind", `/dev/${name}`, `/dev/${name}`]),
        ...mounts.map((arg) => (arg === HOME_SOURCE ? homeSource : arg)),
        ...(notebook ? ["--bind", notebook, NOTEBOOK] : []),
        ...(hostsAt ? ["--ro-bind-try", hosts, hostsAt] : []),
        ...(role === "reviewer" ? ["--remount-ro", project] : []),
        "--remount-ro",
        "/",
        "--chdir",
        project,
      ];
      // Told so, NVIDIA's driver does without a few features that cannot work here, and whose failure is otherwise fatal.
      const forDriver = devices.length > 0 && { SANDBOX_RUNTIME: "1" };
      // bubblewrap is process 1 in the sandbox, where its environment can be read, so it gets only the step's variables.
      return startBubblewrap(args, { argv, ports, env: { ...forDriver, ...env, HOME: home, TMPDIR: "/tmp" } });
    },
  };
}

/** The driver's other files, such as nvidiactl and nvidia-uvm, are needed with any card. */
function deviceFiles(gpus: GpuAccess): string[] {
  if (gpus === "none") return [];
  const isGiven = (name: string) => gpus === "all" || !/^nvidia\d+$/.test(name) || gpus.includes(name);
  return entriesOf("/dev").filter((name) => GPU_DEVICE.test(name) && isGiven(name));
}
