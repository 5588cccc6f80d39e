import { buildBrief } from "../../src/engine/brief/pure/brief.ts";
import { Project } from "../../src/engine/checkout/project.ts";
import type { Ledger } from "../../src/engine/ledger/ledger.ts";
import type { Measurement } from "../../src/engine/records/measurement.ts";
import { NO_FOOTPRINT } from "../../src/engine/records/measurement.ts";
import type { WorkRecord } from "../../src/engine/records/records.ts";
import { NO_SPEND } from "../../src/engine/records/spend.ts";
import { judge } from "../../src/engine/search/verdict.ts";
import { CONFLICT, fallsApart, gainOver } from "../../src/engine/search/winners.ts";
import type { Work } from "../../src/engine/search/work.ts";
import { hasCompany, type LaneState, roundOf } from "../../src/engine/state/lane.ts";
import { nextWinners } from "../../src/engine/state/lanes.ts";
import type { TaskState } from "../../src/engine/state/state.ts";
import { moveIncumbent, observeIncumbent } from "../../src/engine/stats/belief.ts";
import type { Claimed } from "../../src/engine/work/perform.ts";
import type { Outcome } from "../../src/engine/work/result.ts";
import type { Workshop } from "../../src/engine/work/workshop.ts";
import type { Actor } from "./actor.ts";
import { MINUTE, SECOND } from "./scheduler.ts";

const BASELINE_LOSS = 10;

export interface Attempt {
  runner: string;
  lease: string;
  kind: Work["kind"];
  /** The task as the job had claimed it. */
  task: LaneState;
  paidUsd: number;
  /** The text that its agent was given. */
  brief: string;
  result: WorkRecord | null;
}

class ProjectWithoutLfs extends Project {
  override async uploadLfs(): Promise<void> {}
}

/** An agent and an evaluation that only take time and money. The brief and the verdict are the product's. */
export class ScriptedWorkshop implements Workshop {
  readonly project: Project;
  readonly secrets = undefined;

  constructor(
    private readonly actor: Actor,
    private readonly runner: string,
    ledger: Ledger,
    private readonly signal: AbortSignal,
  ) {
    this.project = new ProjectWithoutLfs(ledger.remote, null, []);
  }

