import { durationMs, formatSeconds } from "../../base/duration.ts";
import { awakeMs, lapsedMs } from "../../base/system/clock.ts";
import type { Observer } from "../../base/system/host.ts";
import { isMeasured } from "../../config/numbers.ts";
import type { Evaluation } from "../../config/schema.ts";
import { isFailure } from "../../records/measurement.ts";
import { INTERRUPTED, SetbackError } from "../../records/setback.ts";
import type { Run } from "../executor.ts";

/** A lapse of up to this share of a run is let pass, so that a stalled disk does not cost a run of hours. */
const TOLERANCE = 0.01;
const TRIES = 3;
/** Shorter lapses that come back on every try are a machine under load, perhaps from the candidate itself. */
const SURE_LAPSE_MS = 60_000;
const WATCH_EVERY_MS = 500;

/** `onStart` is to be called when setup and the wait for devices are over. */
type Attempt = (signal: AbortSignal, onStart: () => void) => Promise<Run>;

/**
 * Repeats a run during which the machine was suspended, the harness was stopped or the clock jumped. Its time is then
 * unknown, and so is whatever it timed itself or did for a fixed time. If it failed, it may have lost its GPU or network.
 */
export async function undisturbed(
  evaluation: Evaluation,
  observer: Observer,
  signal: AbortSignal,
  attempt: Attempt,
): Promise<Run> {
  const timeless = isTimeless(evaluation);
  for (let tries = 1; ; tries++) {
    const leastMs = tries < TRIES ? 0 : SURE_LAPSE_MS;
    let start: { awakeMs: number; lapsedMs: number } | undefined;
    const lapseMs = () => (start ? lapsedMs() - start.lapsedMs : 0);
    const spoils = (runMs: number) => lapseMs() > Math.max(leastMs, TOLERANCE * runMs);

    // A run that is spoilt however long it goes on is not waited for.
    const spoilt = new AbortController();
    const watch = setInterval(() => {
      if (!timeless && spoils(durationMs(evaluation.timeout))) spoilt.abort();
    }, WATCH_EVERY_MS);
    try {
      const run = await attempt(AbortSignal.any([signal, spoilt.signal]), () => {
        start = { awakeMs: awakeMs(), lapsedMs: lapsedMs() };
      });
      if (!start || !spoils(awakeMs() - start.awakeMs)) return run;
      if (timeless && !run.measurement.checks.some(isFailure)) return run;
    } catch (error) {
      if (signal.aborted || !spoilt.signal.aborted) throw error;
    } finally {
      clearInterval(watch);
    }
    observer.notice(
      `A suspend, a stop or a jump of the clock by ${formatSeconds(lapseMs() / 1000)} fell into a run, so it is run again.`,
    );
    // Giving the lease back charges the time, so the hour budget bounds the repeats.
    if (tries === TRIES) throw new SetbackError(INTERRUPTED);
  }
}

/** A result that is the same on every run does not depend on time. A limit may be on a time that the run prints. */
const isTimeless = ({ metric, noise, limits }: Evaluation): boolean =>
  Object.keys(limits).length === 0 && (!metric || (noise === "none" && !isMeasured(metric)));
