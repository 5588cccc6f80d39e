import { keepLooking } from "../../base/system/clock.ts";
import { readInside } from "../../base/system/disk.ts";
import { statOf } from "../../base/system/process.ts";
import { figuresOf, ProcessTree } from "../../base/system/process-tree.ts";
import type { Measured } from "../../config/numbers.ts";
import type { Started } from "../../sandbox/sandbox.ts";
import { sum } from "../../stats/sample.ts";

const LEAST_PAUSE_MS = 10;
/** On a busy machine a sample is slow for want of a core, and a longer pause would miss the peak of a short run. */
const LONGEST_PAUSE_MS = 250;
/** Sampling takes about this share of one core. */
const DUTY = 0.05;
const TICKS_A_SECOND = 100;
const USAGE_FILE = ".loopwright-usage";
/** The number of the system call getrusage. */
const GETRUSAGE = new Map([
  ["x64", 98],
  ["arm64", 165],
]).get(process.arch);
/** The kernel knows the exact peak of the largest child. Neither sh nor Node can ask for it, and Perl comes with git. */
const PEAK = `command -v perl >/dev/null && LC_ALL=C exec perl -e '$u = "\\0" x 144; syscall(${GETRUSAGE}, -1, $u); print +(unpack "q5", $u)[4], " KiB"; exit shift' $status`;

/** Runs a command line, and then writes down what all the processes that it waited for have used. */
export const notingUsage = (argv: string[]): string[] => [
  "sh",
  "-c",
  `"$@"; status=$?; exec >"$TMPDIR/${USAGE_FILE}"; times; ${GETRUSAGE ? PEAK : ":"}; exit $status`,
  "sh",
  ...argv,
];

/** Samples the CPU time and the memory of a process and all that descends from it. */
export class Usage {
  #stopSampling = (): void => {};
  #peakKib = 0;
  #ticks = 0;
  #sharesDueMs = 0;

  start({ pid, helpers }: Started): void {
    const tree = new ProcessTree(pid);
    this.#stopSampling = keepLooking(0, async () => {
      const startedMs = performance.now();
      await this.#sample(tree.members().filter((member) => !helpers.includes(member)));
      return Math.min(LONGEST_PAUSE_MS, Math.max(LEAST_PAUSE_MS, (performance.now() - startedMs) / DUTY));
    });
  }

  /** `tmp` is the command's temporary folder, on the host. */
  stop(tmp: string): Measured {
    this.#stopSampling();
    const noted = String(readInside(tmp, USAGE_FILE, 1000)?.content ?? "");
    const times = [...noted.matchAll(/(\d+)m([\d.]+)s/g)];
    const waitedFor = sum(times.map(([, minutes, seconds]) => 60 * Number(minutes) + Number(seconds)));
    const peakKib = Math.max(this.#peakKib, Number(/(\d+) KiB/.exec(noted)?.[1] ?? 0));
    return {
      // The larger counts, since the shell misses processes that nobody waited for, and sampling misses the last moments.
      "measured.cpu_seconds": Number(Math.max(waitedFor, this.#ticks / TICKS_A_SECOND).toFixed(3)),
      ...(peakKib > 0 && { "measured.memory_mb": Number((peakKib / 1024).toFixed(1)) }),
    };
  }

  async #sample(ours: string[]): Promise<void> {
    // These fields hold a process's own time, and that of the children that it has waited for.
    const ticks = sum(ours.flatMap((pid) => statOf(pid).slice(11, 15).map(Number)));
    this.#ticks = Math.max(this.#ticks, ticks);
    // A process's own peak catches what passes between two samples. Pss counts pages that workers share only once.
    const peaks = await Promise.all(ours.map(async (pid) => (await figuresOf(pid, "status")).VmHWM ?? 0));
    this.#peakKib = Math.max(this.#peakKib, ...peaks);
    // The kernel walks all of a process's memory for Pss, so that alone keeps to the share however large the run is.
    const fromMs = performance.now();
    if (fromMs < this.#sharesDueMs) return;
    const shares = await Promise.all(ours.map(async (pid) => (await figuresOf(pid, "smaps_rollup")).Pss ?? 0));
    this.#peakKib = Math.max(this.#peakKib, sum(shares));
    this.#sharesDueMs = fromMs + (performance.now() - fromMs) / DUTY;
  }
}
