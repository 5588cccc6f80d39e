import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockedError, type Obstacle, PassingFault } from "../../base/errors.ts";
import { awakeMs } from "../../base/system/clock.ts";
import type { Probed } from "../../base/system/process.ts";
import { oneLine, shellQuoted } from "../../base/text/text.ts";
import type { ExecutorSettings } from "../../config/executor.ts";
import { HardwareGoneError } from "../executor.ts";
import { JOB_LOG } from "../far/run-folder.ts";
import type { Link } from "../remote/link.ts";
import { Nodes } from "../remote/nodes.ts";
import type { Cluster, Demand, FarJob, JobState, Place, Scheduler, Sighting } from "../remote/scheduler.ts";
import { deathOf, JOB_FORMAT, jobIdIn, jobsIn, NODE_FORMAT, nodesIn, type Queued } from "./slurm-output.ts";

const JOBS = 4;
/** However many jobs a process follows, it lists the queue no more often. */
const LISTING_MS = 2000;

const ASKS_FOR_GPUS = /^(--gpus|-G|--gres=.*gpu|gpu:|--tres-per-task=.*gpu)/;
/** Where Slurm is, and the person's own defaults. Others, such as SQUEUE_PARTITION or SBATCH_WAIT, would lose the job. */
const VARIABLES = "SLURM_CONF(_SERVER)?|SBATCH_(ACCOUNT|PARTITION|QOS|RESERVATION|CONSTRAINT|WCKEY)";
/** Slurm takes such a job, and then never starts it. Some of these also show for a moment after an outage. */
const NEVER =
  /^(PartitionTimeLimit|PartitionConfig|BadConstraints|Invalid(Account|QOS)|\w+NotAllowed|\w*(Max\w+Per(Job|Node)(Limit)?|Min(GRES|Cpu\w*|Memory|Node)))$/i;
const NEVER_MS = 10 * 60_000;
const OUT_OF_SERVICE = /ReqNodeNotAvail|DOWN, DRAINED/;
/** How long a job waits for hardware whose nodes are all out of service, before that counts as gone. */
const OUT_OF_SERVICE_MS = 30 * 60_000;
/** sbatch's words for a controller that is away, or for a limit that frees itself. */
const PASSING =
  /Unable to contact|timed out|Connection refused|temporarily|no answer|Submit\w*Limit|Zero Bytes|backup/i;

