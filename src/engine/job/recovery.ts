import { join } from "node:path";
import { Meter } from "../agents/meter.ts";
import { Checkpoint } from "../base/system/checkpoint.ts";
import { entriesOf, remove } from "../base/system/disk.ts";
import { hashOf } from "../base/text/hash.ts";
import { type Spend, spendSchema } from "../records/budget.ts";
import { isRound } from "../search/next.ts";
import { isFree, isRecorded, type LaneState, leaseOf, roundOf, type TaskState } from "../state/state.ts";
import { type Result, resultSchema } from "./job.ts";

const BILL = "bill";
const RESULT = "result";

/**
 * All that this machine keeps of a task's unrecorded work: one checkpoint for each lane's steps and result, one for each
 * round's agent, and one for each lease's cost.
 */
export class Recovery {
  readonly #dir: string;

  constructor(cacheDir: string, task: string) {
    this.#dir = join(cacheDir, "journal", task);
  }

  /** The steps of a lane's work. */
  steps(task: LaneState): Checkpoint {
    const purpose = task.lease?.holder?.purpose ?? null;
    if (isRound(purpose)) return this.#round(task, roundOf(task));
    const { works, winners } = task.lanes;
    // Other finished work spoils these steps. A round does not, unless it moves the incumbent.
    const others = works - task.progress.rounds - winners.length;
    return this.#at(`work-${purpose}`, [...termsOf(task), task.branch.head, others]);
  }

  /** A round's agent. It outlasts a change of settings, since that is often what lets the agent go on. */
  agent(task: LaneState): Checkpoint {
    return this.#at(`agent-${roundOf(task)}`, [task.startedAt, task.lanes.epoch, task.steering.intentsApproved]);
  }

  /** Holds a result until the ledger has it, so that a failed push does not cost the work. */
  holdResult(task: LaneState, result: Result): Result {
    return this.steps(task).put(result.record.type === "baseline" ? baselineStep(task) : RESULT, result);
  }

  heldResult(task: LaneState): Result | null {
    const steps = this.steps(task);
    return steps.find(RESULT, resultSchema) ?? steps.find(baselineStep(task), resultSchema);
  }

  /** A finished round that nobody has recorded or taken over. It comes before whatever else the task needs. */
  waitingRound(task: TaskState): number | undefined {
    return this.#named("round")
      .map(Number)
      .find((round) => isFree(task, round) && this.#round(task, round).find(RESULT, resultSchema));
  }

  /** A meter whose count is kept, so that it is charged even if this process is killed. */
  meter(task: TaskState, lease: string): Meter {
    return new Meter((spend) => this.holdBill(task, lease, spend));
  }

  holdBill(task: TaskState, lease: string, spend: Spend): void {
    this.#bill(task, lease).put(BILL, spend);
  }

  /** What killed attempts spent, and the ledger has not counted. */
  owed(task: TaskState): { lease: string; spend: Spend }[] {
    return this.#named("lease").flatMap((lease) => {
      const spend = this.#bill(task, lease).find(BILL, spendSchema);
      return spend && !leaseOf(task, lease) && !task.cost.billed.includes(lease) ? { lease, spend } : [];
    });
  }

  /** Deletes all but what unrecorded work may still need, so also what another machine has finished. */
  tidy(task: TaskState): void {
    for (const name of entriesOf(this.#dir)) {
      const [, kind, key = ""] = /^([a-z]+)-(.+)$/.exec(name) ?? [];
      const isOpen =
        kind === "lease"
          ? !task.cost.billed.includes(key)
          : kind === "work" || (kind && !isRecorded(task, Number(key)));
      if (!isOpen) remove(join(this.#dir, name));
    }
  }

  /** A round outlasts the rounds that end beside it, since its change can be moved onto theirs. */
  #round(task: TaskState, round: number): Checkpoint {
    return this.#at(`round-${round}`, termsOf(task));
  }

  #bill({ startedAt }: TaskState, lease: string): Checkpoint {
    return this.#at(`lease-${lease}`, [startedAt]);
  }

  #at(name: string, position: unknown[]): Checkpoint {
    return new Checkpoint(join(this.#dir, name), hashOf(JSON.stringify(position)));
  }

  #named(kind: string): string[] {
    return entriesOf(this.#dir).flatMap((name) => (name.startsWith(`${kind}-`) ? name.slice(kind.length + 1) : []));
  }
}

function termsOf({
  startedAt,
  settings: { lanes, chosenLanes, maxLanes, ...settings },
  ...task
}: TaskState): unknown[] {
  return [startedAt, settings, task.steering.intentsApproved, task.lanes.epoch];
}

/** A baseline may be run in a round's place. Its result holds only for this tip and this count of baselines. */
const baselineStep = ({ branch }: TaskState): string => `${RESULT} of baseline ${branch.baselines} on ${branch.head}`;
