import type { Context } from "../../base/system/host.ts";
import type { Place, Scheduler } from "./scheduler.ts";

/** The one place that a job's runs go to while anything holds it. */
export class Places {
  #holds = 0;
  #place: Promise<Place> | null = null;

  constructor(
    private readonly scheduler: Scheduler,
    private readonly context: Context,
  ) {}

  /** A place that is held is given up for one of the hardware `on`, so that two jobs never wait for each other's. */
  async hold(signal: AbortSignal = this.context.signal, on?: string): Promise<Place> {
    const take = () => this.scheduler.reserve({ ...this.context, signal }, on);
    const fitting = async (held: Place): Promise<Place> => {
      if (!on || (held.hardware ?? on) === on) return held;
      await held.release();
      return take();
    };
    this.#holds++;
    const place = this.#place?.then(fitting, take) ?? take();
    this.#place = place;
    let released = false;
    const release = async (): Promise<void> => {
      if (released) return;
      released = true;
      if (--this.#holds > 0) return;
      const last = this.#place;
      this.#place = null;
      await (await last?.catch(() => null))?.release();
    };
    try {
      return { ...(await place), release };
    } catch (error) {
      await release();
      throw error;
    }
  }
}
