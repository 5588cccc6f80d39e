import { HardwareGoneError } from "../../src/engine/evaluation/executor.ts";
import { hardwareOf } from "../../src/engine/records/measurement.ts";
import type { World } from "./world.ts";

const kind = (cpu: string, offset: number, slowness: number) => {
  const testbed = { cpu, memoryGb: 8, gpus: [], gpuDriver: null, setup: null, sandbox: "none" };
  return { testbed, name: hardwareOf(testbed), offset, slowness };
};

/** Each `offset` is larger than any idea's effect, and each change of speed larger than the limit on time allows. */
const KINDS = [kind("CPU", 0, 1), kind("Fast CPU", -7, 0.25), kind("Slow CPU", 9, 4)];

export type Hardware = (typeof KINDS)[number];

/** The hardware that runs land on. Unless it `isMixed`, there is one device, and it stays. */
export class Cluster {
  readonly width: number;
  readonly #gone = new Set<Hardware>();

  constructor(
    private readonly world: World,
    readonly isMixed: boolean,
  ) {
    this.width = isMixed ? world.time.between(1, 4) : 1;
  }

  /** The hardware that a run gets. During the storm any may go or come back, but one always stays. */
  place(on?: string): Hardware {
    const { world } = this;
    if (!this.isMixed) return KINDS[0];
    if (world.stormy && world.time.chance(0.15)) {
      const it = world.time.pick(KINDS);
      if (!this.#gone.delete(it) && this.#gone.size < KINDS.length - 1) {
        this.#gone.add(it);
        world.count("hardware goes");
        world.time.note("cluster", `${it.testbed.cpu} goes`);
      }
    }
    const fitting = KINDS.filter((it) => !this.#gone.has(it) && (on === undefined || it.name === on));
    if (fitting.length > 0) return world.time.pick(fitting);
    world.count("run refused");
    throw new HardwareGoneError();
  }
}

/** The evaluation of a task on mixed hardware. With noise, its claim has several pairs. */
export const mixedConfig = (time) => ({
  executor: { kind: "slurm" },
  evaluations: {
    default: {
      edit: ["value.txt"],
      run: "sh eval.sh",
      metric: "loss",
      direction: "minimize",
      noise: time.pick(["none", 0.001]),
      limits: { "measured.seconds": { max: "150%" } },
    },
  },
});
