// The three seams of a job, in memory: an agent, an executor and a checkout that only take time and money.
// The round, the search, recovery and delivery that run on them are the product's.

import { createHash } from "node:crypto";
import { Secrets } from "../../src/engine/base/text/secrets.ts";
import { EDITS_STEP } from "../../src/engine/checkout/slots.ts";
import { Recovery } from "../../src/engine/job/recovery.ts";
import { Ledger } from "../../src/engine/ledger/ledger.ts";
import { dayOf, lessSpend, NO_SPEND } from "../../src/engine/records/budget.ts";
import type { Purpose } from "../../src/engine/records/lease.ts";
import { checkRange } from "../../src/engine/records/measurement.ts";
import type { WorkRecord } from "../../src/engine/records/records.ts";
import { sketchesOf } from "../../src/engine/records/sketch.ts";
import { hasOtherLanes, type LaneState } from "../../src/engine/state/state.ts";
import { Worker } from "../../src/engine/work/worker.ts";
import type { Actor } from "./actor.ts";
import { MINUTE, SECOND } from "./scheduler.ts";
import type { World } from "./world.ts";

const FILE = "value.txt";

export interface Attempt {
  runner: string;
  lease: string;
  purpose: Purpose;
  /** The task as it was when the job took the lease. */
  task: LaneState;
  paidUsd: number;
  paidOn: string;
  /** The brief that its result was made from, which is an earlier attempt's if it `resumed` that one's work. */
  brief: string;
  resumed: boolean;
  result: WorkRecord | null;
}

/** The project is one file: a loss, and after it the ideas that led there. */
const contentOf = ({ git }: World, commit: string): string => String(git.file(commit, FILE) ?? "10");
/** All of a commit but its message, which a keep gets after its run. */
export const codeOf = (world: World, commit: string): string =>
  `${world.git.commits.get(commit).parents} ${contentOf(world, commit)}`;
export const lossOf = (world: World, commit: string): number => Number.parseFloat(contentOf(world, commit));

/** Whether the commit takes twice as long as the baseline, which a task on mixed hardware does not allow. */
export const isSlow = (world: World, commit: string): boolean => contentOf(world, commit).endsWith("slow");

const STEPS = 10;
const SECONDS = "measured.seconds";

/** A run reports its loss at every step. On one seed in sixteen, one that is watched diverges. */
function watched(loss: number, seed: number, watch, { testbed, slowness }) {
  const points = [];
  for (let step = 1; step <= STEPS; step++) {
    const seconds = (slowness * step) / 2;
    points.push({ step, seconds, value: watch && seed % 32 === 0 ? null : loss });
    const stopped = watch?.({ loss: points }, seconds, testbed);
    if (stopped) return { curves: { loss: points }, stopped };
  }
  return { curves: { loss: points } };
}

class MemoryProject {
  readonly dir = "memory";
  readonly hidden = [];
  readonly git;

  constructor(
    private readonly world: World,
    readonly remote,
  ) {
    this.git = {
      read: (names) => world.git.read(names),
      list: async () => [],
      text: async () => "",
      bytes: async () => Buffer.alloc(0),
    };
  }

  async snapshot(commit: string) {
    return { commit, folded: commit, files: new Map([[FILE, `${commit}:${FILE}`]]), submodules: [] };
  }

  tree(content: string): string {
    const id = createHash("sha1").update(content).digest("hex");
    this.world.trees.set(id, content);
    return id;
  }

  async treeOf(commit: string) {
    return this.tree(contentOf(this.world, commit));
  }

  async keep(tree: string, parent: string, message: string) {
    return this.world.git.add([parent], { [FILE]: this.world.trees.get(tree) }, message);
  }

