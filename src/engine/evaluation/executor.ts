import { addAbortListener } from "node:events";
import { z } from "zod";
import type { Context } from "../base/system/host.ts";
import type { DeviceAccess, StepOutcome } from "../checkout/checkout.ts";
import type { Edits } from "../checkout/edits.ts";
import type { ReachGrant } from "../checkout/reach.ts";
import { type Curves, curvesSchema } from "../reading/series.ts";
import { shapeSchema } from "../reading/settle.ts";
import type { Settled, Standing } from "../records/artifacts.ts";
import { CURVES_FILE, curvesCsv } from "../records/curves.ts";
import { type Footprint, type Measurement, measurementSchema, type Testbed } from "../records/measurement.ts";
import type { Stop } from "../records/stop.ts";
import type { Lineage } from "./pure/run-variables.ts";

/** One execution of the task's evaluation. It is JSON, so that it can be sent to another machine. */
export interface RunSpec {
  commit: string;
  seed: number;
  /** Names the run, to its commands and to trackers. Missing outside a task. */
  lineage?: Lineage | undefined;
  grant: ReachGrant;
  /** What the commands may write. Null for a commit that people wrote, which may write what it likes. */
  footprint: Footprint | null;
  /** The footprint that says where to read the numbers, in place of `footprint`. */
  settled?: Footprint | undefined;
  /** A limit in per cent is a share of this measurement's value. */
  baseline: Measurement | null;
  /** The hardware that it has to run on, as `hardwareOf` names it. Unset, any will do. */
  on?: string | undefined;
  /** The name and the `origin` of each of the incumbent's curves. A watch is shown the same series, or none. */
  origins?: [string, string][];
  /** Given if the run's artifacts are to be kept. */
  keeping?: Keeping;
  /** Whether the holdout is scored after a run that passes. */
  holdout?: boolean;
  /** Whether the memory of the `run` command is sampled, for its `resources`. */
  notesMemory?: boolean;
  /** Whether a failure is put down to the machine, and not to an agent's change. */
  isBaseline?: boolean;
  /** Given if a person may still have to correct how numbers are read. `output` is what an earlier such run stored. */
  reread?: { output: string | null } | undefined;
}

/** Where a run's artifacts are filed. */
export interface Keeping {
  task: string;
  /** Names the folder, such as `round-7`. */
  label: string;
  /** False if none goes in the ledger. */
  ledger: boolean;
}

/** A finished run. Every number that the search, the claim, reports and memory use comes from one. */
export const runSchema = z.object({
  commit: z.string(),
  measurement: measurementSchema,
  log: z.string(),
  curves: curvesSchema,
  /** What the commands wrote into the project. A folder ends in a slash. */
  outputs: z.array(z.string()),
  /** Where each number was read. */
  shapes: z.record(z.string(), shapeSchema),
  holdout: z.number().nullable(),
  /** What a later `reread` needs. Empty unless every command passed and a number did not. */
  output: z.string(),
});

export type Run = z.infer<typeof runSchema>;

/** Names a submitted run to any process that has the same kind of executor. */
export const handleSchema = z.object({
  id: z.string(),
  /** Given for a run on another machine, which outlives the process that submitted it. */
  far: z
    .object({
      /** A name for ssh, or null if the scheduler is here. */
      host: z.string().nullable(),
      dir: z.string(),
      sinceMs: z.number(),
      demand: z.object({ title: z.string(), seconds: z.number(), on: z.string().optional() }),
      /** What is known of the run if its job dies. */
      run: z.object({ commit: z.string(), seed: z.int(), outputs: z.array(z.string()) }),
    })
    .optional(),
});

export type Handle = z.infer<typeof handleSchema>;

/** A short command that an agent asks for, on a copy of its edits. Its result decides nothing. */
export interface TrialSpec {
  commit: string;
  grant: ReachGrant;
  edits: Edits;
  command: string;
  seed: number;
  lineage?: Lineage | undefined;
  timeout: string;
}

