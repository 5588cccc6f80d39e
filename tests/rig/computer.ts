import { execFile } from "node:child_process";
import { chmodSync, chownSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { cardsOf, installNvidia, minorOf } from "../support/nvidia.ts";
import { type ProcessInfo, ProcessTree } from "./processes.ts";
import { projectRoot } from "./tools.ts";

/** The account on the rig's computers. This machine's own list of accounts never has it. */
export const USER = { name: "researcher", id: 4242 };
export const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";
/** Where the programs that are left out can still be found, as they can after `module load`. */
export const MODULES = "/run/modules";

export type Program = "node" | "git" | "bwrap";

export interface ComputerOptions {
  name: string;
  /** The folder that holds the user's files. */
  home: string;
  /** Whether it has a /tmp and a /home of its own, and sees neither this checkout nor the tests' folders. */
  isApart: boolean;
  without?: Program[];
  /** The model of each card that its stand-in for nvidia-smi lists. */
  cards?: string[];
  /** Folders of this machine, by where it sees them. */
  mounts?: Record<string, string>;
}

/** A new folder that every account can enter. */
export function openFolder(prefix: string): string {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), `loopwright-${prefix}-`)));
  chmodSync(dir, 0o755);
  return dir;
}

export function makeHome(dir: string): string {
  const home = join(dir, "home");
  mkdirSync(home, { mode: 0o700 });
  chownSync(home, USER.id, USER.id);
  return home;
}

/** bubblewrap's arguments that add the user. Root gets an empty home, so a login reads no profile of this machine. */
export function accountMounts(dir: string, home: string): string[] {
  const others = (file: string) => readFileSync(file, "utf8").replace(/^root:.*\n/m, "");
  const { name, id } = USER;
  const passwd = `root:*:0:0::/run/root:/bin/bash\n${name}:*:${id}:${id}::${home}:/bin/bash\n`;
  writeFileSync(join(dir, "passwd"), passwd + others("/etc/passwd"));
  writeFileSync(join(dir, "group"), `root:x:0:\n${name}:x:${id}:\n${others("/etc/group")}`);
  return ["passwd", "group"].flatMap((file) => ["--ro-bind", join(dir, file), `/etc/${file}`]);
}

export const AS_USER = ["setpriv", `--reuid=${USER.id}`, `--regid=${USER.id}`, "--clear-groups"];

export async function until(what: string, isSo: () => unknown, log: () => string): Promise<void> {
  for (const endMs = Date.now() + 60_000; !(await isSo()); await sleep(50))
    if (Date.now() > endMs) throw new Error(`The rig waited in vain for ${what}.\n${log()}`);
}

const INIT = "tini -- sleep infinity";

/** Another computer on this kernel and this loopback, with its own name, processes, accounts and mounts. */
export class Computer {
  /** The user's home, as the computer names it. */
  readonly home: string;
  readonly #arguments: string[];
  #trees: ProcessTree[] = [];
  #enter: string[] = [];

  constructor(dir: string, { name, home, isApart, without = [], cards = [], mounts = {} }: ComputerOptions) {
    this.home = isApart ? `/home/${USER.name}` : home;
    const [bin, tmp] = [join(dir, "bin"), join(dir, "tmp")];
    for (const folder of [bin, tmp]) mkdirSync(folder, { recursive: true });
    chmodSync(tmp, 0o1777);
    writeFileSync(join(dir, "hosts"), `127.0.0.1 localhost ${name}\n`);
    writeFileSync(join(dir, "empty"), "");
    if (cards.length > 0) installNvidia(bin, cardsOf(cards), "/usr/local/bin");
    const devices = cards.length > 0 ? [...cards.map((_, index) => minorOf(index)), "ctl", "-uvm"] : [];
    const hidden = [projectRoot, homedir(), tmpdir(), "/home", "/var/tmp"];
    const paths = { node: process.execPath, git: "/usr/bin/git", bwrap: "/usr/bin/bwrap" };
    const programs = [
      "mkdir /run/upper /run/work",
      "mount -t overlay -o lowerdir=/usr/bin,upperdir=/run/upper,workdir=/run/work overlay /usr/bin",
      ...without.map((program) => `rm -f /usr/bin/${program}`),
      // The driver puts it there, and a job may have the PATH of whoever submitted it.
      ...(cards.length > 0 ? ["cp /usr/local/bin/nvidia-smi /usr/bin"] : []),
    ];
    this.#arguments = [
      ["--dev-bind", "/", "/", "--die-with-parent", "--unshare-uts", "--hostname", name, "--chdir", "/"],
      ["--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"],
      devices.flatMap((device) => ["--dev-bind", "/dev/null", `/dev/nvidia${device}`]),
      ["--tmpfs", "/run", "--dir", "/run/sshd", "--dir", "/run/root", "--dir", MODULES],
      ["--tmpfs", "/etc/profile.d", "--ro-bind", join(dir, "empty"), "/etc/environment"],
      ["--ro-bind", join(dir, "hosts"), "/etc/hosts", ...accountMounts(dir, this.home)],
      ["--bind", bin, "/usr/local/bin"],
      without.includes("node") ? [] : ["--ro-bind", paths.node, "/usr/local/bin/node"],
      without.flatMap((program) => ["--ro-bind", paths[program], join(MODULES, program)]),
      isApart ? hidden.flatMap((folder) => ["--tmpfs", folder]) : [],
      isApart ? ["--bind", tmp, "/tmp", "--bind", home, this.home] : [],
      Object.entries(mounts).flatMap(([there, here]) => ["--dir", there, "--bind", here, there]),
      // bubblewrap covers parts of a /proc that it mounts, and then no account but root could start a sandbox inside.
      ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"],
      ["sh", "-ec", [...(without.length + cards.length > 0 ? programs : []), `exec ${INIT}`].join("\n")],
    ].flat();
  }

  get isOn(): boolean {
    return this.#trees.length > 0;
  }

  async powerOn(): Promise<void> {
    const tree = new ProcessTree("bwrap", this.#arguments, { env: { PATH: SYSTEM_PATH } });
    this.#trees.push(tree);
    const init = () => tree.alive().find(({ command }) => command === INIT);
    await until("a computer to start", init, () => tree.output);
    this.#enter = [`--target=${init()?.pid}`, "--mount", "--uts", "--pid"];
  }

  /** Ends every process at once. The files stay. */
  async powerOff(): Promise<void> {
    await Promise.all(this.#trees.splice(0).map((tree) => tree.kill()));
  }

  /** Starts a daemon as root. It must stay in the foreground. */
  start(...command: string[]): ProcessTree {
    const tree = new ProcessTree("nsenter", [...this.#enter, ...command], { env: { PATH: SYSTEM_PATH } });
    this.#trees.push(tree);
    return tree;
  }

  /** Runs a script as the user, in their home, and gives its output. It needs no sshd. */
  async run(script: string): Promise<string> {
    const env = { PATH: SYSTEM_PATH, HOME: this.home, USER: USER.name };
    const command = [...this.#enter, ...AS_USER, "sh", "-ec", `cd\n${script}`];
    return (await promisify(execFile)("nsenter", command, { env })).stdout.trimEnd();
  }

  /** With their ids on this machine. */
  processes(): ProcessInfo[] {
    return [...new Map(this.#trees.flatMap((tree) => tree.alive()).map((found) => [found.pid, found])).values()];
  }
}