  /** Gains add up, unless the changes conflict or get in each other's way. */
  async replay(onto: string, changes) {
    const { world } = this;
    if (changes.length > 0 && world.time.chance(0.15)) return { kind: "conflict", index: 0 };
    const sum = changes.reduce((all, { from, to }) => all + lossOf(world, to) - lossOf(world, from), 0);
    const loss = lossOf(world, onto) + (world.time.chance(0.25) ? 3 : sum);
    return { kind: "tree", tree: this.tree(`${loss} ${onto} ${changes.map(({ to }) => to)}`) };
  }

  hides = () => false;
  async uploadLfs() {}
}

class MemoryCheckout {
  readonly secrets = new Secrets([]);
  readonly sandbox = { kind: "bubblewrap" };
  readonly workspace = { ignored: async () => new Set() };
  readonly slot;
  base = "";
  content = "";

  constructor(
    private readonly world: World,
    readonly project: MemoryProject,
    readonly context,
    readonly settings,
  ) {
    this.slot = { dir: project.remote.cacheDir };
  }

  async prepare(commit: string, edits = []) {
    this.base = contentOf(this.world, commit);
    this.content = edits[0]?.base64 ?? this.base;
    return { snapshot: await this.project.snapshot(commit), failure: null };
  }

  async differences() {
    return { changes: this.content === this.base ? [] : [{ path: FILE, status: "modified", regular: true, bytes: 1 }] };
  }

  async edits() {
    return [{ path: FILE, base64: this.content, executable: false }];
  }

  async savingEdits(_commit, checkpoint, work) {
    const result = await work();
    checkpoint.put(EDITS_STEP, await this.edits());
    return result;
  }

  async commit(parent: string, paths: string[], message: string) {
    return paths.length > 0 ? this.project.keep(this.project.tree(this.content), parent, message) : null;
  }

  read = async () => Buffer.from(this.content);
  writeNotes() {}
  shelf = () => ({ dir: "", lacking: () => [] });
}

class ScriptedMachine {
  readonly project: MemoryProject;
  attempt: Attempt | null = null;

  constructor(
    private readonly actor: Actor,
    private readonly context,
  ) {
    this.project = new MemoryProject(actor.world, actor.remote);
  }

  async open(task: LaneState) {
    const { actor, context } = this;
    const { world } = actor;
    const { purpose } = task.lease.holder;
    const lease = task.lease.id;
    const attempt = {
      runner: context.host.name,
      lease,
      purpose,
      task,
      paidUsd: 0,
      paidOn: "",
      brief: "",
      resumed: true,
      result: null,
    };
    this.attempt = attempt;
    world.actions.attempts.push(attempt);
    world.time.note(actor.name, `begins a ${purpose}`);
    return {
      checkout: new MemoryCheckout(world, this.project, context, task.settings),
      executor: this.#executor(attempt),
      agents: () => ({ proposer: this.#agent(attempt), reviewer: null }),
    };
  }

  mask = (text: string) => text;
  async close() {}

  async #work(leastMs: number, mostMs: number) {
    const { actor } = this;
    await actor.pass(actor.world.time.between(leastMs, mostMs));
    if (actor.world.strikes("runner dies at work", actor.name)) actor.kill();
    await actor.pass(1);
    this.context.signal.throwIfAborted();
  }

  #agent(attempt: Attempt) {
    const { time } = this.actor.world;
    const { task, lease } = attempt;
    const run = async ({ role, meter, checkout, allowance }) => {
      // Under a daily budget it often spends its allowance to the cent, so that any excess is the fault of the reservations.
      const wanted = time.pick([0.5, 1, 1.5]);
      const { usd: most } = lessSpend(allowance, meter.spend);
      const usd = !task.budget.daily?.usd ? wanted : time.chance(0.5) ? most : Math.min(most, wanted);
      Object.assign(attempt, {
        paidUsd: attempt.paidUsd + usd,
        paidOn: dayOf(new Date().toISOString()),
        resumed: false,
      });
      meter.note(Symbol(), { ...NO_SPEND, usd });
      await this.#work(5 * SECOND, 40 * SECOND);
      const change = time.pick(hasOtherLanes(task) ? [-2, -1, -1, 1] : [-1, 1]);
      const slow = this.actor.world.cluster.isMixed && time.chance(0.2) ? " slow" : "";
      if (role === "propose") checkout.content = `${Number.parseFloat(checkout.base) + change} ${lease}${slow}`;
      const note = role === "propose" ? `Idea of ${lease}` : '{"ideas": ["More"]}';
      return { kind: "finished", note, verified: false, transcript: "" };
    };
    return { name: "claude", settings: task.settings.agent, isOurs: true, needsVerifier: false, run };
  }