/** Each run is a batch job. A job is known by its folder, so one whose id was never noted is still found. */
export class Slurm implements Scheduler {
  readonly allocates = true;
  readonly keepsApart = true;
  readonly #link: Link;
  readonly #nodes: Nodes;
  #listing: { atMs: number; jobs: Promise<Queued[] | null> } | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly options: ExecutorSettings,
  ) {
    this.#link = cluster.linkTo(options.host ?? null);
    this.#nodes = new Nodes(join(cluster.notesDir, `nodes-${options.host ?? "here"}.json`), async () => {
      const { stdout } = await this.#ask(["sinfo", "--noheader", "--all", "--Node", NODE_FORMAT]);
      return nodesIn(stdout);
    });
  }

  async width(): Promise<number> {
    return this.options.jobs ?? JOBS;
  }

  async reserve(): Promise<Place> {
    return { link: this.#link, hardware: null, release: async () => {} };
  }

  async start({ dir }: FarJob, { title, seconds, on }: Demand): Promise<string | Obstacle> {
    const { args = [] } = this.options;
    const { gpus = 1 } = this.cluster.settings.evaluation;
    const avoided = await this.#nodes.toAvoid(on);
    const argv = [
      "sbatch",
      `--time=${Math.ceil(seconds / 60)}`,
      "--nodes=1",
      ...(gpus > 0 && !args.some((arg) => ASKS_FOR_GPUS.test(arg)) ? [`--gres=gpu:${gpus}`] : []),
      ...args,
      ...(avoided.length > 0 ? [`--exclude=${[...excludedIn(args), ...avoided].join(",")}`] : []),
      `--job-name=${title}`,
      `--chdir=${dir}`,
      `--output=${JOB_LOG}`,
      // The controller writes sbatch's environment to its disk, so sbatch is given next to none. With NONE, the node
      // would run a login shell to make one up while it holds the GPU, and on some clusters fail at that.
      "--export=ALL",
      // A job that began again by itself would find its folder taken. The harness submits a new one.
      "--no-requeue",
      "--parsable",
    ];
    const command = [...(await this.#link.about()).program, "far", "job", dir];
    const script = `#!/bin/sh\nexec ${command.map(shellQuoted).join(" ")}\n`;
    const { ok, stdout, output } = await this.#ask(argv, script);
    const id = jobIdIn(stdout);
    if (ok && id) return id;
    const reason = `sbatch refused the job: ${oneLine(output.replaceAll("sbatch: error: ", ""), 300)}`;
    if (PASSING.test(output)) throw new PassingFault(reason, "Check that Slurm's controller answers.");
    if (on && avoided.length > 0) throw new HardwareGoneError();
    if (avoided.length > 0) throw new Error(`nvidia-smi fails on ${avoided.join(", ")}, and without them ${reason}`);
    const options = argv.slice(1, argv.indexOf(`--job-name=${title}`)).join(" ");
    return {
      reason: `${reason} (${options}).`,
      fix: 'Correct executor.args, such as its partition, its account or the kind of GPU. For a run that needs no GPU, set "gpus: 0".',
    };
  }

  async stateOf(job: FarJob, { on }: Demand, signal: AbortSignal): Promise<JobState> {
    const jobs = await this.#list(signal);
    const found = jobs?.findLast(({ id, dir }) => (job.id ? id === job.id : dir === job.dir));
    if (found?.state === "PENDING") return this.#waiting(found, on);
    if (found?.state === "RUNNING") return { kind: "running" };
    // Accounts can lag, or show a job as running for ever, so one that the controller no longer lists has ended.
    const isForgotten = jobs !== null && !found;
    const state = isForgotten ? await this.#accountedState(job) : found?.state;
    // An epilog can keep a job COMPLETING for minutes, when its output already says why it ended.
    const death = deathOf(await this.#link.call("log", job.run), state) ?? (isForgotten && "exited");
    if (death) return { kind: "ended", death };
    return jobs ? { kind: "running" } : { kind: "waiting", reason: "waiting for Slurm's controller to answer" };
  }

  async cancel(job: FarJob): Promise<void> {
    const listed = job.id ? [job] : ((await this.#list())?.filter(({ dir }) => dir === job.dir) ?? null);
    if (listed?.length === 0) return;
    const answer = listed && (await this.#ask(["scancel", ...listed.flatMap(({ id }) => id ?? [])]));
    if (!answer || PASSING.test(answer.output)) throw new PassingFault("Slurm's controller does not answer.");
  }

  learn(sighting: Sighting): boolean {
    if (sighting.kind === "setup-failed") return true;
    const { node, hardware } = sighting;
    this.#nodes.note(node, hardware);
    return true;
  }

  async canReplace(): Promise<boolean> {
    return false;
  }

  async #waiting({ id, reason, partitions }: Queued, on: string | undefined): Promise<JobState> {
    // Slurm holds a job that it could not launch, even one that may not be requeued.
    if (/requeued held/.test(reason)) return { kind: "ended", death: "node-failed" };
    const waiting = { kind: "waiting" as const, reason: `queued as Slurm job ${id} (${reason})` };
    // With several partitions, the reason may hold for only one.
    if (NEVER.test(reason) && !partitions.includes(",")) {
      const obstacle = {
        reason: `Slurm will never start job ${id}: ${reason}.`,
        fix: "Change the partition, the account or --time in executor.args. A job's time follows the evaluation's timeout.",
      };
      return { ...waiting, hopeless: { obstacle, afterMs: reason === "PartitionTimeLimit" ? 0 : NEVER_MS } };
    }
    const isGone = on && OUT_OF_SERVICE.test(reason) && (await this.#nodes.areOutOfService(on));
    return isGone ? { ...waiting, hopeless: { obstacle: null, afterMs: OUT_OF_SERVICE_MS } } : waiting;
  }

  /** The user's jobs, as they are after this call. Null if the controller does not answer. */
  #list(signal?: AbortSignal): Promise<Queued[] | null> {
    if (this.#listing && this.#listing.atMs > awakeMs()) return this.#listing.jobs;
    const atMs = signal && this.#listing ? Math.max(awakeMs(), this.#listing.atMs + LISTING_MS) : awakeMs();
    const jobs = sleep(Math.max(0, atMs - awakeMs())).then(async () => {
      const { user } = await this.#link.about();
      const which = ["--all", "--states=all", `--user=${user}`, "--sort=i"];
      const { ok, stdout } = await this.#ask(["squeue", "--noheader", ...which, JOB_FORMAT]);
      return ok ? jobsIn(stdout) : null;
    });
    this.#listing = { atMs, jobs };
    return jobs;
  }

  /** The controller forgets a job after a few minutes, and not every cluster keeps accounts. */
  async #accountedState({ id }: FarJob): Promise<string> {
    const argv = ["sacct", "--noheader", "--allocations", "--parsable2", "--format=State", `--jobs=${id}`];
    const answer = id && (await this.#link.call("ask", { argv, variables: VARIABLES }));
    return answer ? answer.stdout : "";
  }

  async #ask(argv: string[], input = ""): Promise<Probed> {
    const answer = await this.#link.call("ask", { argv, input, variables: VARIABLES });
    if (answer) return answer;
    throw new BlockedError({
      reason: `${this.#link.name} lacks ${argv[0]}.`,
      fix: "Name the cluster's login node in executor.host, or put Slurm on PATH with executor.prelude.",
    });
  }
}

/** sbatch heeds only the last such option. */
function excludedIn(args: string[]): string[] {
  return args.flatMap((arg, index) =>
    /^(--exclude|-x)$/.test(arg) ? (args[index + 1] ?? []) : (/^(?:--exclude=|-x)(.+)/.exec(arg)?.[1] ?? []),
  );
}
