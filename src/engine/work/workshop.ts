import { isDeepStrictEqual } from "node:util";
import { type Agents, chooseAgents } from "../agents/choose.ts";
import type { Meter } from "../agents/meter.ts";
import type { Surroundings } from "../base/system/host.ts";
import type { Secrets } from "../base/text/secrets.ts";
import { Project } from "../checkout/project.ts";
import { hiddenPaths } from "../config/globs.ts";
import { Workbench } from "../evaluation/workbench.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { auditRunner } from "../setup/doctor/runner-audit.ts";
import { type Claimed, perform } from "./perform.ts";
import type { Outcome } from "./result.ts";

export interface PerformOptions {
  /** Whether there is time for another turn of the agent and its evaluation. */
  hasTime?: () => boolean;
  /** Stands in for the configured agents. */
  agents?: (meter: Meter) => Agents;
}

/** Where claimed work is done: all that runs an agent or an evaluation. */
export interface Workshop {
  /** Holds the commits that the work makes. */
  readonly project: Project;
  /** Known once work has begun. */
  readonly secrets: Secrets | undefined;
  perform(claimed: Claimed, options: PerformOptions): Promise<Outcome>;
  close(): Promise<void>;
}

/** Keeps its bench and its agents from one lease to the next, while the settings stay the same. */
export class SandboxedWorkshop implements Workshop {
  project: Project;
  #bench: Workbench | null = null;
  #agents: Agents | null = null;
  #meter: Meter | null = null;
  private readonly around: Surroundings;

  constructor(
    private readonly ledger: Ledger,
    around: Surroundings,
  ) {
    this.around = { ...around, begin: (phase) => this.#meter?.stopwatch.begin(phase) };
    this.project = projectOf(ledger, around);
  }

  get secrets(): Secrets | undefined {
    return this.#bench?.secrets;
  }

  async perform(claimed: Claimed, options: PerformOptions): Promise<Outcome> {
    const { ledger, around } = this;
    const { task, meter } = claimed;
    this.#meter = meter;
    if (this.#bench && !isDeepStrictEqual(this.#bench.settings, task.settings)) await this.close();
    if (!this.#bench) this.project = projectOf(ledger, around);
    // After a full audit, what an open bench knows of the machine may be out of date.
    if (await auditRunner(around, this.project, task)) await this.close();
    if (!this.#bench) {
      this.#agents = null;
      this.#bench = await Workbench.open(around, this.project, task.settings);
    }
    const agents = () => {
      this.#agents = options.agents?.(meter) ?? this.#agents ?? chooseAgents(around.host, task, around.observer);
      return this.#agents;
    };
    return perform({
      bench: this.#bench,
      ledger,
      ...claimed,
      agents,
      jobHasTime: options.hasTime ?? (() => true),
    });
  }

  async close(): Promise<void> {
    await this.#bench?.close();
    this.#bench = null;
  }
}

const projectOf = ({ remote, state }: Ledger, { host }: Surroundings): Project =>
  new Project(remote, host.projectDir, hiddenPaths(state.settings.evaluation));
