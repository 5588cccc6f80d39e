import { readFile } from "node:fs/promises";
import { processIds, statOf } from "./process.ts";

/** A process and all that descends from it, as /proc shows them. */
export class ProcessTree {
  /** For each process on the machine, whether it is one of ours. */
  readonly #isOurs = new Map<string, boolean>();

  constructor(root: number) {
    this.#isOurs.set(String(root), true);
  }

  members(): string[] {
    const all = processIds();
    const ours = all.filter((pid) => this.#belongs(pid));
    const alive = new Set(all);
    for (const pid of this.#isOurs.keys()) if (!alive.has(pid)) this.#isOurs.delete(pid);
    return ours;
  }

  #belongs(pid: string): boolean {
    const known = this.#isOurs.get(pid);
    if (known !== undefined) return known;
    const parent = statOf(pid)[1] ?? "0";
    const isOurs = parent !== "0" && this.#belongs(parent);
    this.#isOurs.set(pid, isOurs);
    return isOurs;
  }
}

/** The numbers in one of a process's files, such as VmHWM in `status`. Sizes are in KiB. Empty if it has gone. */
export async function figuresOf(
  pid: string,
  file: "status" | "smaps_rollup",
): Promise<Partial<Record<string, number>>> {
  const text = await readFile(`/proc/${pid}/${file}`, "utf8").catch(() => "");
  return Object.fromEntries([...text.matchAll(/^(\w+):\s+(\d+)/gm)].map(([, name, value]) => [name, Number(value)]));
}