  /** As on a cluster, a run may outlive the job that submitted it, or be lost with it. */
  #executor(attempt: Attempt) {
    const { world } = this.actor;
    const own = new Set();
    return {
      testbedFor: async (_commit, like) => like,
      width: async () => world.cluster.width,
      keepsApart: true,
      beside: async () => ({ ...this.#executor(attempt), close: async () => {} }),
      reserve: async () => {
        await this.actor.pass(world.time.between(1, 20 * SECOND));
        return { release: async () => {} };
      },
      submit: async (spec) => {
        const id = String(world.submitted.push({ ...spec, attempt, hardware: world.cluster.place(spec.on) }) - 1);
        own.add(id);
        return { id };
      },
      cancel: async () => {},
      follow: async ({ id }, { watch }) => {
        if (!own.has(id) && world.time.chance(0.5)) return null;
        if (!own.has(id)) world.count("run followed again");
        await this.#work(MINUTE, 3 * MINUTE);
        const { commit, seed, baseline, hardware } = world.submitted[Number(id)];
        const loss = lossOf(world, commit) + hardware.offset;
        const slowness = hardware.slowness * (isSlow(world, commit) ? 2 : 1);
        const seconds = 5 * slowness;
        const { curves, stopped } = watched(loss, seed, watch, { ...hardware, slowness });
        if (stopped) world.count(`stopped as ${stopped.code}`);
        else world.measured.add(codeOf(world, commit));
        const status = stopped ? "stopped" : "passed";
        const checks = [{ layer: "L1", kind: "run", name: "sh eval.sh", status, detail: "", seconds }];
        const limit = !stopped && attempt.task.settings.evaluation.limits[SECONDS];
        const finding = limit && checkRange(SECONDS, seconds, limit, baseline?.metrics[SECONDS]);
        if (finding) checks.push({ layer: "L1", kind: "limit", name: SECONDS, seconds: 0, ...finding });
        const measurement = {
          checks,
          testbed: hardware.testbed,
          metric: stopped ? null : loss,
          sketches: sketchesOf(curves),
          stopped,
          metrics: limit ? { [SECONDS]: seconds } : {},
          seed,
          failureLog: "",
        };
        return { commit, measurement, log: "Done.", curves, outputs: [], shapes: {}, holdout: null, output: "" };
      },
    };
  }
}

/** A job's ledger and worker. The runner may die between holding a result and pushing it. */
export function scriptedJob(actor: Actor, task: string, runId: number, context): { ledger: Ledger; worker: Worker } {
  const machine = new ScriptedMachine(actor, context);
  class WatchedLedger extends Ledger {
    override update(build) {
      const { attempt } = machine;
      const held = attempt && !attempt.result && new Recovery(actor.remote.cacheDir, task).heldResult(attempt.task);
      if (held) {
        Object.assign(attempt, { result: held.record, brief: held.logs["brief.md"] ?? "" });
        if (attempt.resumed && attempt.purpose === "round") actor.world.count("agent's work used again");
        if (actor.world.strikes("runner dies with a result", actor.name)) actor.kill();
      }
      return super.update(build);
    }
  }
  const ledger = new WatchedLedger(actor.remote, task);
  return { ledger, worker: new Worker(ledger, context, runId, machine) };
}
