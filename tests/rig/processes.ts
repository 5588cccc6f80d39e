import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export interface ProcessInfo {
  pid: number;
  command: string;
}

const WATCH_EVERY_MS = 500;

/**
 * A program and all that it starts. A process that leaves its parent is still known by a mark in its environment,
 * and one that also clears its environment by having been seen before it left.
 */
export class ProcessTree {
  readonly child: ChildProcess;
  /** The exit code, or null after a signal or a failure to start. */
  readonly exited: Promise<number | null>;
  /** Standard output and error, interleaved. */
  output = "";
  readonly #mark = randomUUID();
  /** Pid to start time, because pids are used again. */
  readonly #known = new Map<number, string>();
  readonly #watch = setInterval(() => this.alive(), WATCH_EVERY_MS).unref();

  /** `env` is the whole environment: nothing is inherited. */
  constructor(program: string, args: string[], options: SpawnOptions & { env: Record<string, string> }) {
    this.child = spawn(program, args, {
      stdio: ["ignore", "pipe", "pipe"],
      ...options,
      env: { ...options.env, RIG_PROCESS_TREE: this.#mark },
    });
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text) => {
        this.output += text;
      });
    }
    this.exited = new Promise((resolve) => {
      this.child.on("error", (error) => {
        this.output += `${error.message}. Has tests/rig/install.sh run?\n`;
        resolve(null);
      });
      this.child.on("close", resolve);
      // An orphan may hold the pipes open for ever.
      this.child.on("exit", (code) => setTimeout(resolve, 500, code).unref());
    });
  }

  alive(): ProcessInfo[] {
    const table = processTable();
    const isKnown = (pid: number) => table.has(pid) && this.#known.get(pid) === table.get(pid)?.started;
    for (let grew = true; grew; ) {
      grew = false;
      for (const [pid, { parent, started }] of table) {
        if (isKnown(pid) || !(isKnown(parent) || proc(pid, "environ").includes(this.#mark))) continue;
        this.#known.set(pid, started);
        grew = true;
      }
    }
    return [...table.keys()]
      .filter(isKnown)
      .map((pid) => ({ pid, command: proc(pid, "cmdline").replaceAll("\0", " ").trim() }));
  }

  async kill(): Promise<void> {
    for (let left = this.alive(); left.length > 0; left = this.alive()) {
      for (const { pid } of left) {
        try {
          process.kill(pid, "SIGKILL");
        } catch (error) {
          if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
        }
      }
      await sleep(20);
    }
    clearInterval(this.#watch);
    await this.exited;
  }
}

function processTable(): Map<number, { parent: number; started: string }> {
  const table = new Map<number, { parent: number; started: string }>();
  for (const pid of readdirSync("/proc").map(Number).filter(Boolean)) {
    const stat = proc(pid, "stat");
    // The name, in brackets, may hold spaces.
    const [state, parent, ...rest] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (stat && state !== "Z") table.set(pid, { parent: Number(parent), started: rest[17] ?? "" });
  }
  return table;
}

/** Empty for a process that has ended or is another user's. */
function proc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}
