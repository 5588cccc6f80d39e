import { awakeMs } from "../../base/system/clock.ts";
import type { Curves } from "../../reading/series.ts";
import type { Testbed } from "../../records/measurement.ts";
import type { Stop } from "../../records/stop.ts";
import type { Watch } from "../executor.ts";

const LEAST_PAUSE_MS = 200;
/** Looking takes at most this share of the time, however much a run writes. */
const DUTY = 0.05;

/** Shows a command's curves to a watch while the command runs. It goes by a timer, so a line of output costs nothing. */
export class Watcher {
  stopped: Stop | undefined;
  readonly #stop = new AbortController();
  readonly #ended = new AbortController();
  #timer: NodeJS.Timeout | undefined;

  /** A run is submitted before anybody follows it, so `watchOf` is asked at every look. */
  constructor(
    private readonly watchOf: () => Watch | undefined,
    private readonly testbed: Testbed,
  ) {}

  /** Aborts when the command is to be stopped. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** Call it as the command starts. `look` gives its curves so far, and may give up when its signal aborts. */
  start(look: (signal: AbortSignal) => Promise<Curves>): void {
    const { signal } = this.#ended;
    const startedMs = awakeMs();
    const lookAfter = (pauseMs: number) => {
      this.#timer = setTimeout(async () => {
        const fromMs = awakeMs();
        const watch = this.watchOf();
        // A look that fails must not cost the run. The next one reads everything again.
        const curves = watch && (await look(signal).catch(() => undefined));
        if (signal.aborted) return;
        this.stopped = (curves && watch(curves, (fromMs - startedMs) / 1000, this.testbed)) ?? undefined;
        if (this.stopped) this.#stop.abort();
        else lookAfter(Math.max(LEAST_PAUSE_MS, (awakeMs() - fromMs) / DUTY));
      }, pauseMs).unref();
    };
    lookAfter(LEAST_PAUSE_MS);
  }

  end(): void {
    clearTimeout(this.#timer);
    this.#ended.abort();
  }
}
