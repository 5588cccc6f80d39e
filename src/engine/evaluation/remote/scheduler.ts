import type { Obstacle } from "../../base/errors.ts";
import type { Context } from "../../base/system/host.ts";
import type { Settings } from "../../config/settings.ts";
import type { Link } from "./link.ts";

/** A run's job on the far side. */
export interface FarJob {
  link: Link;
  /** The run's id, and its folder there. */
  run: string;
  dir: string;
  /** What `start` returned. Null before that, or if the harness was killed before it could note it. */
  id: string | null;
}

export interface Demand {
  /** What to call the job. */
  title: string;
  /** The longest that its commands may take together. */
  seconds: number;
  /** The hardware that it has to run on. */
  on?: string | undefined;
}

/** How a job ended that gave no result. The first two are the run's own doing. */
export type Death = "timed-out" | "out-of-memory" | "pre-empted" | "node-failed" | "cancelled" | "exited" | "unknown";

/** Why a job will not start, if that is still so after `afterMs`. Null if the hardware that it needs is out of service. */
export interface Hopeless {
  obstacle: Obstacle | null;
  afterMs: number;
}

export type JobState =
  | { kind: "waiting"; reason: string; hopeless?: Hopeless | undefined }
  | { kind: "running" }
  | { kind: "ended"; death: Death };

/** Where the next runs go, until it is released. */
export interface Place {
  link: Link;
  /** Null if it is known only afterwards. */
  hardware: string | null;
  release(): Promise<void>;
}

/** What has been found out about a machine. */
export type Sighting = { link: Link } & (
  | { kind: "ran"; node: string; hardware: string; hasWorked: boolean }
  /** A job left at once: the node has other hardware than was asked for, or with null no working card. */
  | { kind: "unfit"; node: string; hardware: string | null }
  | { kind: "setup-failed" }
);

/** All that one kind of executor has to say. Sending code, setup, following and recovery are the same for every kind. */
export interface Scheduler {
  /** Whether it gives each job its devices. Otherwise the job takes its machine's lease. */
  readonly allocates: boolean;
  /** How many runs can go on at once. */
  width(context: Context): Promise<number>;
  /** Whether those runs each have processors and memory of their own. */
  readonly keepsApart: boolean;
  /** Waits for a place, of the hardware `on` if there is such. */
  reserve(context: Context, on: string | undefined): Promise<Place>;
  /** Has `loopwright far job DIR` run. Returns its own name for the job, or why it is refused. It may throw a HardwareGoneError. */
  start(job: FarJob, demand: Demand): Promise<string | Obstacle>;
  /** Asked while a job waits, seldom, and when one falls silent or is signalled. */
  stateOf(job: FarJob, demand: Demand, signal: AbortSignal): Promise<JobState>;
  /** The job has been told through its folder too. */
  cancel(job: FarJob): Promise<void>;
  /** False if a failure is more likely the machine's than the run's, which is then made elsewhere. */
  learn(sighting: Sighting): boolean;
  /** Whether a run that is out of reach on `lost` could be made elsewhere now. */
  canReplace(lost: Link, context: Context): Promise<boolean>;
}

/** What a scheduler is made from. */
export interface Cluster {
  /** As the far side is to have them. */
  settings: Settings;
  /** A folder of this machine's, for what its lanes and later jobs should know. */
  notesDir: string;
  /** `host` is a name for ssh, or null for this machine. */
  linkTo(host: string | null): Link;
}
