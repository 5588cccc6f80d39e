import { existsSync } from "node:fs";
import { join } from "node:path";
import type { z } from "zod";
import type { Remote } from "../base/git/remote.ts";
import { expandHome, type Surroundings } from "../base/system/host.ts";
import { tail } from "../base/text/cut.ts";
import { Project } from "../checkout/project.ts";
import { driverOf, reviewerOf } from "../config/agent.ts";
import { hiddenPaths } from "../config/globs.ts";
import type { Config } from "../config/schema.ts";
import { freezeSettings, type Settings } from "../config/settings.ts";
import { Workbench } from "../evaluation/workbench.ts";
import { LedgerCommit } from "../ledger/layout.ts";
import { allowanceOf, leftOf } from "../records/budget.ts";
import { NO_SPEND } from "../records/spend.ts";
import { costLine } from "../report/parts/progress.ts";
import { foldAll } from "../state/fold.ts";
import type { TaskState } from "../state/state.ts";
import { Receipts } from "../work/receipts.ts";
import { askAgent } from "./ask.ts";
import { type Agent, chooseReviewer } from "./choose.ts";
import type { Round } from "./job.ts";
import { Meter } from "./meter.ts";

const TRANSCRIPT_BYTES = 64_000;

export interface Site {
  base: TaskState["base"];
  config: Config;
  /** Where the base commit can be fetched. */
  remote: Remote;
  around: Surroundings;
}

/** The LOOPWRIGHT_ROLE of the agent that is asked, and the name of the task that it works under. */
type Purpose = "dream" | "init";
type Role = "agent" | "review";

/**
 * An agent and its reviewer, in a round's sandbox with a read-only copy of the project. They work under a task that
 * exists only here, so a task's time limits, budget and masking of secrets hold for them too.
 */
export class Sitting {
  private constructor(
    private readonly purpose: Purpose,
    private readonly round: Round,
    private readonly agents: Record<Role, Agent>,
  ) {}

  static async open(site: Site, purpose: Purpose): Promise<Sitting> {
    const { remote, around, base, config } = site;
    const { host, observer } = around;
    const task = taskFor(site, purpose);
    const review = chooseReviewer(host, task, observer);
    const agent = chooseReviewer(host, { ...task, settings: { ...task.settings, reviewer: undefined } }, observer);
    if (!agent || !review) throw new Error("A sitting's settings must ask for a review.");

    const project = new Project(remote, host.projectDir, Object.values(config.evaluations).flatMap(hiddenPaths));
    const bench = await Workbench.open(around, project, task.settings);
    try {
      const incumbent = await bench.workspace.checkout(base.sha);
      const meter = new Meter(join(bench.slot.dir, `${purpose}-bill.json`), task.startedAt, purpose);
      const stored = new LedgerCommit(project.git, base.sha);
      const receipts = new Receipts(remote.cacheDir, task);
      const allowance = allowanceOf(leftOf(config.budget, 0, NO_SPEND));
      const round = { bench, meter, task, allowance, stored, incumbent, receipts };
      return new Sitting(purpose, { ...round, history: [], intent: "", hasRoom: () => false }, { agent, review });
    } catch (error) {
      await bench.close();
      throw error;
    }
  }

  get agentName(): string {
    return this.agents.agent.name;
  }

  /** Each question gets a fresh context. Throws if the agent could not be asked. */
  async ask<Schema extends z.ZodType>(role: Role, prompt: string, schema: Schema) {
    const agent = this.agents[role];
    const asked = await askAgent(this.round, agent, role === "agent" ? this.purpose : role, prompt, schema);
    if (asked.kind === "failed") throw new Error(`The ${agent.name} agent failed (${asked.failure}): ${asked.detail}`);
    const by = [agent.name, agent.settings.model].filter(Boolean).join(", ");
    return { by, answer: asked.answer, transcript: tail(asked.transcript, TRANSCRIPT_BYTES) };
  }

  cost(): string {
    const cost = costLine(this.round.meter.spend);
    return cost ? `Spent: ${cost}.` : "";
  }

  /** False after a provider turned the agent away, or while nothing has been asked. */
  get hasSpent(): boolean {
    const { tokens, tokensUnknown } = this.round.meter.spend;
    return tokens > 0 || tokensUnknown;
  }

  mask(text: string): string {
    return this.round.bench.secrets.mask(text);
  }

  async close(): Promise<void> {
    this.round.meter.stop(true);
    await this.round.bench.close();
  }
}

function taskFor(site: Site, purpose: Purpose): TaskState {
  const { base, config } = site;
  const at = new Date().toISOString();
  const pin = { base, head: base.sha, settings: settingsFor(site), budget: config.budget };
  return foldAll(null, [
    { type: "started", at, task: purpose, title: purpose, by: "", issue: null, bot: null, ...pin },
  ]);
}

/** Nothing is set up or evaluated, so no GPU is needed, and every evaluation's holdout stays hidden. */
function settingsFor({ config, around }: Site): Settings {
  const settings = freezeSettings(config, Object.keys(config.evaluations)[0]);
  const paths = Object.values(config.evaluations)
    .flatMap(({ holdout }) => holdout?.paths ?? [])
    .filter((path) => !/^[/~$]/.test(path) || existsSync(expandHome(path, around.host.env)));
  const holdout = paths.length > 0 ? { score: "true", paths } : undefined;
  return {
    ...settings,
    setup: undefined,
    // The tune driver would be let off the sandbox, and it is not the one that runs here.
    agent: driverOf(settings.agent) === "tune" ? reviewerOf(settings) : settings.agent,
    evaluation: { ...settings.evaluation, gpus: 0, env: [], holdout, review: true },
    sandbox: { ...settings.sandbox, write: [] },
  };
}