/** The devices that a job has to itself. */
export interface Reservation extends DeviceAccess {
  readonly names: string[];
  /** A second call does nothing. */
  release(): Promise<void>;
}

/** A run in flight: its curves so far, and the seconds since its `run` command started. */
export const glimpseSchema = z.object({ curves: curvesSchema, seconds: z.number() });
export type Glimpse = z.infer<typeof glimpseSchema>;

/** Says whether a run is worth finishing, from its curves so far and the seconds since its `run` command started. */
export type Watch = (curves: Curves, seconds: number, testbed: Testbed) => Stop | null;

/** What the follower of a run wants to hear. */
export interface Following {
  watch?: Watch | undefined;
  /** Told every few seconds what a run on another machine is doing. What it throws ends the following, and not the run. */
  onNews?: ((what: string, hasBegun: boolean) => Promise<void>) | undefined;
}

/** A signal's reason when the harness has gone, and not the wish for its runs. Those that can go on are left to. */
export const HARNESS_GONE = new Error("The process that drove the task has gone.");

/** A run had to be `on` some hardware, and the executor has none of that now. */
export class HardwareGoneError extends Error {
  constructor(message = "The hardware that earlier runs used is not there now.") {
    super(message);
  }
}

/** Where runs happen. It owns the devices, the setup of a run, its integrity and its artifacts. */
export interface Executor {
  /** Where `commit` would be measured if it were asked to run on the hardware of `like`. Only a run can say for sure. */
  testbedFor(commit: string, like: Testbed): Promise<Testbed>;
  /** The run may not begin until it is followed, so store the handle first. Either may throw a HardwareGoneError. */
  submit(spec: RunSpec): Promise<Handle>;
  /**
   * Waits for the run. Null if it is lost, such as with the process that submitted it. If `watch` gives a Stop, the run
   * is ended, and comes back with its log, its curves and `measurement.stopped`.
   */
  follow(handle: Handle, following?: Following): Promise<Run | null>;
  cancel(handle: Handle): Promise<void>;
  /**
   * Waits for devices, of the hardware `on` if there are such. Until they are released, this job's runs get them and no
   * other job's do. An executor with a queue of its own returns at once.
   */
  reserve(signal?: AbortSignal, on?: string): Promise<Reservation>;
  /** How many runs can go on at once, if each takes this much memory. */
  width(memoryMb?: number): Promise<number>;
  /** Whether those runs each have processors and memory of their own. It is known once `width` has been asked. */
  readonly keepsApart: boolean;
  /** An executor whose runs go on beside this one's, on other devices. `place` is from 1 to the `width` less 1. */
  beside(place: number, context: Context): Promise<Executor>;
  trial(spec: TrialSpec, signal: AbortSignal): Promise<StepOutcome>;
  /** Applies a verdict to the artifacts that other machines keep. */
  settleArtifacts?(latest: Standing, capBytes: number): Promise<Settled[]>;
  /** Gives up all that was opened for it, its checkout too. */
  close(): Promise<void>;
}

/** Waits for a run, and cancels it when `signal` aborts. */
export async function followed(
  executor: Executor,
  handle: Handle,
  signal: AbortSignal,
  following?: Following,
): Promise<Run | null> {
  let cancelling: Promise<void> | undefined;
  const listener = addAbortListener(signal, () => {
    if (signal.reason !== HARNESS_GONE) cancelling = executor.cancel(handle).catch(() => {});
  });
  try {
    return await executor.follow(handle, following);
  } finally {
    listener[Symbol.dispose]();
    await cancelling;
  }
}

/** A run's files, for its folder in the ledger. */
export function filesOf({ log, curves }: Pick<Run, "log" | "curves">): Record<string, string> {
  return { "evaluation.log": log, [CURVES_FILE]: curvesCsv(curves) };
}

/** The file beside a baseline's report that holds its run's `output`. */
export const OUTPUT_FILE = "output.json";
