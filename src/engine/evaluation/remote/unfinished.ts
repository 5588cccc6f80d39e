import { BlockedError } from "../../base/errors.ts";
import { tail } from "../../base/text/text.ts";
import { SETUP_TIMEOUT, type StepOutcome } from "../../checkout/checkout.ts";
import type { Settings } from "../../config/settings.ts";
import { type Check, isFailure, planChecks, type Testbed } from "../../records/measurement.ts";
import { failedWith, SetbackError } from "../../records/setback.ts";
import type { Handle, Run } from "../executor.ts";
import type { Progress } from "../far/run-folder.ts";
import { ranOf } from "../local/checker.ts";
import { FAILURE_LOG_BYTES, skipped } from "../local/evaluate.ts";
import { MARGIN_SECONDS } from "./demand.ts";
import type { Ending } from "./follow.ts";
import type { FarJob } from "./scheduler.ts";

// What becomes of a run that gave no result of its own.

/** What a handle tells of its run. */
type Told = NonNullable<Handle["far"]>["run"];

export type Died = Extract<Ending, { kind: "died" }>;

/** The limits of the job itself. The run has passed one, so it has crashed. */
const CRASHES = {
  "timed-out": {
    status: "timed-out",
    detail: "passed its job's time limit",
    fix: "Raise the evaluation's timeout, or --time in executor.args.",
  },
  "out-of-memory": {
    status: "over-cap",
    detail: "passed its job's memory limit",
    fix: "Have it use less memory, or raise --mem in executor.args.",
  },
} as const;

function crashed({ commit, seed, outputs }: Told, testbed: Testbed, checks: Check[], log: string): Run {
  const failureLog = tail(log, FAILURE_LOG_BYTES);
  const measurement = { checks, metric: null, metrics: {}, seed, testbed, failureLog };
  return { commit, measurement, log, curves: {}, outputs, shapes: {}, holdout: null, output: "" };
}

const allSkipped = ({ evaluation }: Settings): Check[] =>
  planChecks(evaluation).map((planned) => skipped(planned).check);

export function failedSetup(settings: Settings, spec: Told, outcome: StepOutcome, testbed: Testbed): Run {
  const { check, log } = ranOf({ layer: "L0", kind: "setup", name: settings.setup ?? "" }, outcome, SETUP_TIMEOUT);
  return crashed(spec, testbed, [check, ...allSkipped(settings)], `[setup] ${check.name}\n${log}`);
}

/** The run as a crash, if the job passed its own limit and the run is to blame for that. */
export function crashOf(settings: Settings, spec: Told, died: Died, progress: Progress | null): Run | null {
  const { death, last } = died;
  if ((death !== "timed-out" && death !== "out-of-memory") || !progress?.testbed || !progress.begunMs) return null;
  if (death === "timed-out" && progress.overheadSeconds > MARGIN_SECONDS) return null;
  const known = last?.measurement.checks.some(isFailure) ? last.measurement.checks : null;
  const checks = known ?? allSkipped(settings);
  const culprit = checks.find(isFailure) ?? checks.find(({ kind }) => kind === "run") ?? checks[0];
  const seconds = culprit?.seconds || (progress.shown?.seconds ?? 0.001);
  const marked = checks.map((check) => (check === culprit ? { ...check, ...CRASHES[death], seconds } : check));
  const run = crashed(spec, progress.testbed, marked, `${last?.log ?? ""}\n[job]\n${died.log}`.trimStart());
  return { ...run, curves: last?.curves ?? progress.shown?.curves ?? {} };
}

/** A fault of the machinery, which says nothing about the run. One that passes by itself never blocks the task. */
function faultOf({ death, log }: Died, where: string, hasBegun: boolean): SetbackError {
  const fault = (kind: "waiting" | "failed", reason: string, fix: string) =>
    new SetbackError({ kind: "fault", fault: { kind, reason, fix, ...(log.trim() && { log }) } });
  switch (death) {
    case "pre-empted":
      return fault("waiting", `The run's job on ${where} was pre-empted.`, "It is submitted again.");
    case "node-failed":
      return fault("waiting", `The run was lost, since ${where} failed or restarted.`, "It is submitted again.");
    case "unknown":
      return fault("waiting", `The run's job on ${where} was ended from outside.`, "It is submitted again.");
    case "cancelled":
      return fault("failed", `Somebody cancelled the run's job on ${where}.`, "To end the task, stop it.");
    case "timed-out":
      return fault(
        "failed",
        `The job on ${where} passed its time limit, since it was suspended or spent minutes outside the run's commands.`,
        "Give it more with --time in executor.args.",
      );
    case "out-of-memory":
      return fault("failed", `The job on ${where} passed its memory limit before the run began.`, CRASHES[death].fix);
    case "exited":
      return hasBegun
        ? fault(
            "failed",
            `The run's job on ${where} was killed, and left no result.`,
            "Check that the machine has memory enough, and lets a process outlive its login.",
          )
        : fault(
            "failed",
            `The run's job on ${where} ended before Loopwright started.`,
            "Node and Loopwright's cache have to be on a file system that the compute nodes share. LOOPWRIGHT_CACHE_DIR moves the cache.",
          );
  }
}

/** What to throw for a job that gave no run. */
export function failureOf(ending: Ending, { link }: FarJob, progress: Progress | null): Error {
  const where = progress?.node ?? link.name;
  switch (ending.kind) {
    case "blocked":
      return new BlockedError(ending.obstacle);
    case "failed":
      return new Error(ending.message);
    case "died":
      return faultOf(ending, where, progress !== null);
    case "unfit":
      return new SetbackError(failedWith({ reason: `On ${where}, ${ending.fault}`, fix: "Have its driver repaired." }));
    case "run":
    case "trial":
    case "lost":
      return new Error(`The job on ${where} was lost.`);
  }
}
