import { isDeepStrictEqual } from "node:util";
import type { Agents } from "../agents/agent.ts";
import { chooseAgents } from "../agents/choose.ts";
import { agentFilesIn } from "../agents/connect/connection.ts";
import type { Meter } from "../agents/meter.ts";
import type { Context } from "../base/system/host.ts";
import { Project } from "../checkout/project.ts";
import { treeAt } from "../checkout/tree.ts";
import { hiddenPaths } from "../config/globs.ts";
import type { Executor } from "../evaluation/executor.ts";
import { openExecutor } from "../evaluation/executors/open.ts";
import { grantOf, type Job } from "../job/job.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { NO_SPEND } from "../records/budget.ts";
import { secretsOf } from "../sandbox/variables.ts";
import { auditRunner } from "../setup/doctor/runner-audit.ts";
import type { TaskState } from "../state/state.ts";

/** What a job works through. */
export type Seams = Pick<Job, "checkout" | "executor" | "agents" | "agentFiles">;

/** Opens the seams for a worker. The simulation has its own. */
export interface Machine {
  /** Holds the commits that work makes. */
  readonly project: Project;
  /** That of the seams, while they are open. */
  readonly executor?: Executor | undefined;
  /** Throws a BlockedError if the task cannot run here. `meter` times the phases of the work. */
  open(task: TaskState, meter: Meter): Promise<Seams>;
  mask(text: string): string;
  close(): Promise<void>;
}

/** This machine. It keeps its seams from one lease to the next, while the settings and the base stay the same. */
export class LocalMachine implements Machine {
  project: Project;
  #seams: Seams | null = null;
  #meter: Meter | null = null;
  #base: string | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly context: Context,
  ) {
    this.project = this.#newProject();
  }

  async open(task: TaskState, meter: Meter): Promise<Seams> {
    this.#meter = meter;
    if (!isDeepStrictEqual(this.#seams?.checkout.settings, task.settings) || this.#base !== task.base.sha)
      await this.close();
    this.#base = task.base.sha;
    if (!this.#seams) this.project = this.#newProject();
    // After a full audit, what open seams know of the machine may be out of date.
    if (await auditRunner(this.context, this.project, task)) await this.close();
    this.#seams ??= await this.#openSeams(task);
    await this.#seams.checkout.allow(grantOf(task));
    return this.#seams;
  }

  get executor(): Executor | undefined {
    return this.#seams?.executor;
  }

  mask(text: string): string {
    return (this.#seams?.checkout.secrets ?? secretsOf(this.context.host, this.ledger.state.settings)).mask(text);
  }

  async close(): Promise<void> {
    await this.#seams?.executor.close();
    this.#seams = null;
  }

  async #openSeams(task: TaskState): Promise<Seams> {
    const { host, observer } = this.context;
    const timed: Context = {
      ...this.context,
      begin: (phase) => this.#meter?.begin(phase),
      charge: (seconds) => this.#meter?.note(Symbol(), { ...NO_SPEND, seconds }),
    };
    let agents: Agents | undefined;
    const files = await agentFilesIn(await treeAt(this.project, task.base.sha));
    return {
      agentFiles: files,
      ...(await openExecutor(timed, this.project, task.settings)),
      agents: () => {
        agents ??= chooseAgents(host, { ...task, files }, observer);
        return agents;
      },
    };
  }

  #newProject(): Project {
    const { remote, state } = this.ledger;
    return new Project(remote, this.context.host.projectDir, hiddenPaths(state.settings.evaluation));
  }
}
