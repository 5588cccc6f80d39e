import type { Environment } from "../../base/system/process.ts";
import type { Resources } from "../../records/resources.ts";
import type { Device } from "../pure/devices.ts";
import { loadsOf } from "./hardware.ts";

/** The driver's utilisation covers up to the last second, which at first was the previous holder's. */
const FIRST_MS = 1000;
const SLOWEST_MS = 5000;

/** Samples the cards of one run, often at first and then seldom. It never fails a run and nothing waits for it. */
export class Gauge {
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;
  #peakMib: number | null = null;
  #latestPeakMib: number | null = null;
  #busy = { percentMs: 0, ms: 0 };

  constructor(
    private readonly devices: Device[],
    private readonly env: Environment,
  ) {
    const uuids = devices.flatMap(({ uuid }) => uuid ?? []);
    if (uuids.length > 0) this.#sampleAfter(FIRST_MS, uuids);
  }

  /** Returns what gives the peak of the GPU memory from now until it is called. */
  peakFromNow(): () => number | null {
    this.#latestPeakMib = null;
    return () => this.#latestPeakMib;
  }

  stop(): Resources {
    this.#stopped = true;
    clearTimeout(this.#timer);
    const { percentMs, ms } = this.#busy;
    return {
      devices: this.devices.map(({ name }) => name),
      peakGpuMib: this.#peakMib,
      meanGpuPercent: ms > 0 ? Math.round(percentMs / ms) : null,
    };
  }

  #sampleAfter(ms: number, uuids: string[]): void {
    this.#timer = setTimeout(async () => {
      for (const { usedMib, busyPercent } of await loadsOf(uuids, this.env).catch(() => [])) {
        if (usedMib !== null) this.#peakMib = Math.max(this.#peakMib ?? 0, usedMib);
        if (usedMib !== null) this.#latestPeakMib = Math.max(this.#latestPeakMib ?? 0, usedMib);
        if (busyPercent !== null)
          this.#busy = { percentMs: this.#busy.percentMs + busyPercent * ms, ms: this.#busy.ms + ms };
      }
      if (!this.#stopped) this.#sampleAfter(Math.min(SLOWEST_MS, ms * 1.1), uuids);
    }, ms).unref();
  }
}
