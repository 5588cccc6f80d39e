import { join } from "node:path";
import { z } from "zod";
import { BlockedError, messageOf } from "../../base/errors.ts";
import { awakeMs } from "../../base/system/clock.ts";
import { loadJson, saveJson } from "../../base/system/disk.ts";
import type { Context } from "../../base/system/host.ts";
import { hashOf } from "../../base/text/hash.ts";
import { listSome } from "../../base/text/text.ts";
import type { ExecutorSettings } from "../../config/executor.ts";
import { takeDevices } from "../devices/queue.ts";
import type { Offer } from "../far/desk.ts";
import type { Link } from "../remote/link.ts";
import type { Cluster, Demand, FarJob, JobState, Place, Scheduler, Sighting } from "../remote/scheduler.ts";

/** How long a machine that is down or busy is left alone. */
const RETRY_MS = 10_000;
/** How long a machine is left out after a run has failed there before any has worked. */
const DOUBT_MS = 30 * 60_000;

/** By host: null if the evaluation has worked there, or else when it failed. */
const notesSchema = z.record(z.string(), z.number().nullable());

interface Machine {
  link: Link;
  /** The last answer, and the question that is open. */
  offer?: Offer | undefined;
  failure?: { error: unknown; atMs: number };
  asking?: Promise<void> | undefined;
  busyMs?: number;
}

type Usable = Machine & { offer: Offer };

/**
 * A pool of machines. This machine's lanes and tasks take turns for its places. Each job then takes its own machine's
 * device lease, which also binds other people's runs.
 */
export class SshPool implements Scheduler {
  readonly allocates = false;
  readonly #machines: Machine[];
  readonly #notesFile: string;

