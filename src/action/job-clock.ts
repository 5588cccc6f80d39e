import { durationMs } from "../engine/base/duration.ts";
import { BlockedError, InputError } from "../engine/base/errors.ts";
import type { Settings } from "../engine/config/settings.ts";

/** The time set aside for fetching, pushing and reporting. */
const MARGIN_MS = 2 * 60_000;

/** The time that a job has left. Work that the runner would cut off is paid for and lost, so it is not begun. */
export class JobClock {
  readonly #minutes: number;

  constructor(minutes: string) {
    this.#minutes = Number(minutes);
    if (!(this.#minutes > 0))
      throw new InputError(`The input job-minutes is "${minutes}". Write the job's timeout-minutes, such as 360.`);
  }

  /** `runs` are a sweep's next point and its candidate. Allows one run for each other lane, since they may all get the device first. */
  fits(settings: Settings, work: "round" | "runs" = "round"): boolean {
    const workMs = work === "round" ? roundMs(settings) : 2 * runMs(settings) + MARGIN_MS;
    return performance.now() + workMs + (settings.lanes - 1) * runMs(settings) <= this.#minutes * 60_000;
  }

  admit(settings: Settings): void {
    if (roundMs(settings) <= this.#minutes * 60_000) return;
    throw new BlockedError({
      reason: `A round may take ${Math.ceil(roundMs(settings) / 60_000)} minutes, and the job has ${this.#minutes}.`,
      fix: "Raise timeout-minutes and job-minutes in the round workflow, or lower the agent's or the evaluation's timeout.",
    });
  }
}

const runMs = ({ evaluation: { run, score, timeout } }: Settings): number =>
  (run && score ? 2 : 1) * durationMs(timeout);

/**
 * Leaves out preconditions, guards and setup, which are usually quick. If the job is cut off, that counts as a fault.
 */
function roundMs(settings: Settings): number {
  const { agent, evaluation } = settings;
  // Confirming a result takes two runs for each seed, which may be longer than an agent and one run.
  return Math.max(durationMs(agent.timeout), evaluation.metric ? runMs(settings) : 0) + runMs(settings) + MARGIN_MS;
}