  async perform({ task, work, lane, meter }: Claimed): Promise<Outcome> {
    const { actor, runner, signal } = this;
    const { world } = actor;
    const attempt: Attempt = { runner, lease: meter.lease, kind: work.kind, task, paidUsd: 0, brief: "", result: null };
    world.actions.attempts.push(attempt);
    world.time.note(actor.name, `begins a ${work.kind}`);
    if (work.kind === "round" || work.kind === "refresh") {
      attempt.paidUsd = world.time.pick([0.5, 1, 1.5]);
      meter.note(Symbol(), { ...NO_SPEND, usd: attempt.paidUsd });
    }
    let on = task;
    if (hasCompany(task) && (work.kind === "round" || work.kind === "combine")) {
      await actor.pass(world.time.between(5 * SECOND, MINUTE));
      if (work.kind === "round") await lane.announce({ idea: `Idea of ${attempt.lease}` });
      const latest = await lane.latest();
      if (latest.lease) on = latest;
    }
    await actor.pass(world.time.between(5 * SECOND, 3 * MINUTE));
    if (world.strikes("runner dies at work", actor.name)) actor.kill();
    await actor.pass(1);
    signal.throwIfAborted();
    const record = { ...meter.stamp(), ...this.#resultOf(on, work, attempt) } as WorkRecord;
    attempt.result = record;
    // The job goes on until its next request, the push.
    if (world.strikes("runner dies with a result", actor.name)) actor.kill();
    const gain = record.type === "round" ? gainOver(on, record.measurement) : undefined;
    return { kind: "result", result: { record, gain, logs: { "evaluation.log": "Done." } } };
  }

  async close(): Promise<void> {}

  #resultOf(task: TaskState, work: Work, attempt: Attempt): Partial<WorkRecord> {
    const { head, search } = task;
    const moved = (commit: string) => observeIncumbent(moveIncumbent(search.belief), -this.#lossOf(commit));
    const measured = (commit: string) => ({ commit, measurement: this.#measure(commit), belief: moved(commit) });
    switch (work.kind) {
      case "baseline":
        return { type: "baseline", ...measured(head), footprint: NO_FOOTPRINT };
      case "round":
      case "revisit":
        return this.#round(task, attempt, work.kind === "revisit" ? work.order.id : undefined);
      case "combine":
        return this.#combine(task);
      case "revert":
        return { type: "reverted", order: work.order.id, round: work.order.round, ...measured(this.#commit(head, 1)) };
      case "refresh":
        return { type: "refreshed", order: work.order?.id ?? null, reason: work.reason, summary: "", ideas: ["More"] };
      case "claim": {
        const runs = work.commits.map((commit) => ({ commit, value: this.#lossOf(commit), holdout: null }));
        return { type: "claim-run", runs, measurements: work.commits.map((it) => this.#measure(it)), seedReaders: [] };
      }
      default:
        throw new Error(`An exact evaluation needs no ${work.kind}.`);
    }
  }

  /** `on` is the task as it was just before the measurement. */
  #round(on: LaneState, attempt: Attempt, order: number | undefined): Partial<WorkRecord> {
    const { task } = attempt;
    const { time } = this.actor.world;
    const conflicts = on.head !== task.head && time.chance(0.3);
    const parent = conflicts ? task.head : on.head;
    const commit = this.#commit(parent, time.pick(hasCompany(task) ? [-2, -1, 1] : [-1, 1]));
    const measurement = conflicts ? null : this.#measure(commit);
    const todo = task.todos.find(({ id }) => id === task.lease?.claim?.todo) ?? null;
    const brief = order ? null : buildBrief({ method: "", intent: task.title, task, history: [], todo });
    attempt.brief = brief?.text ?? "";
    return {
      type: "round",
      number: roundOf(task),
      order,
      todo,
      parent,
      commit,
      measurement,
      ...(measurement
        ? judge(on, on.incumbent, measurement, false)
        : { verdict: "discarded", reason: CONFLICT, requeued: true }),
      idea: `Idea of ${attempt.lease}`,
      note: "",
      hypothesis: null,
      driver: "claude",
      briefBytes: 0,
      followUps: [],
      trials: [],
      files: [],
      leftOut: [],
      responses: [],
      rulings: [],
      trees: [],
      repairs: [],
      guidance: brief?.guidance.map(({ id }) => id) ?? [],
    };
  }

  /** Gains add up, unless the changes get in each other's way. */
  #combine(task: LaneState): Partial<WorkRecord> {
    const { time } = this.actor.world;
    const winners = nextWinners(task);
    const conflicts = winners.filter(() => time.chance(0.15));
    const members = winners.filter((winner) => !conflicts.includes(winner));
    const change = time.chance(0.25) ? 1 : members.reduce((sum, { gain }) => sum - gain, 0);
    const commit = members.length > 0 ? this.#commit(task.head, change) : null;
    const measurement = commit ? this.#measure(commit) : null;
    const judgement = measurement
      ? judge(task, task.incumbent, measurement, false)
      : { verdict: "discarded", reason: "" };
    const [rounds, given] = [members, conflicts].map((those) => those.map(({ round }) => round.number));
    const apart = fallsApart(task, members, judgement, measurement);
    return { type: "combined", ...judgement, parent: task.head, commit, measurement, rounds, conflicts: given, apart };
  }

  #commit(parent: string, change: number): string {
    return this.actor.world.git.add([parent], { "value.txt": String(this.#lossOf(parent) + change) }, "A change");
  }

  #lossOf(commit: string): number {
    return Number(this.actor.world.git.file(commit, "value.txt") ?? BASELINE_LOSS);
  }

  #measure(commit: string): Measurement {
    this.actor.world.measured.add(commit);
    return {
      checks: [{ layer: "L1", kind: "run", name: "sh eval.sh", status: "passed", detail: "", seconds: 5 }],
      testbed: { cpu: "CPU", memoryGb: 8, gpus: [], gpuDriver: null, setup: null, sandbox: "none" },
      metric: this.#lossOf(commit),
      metrics: {},
      seed: 1,
      failureLog: "",
    };
  }
}