  constructor(
    private readonly cluster: Cluster,
    { hosts = [], prelude, checkout }: ExecutorSettings,
  ) {
    this.#machines = hosts.map((host) => ({ link: cluster.linkTo(host) }));
    const { setup, evaluation, sandbox } = cluster.settings;
    this.#notesFile = join(
      cluster.notesDir,
      `hosts-${hashOf(JSON.stringify([setup, evaluation, sandbox, prelude, checkout]))}.json`,
    );
  }

  async width(context: Context): Promise<number> {
    return (await this.#usable(context)).reduce((sum, { offer }) => sum + offer.width, 0);
  }

  get keepsApart(): boolean {
    return this.#machines.every(({ offer }) => (offer?.width ?? 1) === 1);
  }

  async reserve(context: Context, on: string | undefined): Promise<Place> {
    const { signal, observer, host } = context;
    const endWait = context.begin?.("waiting");
    let hasSaid = false;
    try {
      for (;;) {
        const usable = await this.#usable(context);
        const alike = usable.filter(({ offer }) => offer.hardware === on);
        const fitting = alike.length > 0 ? alike : usable;
        const idle = fitting.filter(({ busyMs = -RETRY_MS }) => awakeMs() - busyMs >= RETRY_MS);
        const machines = idle.length > 0 ? idle : fitting;
        const places = new Map(
          machines.flatMap((machine) =>
            Array.from({ length: machine.offer.width }, (_, index) => [`${machine.link.host} ${index}`, machine]),
          ),
        );
        // While a machine is left out, the wait is begun again now and then, with those that have come back.
        const isWhole = machines.length === fitting.length && usable.length === this.#machines.length;
        const again = new AbortController();
        const timer = isWhole ? undefined : setTimeout(() => again.abort(), RETRY_MS);
        const onWait = () => {
          if (!hasSaid) observer.phase(`waiting for ${listSome(machines.map(({ link }) => link.name))}`);
          hasSaid = true;
        };
        const pool = `ssh ${host.env.LOOPWRIGHT_DEVICE_POOL ?? ""}`;
        const wish = {
          pool,
          keys: [...places.keys()],
          count: 1,
          onWait,
          signal: AbortSignal.any([signal, again.signal]),
        };
        const [[key, release] = []] = await takeDevices(wish)
          .catch((error: unknown) => (signal.aborted || !again.signal.aborted ? Promise.reject(error) : []))
          .finally(() => clearTimeout(timer));
        const machine = places.get(key ?? "");
        if (!machine || !release) continue;
        const { link, offer } = machine;
        const isFree = await link.call("isFree", this.cluster.settings, { signal }).catch(() => null);
        // If all are busy, the job waits its turn on one of them.
        if (isFree || (isFree === false && (idle.length === 0 || fitting.length === 1)))
          return { link, hardware: offer.hardware, release };
        await release();
        signal.throwIfAborted();
        if (isFree === null) link.close();
        else machine.busyMs = awakeMs();
      }
    } finally {
      endWait?.();
    }
  }

  /** A job's id is that of the machine's boot. */
  async start({ link, run }: FarJob): Promise<string> {
    await link.call("spawn", run);
    return bootOf(link);
  }

  /** ssh's exit code cannot tell a killed job from a lost connection, so the job's lock is asked. */
  async stateOf({ link, run, id }: FarJob, _: Demand, signal: AbortSignal): Promise<JobState> {
    if (await link.call("isAlive", run, { signal })) return { kind: "running" };
    return { kind: "ended", death: id === (await bootOf(link)) ? "exited" : "node-failed" };
  }

  /** The job looks into its folder every few moments. */
  async cancel(): Promise<void> {}

  /** A machine may lack the data or a library. That must not be put down to one idea after another. */
  learn(sighting: Sighting): boolean {
    const { link } = sighting;
    // Its hardware has changed since it made its offer, so it is asked again.
    for (const machine of this.#machines)
      if (machine.link === link && sighting.kind === "unfit") machine.offer = undefined;
    const notes = this.#notes();
    if (sighting.kind === "unfit" || notes[link.name] === null) return true;
    const hasWorked = sighting.kind === "ran" && sighting.hasWorked;
    const isElsewhere = this.#machines.some(({ link, offer }) => offer && notes[link.name] === null);
    if (!hasWorked && !isElsewhere) return true;
    saveJson(this.#notesFile, { ...notes, [link.name]: hasWorked ? null : Date.now() });
    return hasWorked;
  }

  async canReplace(lost: Link, context: Context): Promise<boolean> {
    const usable = await this.#usable(context).catch(() => []);
    return usable.length > 0 && usable.every(({ link }) => link !== lost);
  }

  #notes(): z.infer<typeof notesSchema> {
    return loadJson(this.#notesFile, notesSchema) ?? {};
  }

  /** The machines that answer. One that did not is asked again now and then, and nothing waits for it. Throws if there is none. */
  async #usable(context: Context): Promise<Usable[]> {
    const answers = (machine: Machine): machine is Usable => machine.offer !== undefined && machine.link.isOpen;
    const silent = this.#machines.filter((machine) => !answers(machine));
    const isAny = silent.length < this.#machines.length;
    const asked = silent.flatMap((machine) => {
      const { failure } = machine;
      if (!failure || !isAny || awakeMs() - failure.atMs >= RETRY_MS) machine.asking ??= this.#ask(machine, context);
      return (!failure || !isAny) && machine.asking ? [machine.asking] : [];
    });
    await Promise.all(asked);
    context.signal.throwIfAborted();
    const answering = this.#machines.filter(answers);
    if (answering.length === 0) {
      const errors = this.#machines.map(({ failure }) => failure?.error);
      throw errors.find((error) => !(error instanceof BlockedError)) ?? errors[0];
    }
    if (asked.length > 0) this.#compareData(answering, context);
    const notes = this.#notes();
    const trusted = answering.filter(
      (machine) => Date.now() - (notes[machine.link.name] ?? 0) > DOUBT_MS && lackedBy(machine, answering).length === 0,
    );
    return trusted.length > 0 ? trusted : answering;
  }

  #compareData(machines: Usable[], { observer }: Context): void {
    const [first] = machines;
    for (const machine of machines) {
      const { link, offer } = machine;
      const lacked = lackedBy(machine, machines);
      if (lacked.length > 0) observer.notice(`${link.name} is left out, since it lacks ${listSome(lacked)}.`);
      else if (first && offer.data !== first.offer.data)
        observer.notice(
          `The project's data differs between ${first.link.name} and ${link.name}, so their scores are kept apart, as for other hardware.`,
        );
    }
  }

  async #ask(machine: Machine, { observer, signal }: Context): Promise<void> {
    const { link, failure } = machine;
    try {
      machine.offer = await link.call("offer", this.cluster.settings, { signal });
      delete machine.failure;
      if (failure && this.#machines.length > 1) observer.notice(`${link.name} is back in the pool.`);
    } catch (error) {
      delete machine.offer;
      if (signal.aborted) return;
      machine.failure = { error, atMs: awakeMs() };
      if (!failure && this.#machines.length > 1)
        observer.notice(`${link.name} is left out for now. ${messageOf(error)}`);
    } finally {
      machine.asking = undefined;
    }
  }
}

/** The entries of `sandbox.read` that a machine lacks and another has. */
const lackedBy = ({ offer }: Usable, all: Usable[]): string[] =>
  offer.missing.filter((entry) => all.some((other) => !other.offer.missing.includes(entry)));

async function bootOf(link: Link): Promise<string> {
  return (await link.call("ask", { argv: ["cat", "/proc/sys/kernel/random/boot_id"] }))?.stdout.trim() ?? "";
}
