import { randomBytes } from "node:crypto";
import { lstatSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { byteLength, fairShares, listSome, tail } from "../../base/text/text.ts";
import { type Checkout, SETUP_TIMEOUT } from "../../checkout/checkout.ts";
import type { Measured } from "../../config/numbers.ts";
import {
  type Check,
  isFailure,
  isOfNumber,
  type Measurement,
  NO_FOOTPRINT,
  type PlannedCheck,
  planChecks,
  type Testbed,
} from "../../records/measurement.ts";
import type { Variables } from "../../sandbox/variables.ts";
import { collectArtifacts } from "../artifacts/collect.ts";
import { keepEvents } from "../artifacts/events.ts";
import type { Devices } from "../devices/devices.ts";
import { Gauge } from "../devices/hardware.ts";
import type { Run, RunSpec, TrialSpec, Watch } from "../executor.ts";
import { runIdOf, runVariables } from "../pure/run-variables.ts";
import { Checker, type Ran, ranOf } from "./checker.ts";
import { scoreHoldout } from "./holdout.ts";
import { Integrity } from "./integrity.ts";
import { NumberChecks } from "./numbers.ts";
import type { Recording } from "./reread.ts";
import { Watcher } from "./watcher.ts";

export const FAILURE_LOG_BYTES = 4000;
const LOG_BYTES = 128_000;

interface Conditions {
  devices: Devices;
  testbed: Testbed;
  /** Given if the run may be read again. Its guards then run even if its numbers fail. */
  recording: Recording | undefined;
  signal: AbortSignal;
  /** Called when setup and the wait for devices are over. */
  onStart(): void;
  /** The watch that the run is followed with just now. */
  watchOf(): Watch | undefined;
}

/** The metric, if its check passed and nothing was tampered with. */
export function metricOf(checks: Check[], metrics: Measurement["metrics"]): number | null {
  const passed = checks.find(({ kind, status }) => kind === "metric" && status === "passed");
  return passed && !checks.some(({ status }) => status === "tampered") ? (metrics[passed.name] ?? null) : null;
}

/** Processor time is counted in ticks, too coarse for a run of under a second. */
function cpuShareOf({ "measured.cpu_seconds": busy, "measured.seconds": seconds = 0 }: Measured): number | undefined {
  return busy && Number((busy / Math.max(1, seconds) / availableParallelism()).toFixed(3));
}

const unique = (): string => randomBytes(5).toString("hex");

/** A trial's variables, with the project's own on top. */
export const trialVariables = (checkout: Checkout, spec: TrialSpec): Variables => ({
  ...runVariables(spec, runIdOf(spec.lineage, `trial-${unique()}`)),
  ...checkout.variables,
  LOOPWRIGHT_TRIAL: "1",
});

/** Measures a clean checkout of the commit. The devices are held throughout, so no command waits or changes card. */
export async function evaluate(checkout: Checkout, spec: RunSpec, conditions: Conditions): Promise<Run> {
  const { commit, seed, footprint, baseline, keeping, lineage } = spec;
  const id = runIdOf(lineage, unique());
  const variables = runVariables(spec, id);
  const { testbed, recording, signal } = conditions;
  const { evaluation, setup = "" } = checkout.settings;
  const { snapshot, failure } = await checkout.prepare(commit);
  const { shapes } = spec.settled ?? footprint ?? NO_FOOTPRINT;
  const numberChecks = new NumberChecks(evaluation, shapes, baseline, (text) => checkout.secrets.mask(text));
  const watcher = new Watcher(conditions.watchOf, testbed);
  const origins = new Map(spec.origins);
  const runOf = (ran: Ran[], outputs: string[], more: Pick<Measurement, "artifacts" | "resources"> = {}): Run => {
    const checks = ran.map(({ check }) => check);
    // The command may have ended by itself just as the watch spoke.
    const stopped = checks.some(({ status }) => status === "stopped") ? watcher.stopped : undefined;
    const { metrics, readings, sketches, ...numbers } = numberChecks.numbers(stopped && origins);
    const failures = ran.filter(({ check }) => isFailure(check) && check.kind !== "test");
    const failureLog = joinLogs(failures, FAILURE_LOG_BYTES);
    const measurement = {
      checks,
      metric: metricOf(checks, metrics),
      // The numbers of a run that was cut short would pass for results.
      ...(stopped ? { metrics: {}, stopped } : { metrics, readings }),
      sketches,
      seed,
      id,
      testbed,
      failureLog,
      ...(spec.isBaseline && {
        hosts: [...new Set([...checkout.setupHosts, ...ran.flatMap(({ reached = [] }) => reached)])],
      }),
      ...more,
    };
    const commands = ran.filter(({ check }) => check.seconds > 0);
    return { commit, measurement, log: joinLogs(commands, LOG_BYTES), outputs, holdout: null, output: "", ...numbers };
  };
  if (failure) {
    const ran = ranOf({ layer: "L0", kind: "setup", name: setup }, failure, SETUP_TIMEOUT);
    return runOf([ran, ...planChecks(evaluation).map(skipped)], footprint?.outputs ?? []);
  }

  const integrity = new Integrity(checkout, snapshot, footprint);
  const devices = await conditions.devices.hold(signal);
  conditions.onStart();
  const gauge = new Gauge(devices.devices, checkout.context.host.env);
  try {
    const checker = new Checker(checkout, integrity, numberChecks, {
      variables,
      recording,
      devices,
      signal,
      notesMemory: spec.notesMemory === true,
      watcher,
      origins,
    });
    const ran: Ran[] = [];
    for (const planned of planChecks(evaluation)) {
      // With a metric the first failure settles it. Without one, the agent is shown all that fails in a layer.
      const settled = ran.some(
        ({ check }) =>
          isFailure(check) &&
          !(recording && isOfNumber(check) && planned.kind !== "bound") &&
          (evaluation.metric || check.layer !== planned.layer || ["tampered", "over-cap"].includes(check.status)),
      );
      ran.push(...(settled ? [skipped(planned)] : await checker.perform(planned, gauge)));
    }
    const { measured } = numberChecks;
    const resources = { ...gauge.stop(), peakMemoryMb: measured["measured.memory_mb"], cpuShare: cpuShareOf(measured) };
    if (!spec.holdout) await devices.release();
    const hasPassed = () => !ran.some(({ check }) => isFailure(check));
    if (hasPassed()) failIfStale(checkout, ran, footprint?.results ?? [], integrity.unsaved());
    const outputs = footprint?.outputs ?? (await integrity.outputs());
    const finished = { snapshot, passed: hasPassed(), outputs, goesOn: spec.holdout === true };
    // The events come first, since a file that has been linked as an artifact is taken for somebody else's.
    if (lineage) await keepEvents(checkout, snapshot, lineage, id);
    const artifacts = keeping && (await collectArtifacts(checkout, keeping, finished));
    const run = runOf(ran, outputs, { resources, ...(artifacts && { artifacts }) });
    const held =
      spec.holdout && hasPassed() && (await scoreHoldout(checkout, spec, { env: variables, devices, signal }));
    return held ? { ...run, holdout: held.value, log: `${run.log}\n${held.log}` } : run;
  } finally {
    gauge.stop();
    await devices.release();
  }
}

export const skipped = (planned: PlannedCheck): Ran => ({
  check: { ...planned, status: "skipped", detail: "", seconds: 0 },
  log: "",
});

/** Fails the metric if the run did not write its result file anew, since the number would come from an earlier run. */
function failIfStale({ workspace }: Checkout, ran: Ran[], results: string[], unsaved: string[]): void {
  const writtenMs = (path: string) =>
    lstatSync(join(workspace.dirs.checkout, path), { throwIfNoEntry: false })?.ctimeMs;
  const stale = results.filter((path) => (writtenMs(path) ?? Number.POSITIVE_INFINITY) <= workspace.checkedOutMs);
  const metric = ran.find(({ check }) => check.kind === "metric");
  if (!metric || stale.length + unsaved.length === 0) return;
  const left = stale.length > 0 ? `${listSome(stale)} as committed` : `${listSome(unsaved)} as it was`;
  const detail = `is an old one: the run wrote no result, and left ${left}`;
  metric.check = { ...metric.check, status: "failed", detail };
}

function joinLogs(ran: Ran[], maxBytes: number): string {
  const titles = ran.map(({ check }) => `[${check.kind}] ${tail(check.name, 200)}\n`);
  const shares = fairShares(
    ran.map(({ log }) => byteLength(log)),
    maxBytes - byteLength(titles.join("\n")),
  );
  return tail(
    ran.map(({ log }, index) => titles[index] + tail(log, shares[index] ?? 0).trimEnd()).join("\n"),
    maxBytes,
  );
}
