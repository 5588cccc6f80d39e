import { existsSync } from "node:fs";
import type { z } from "zod";
import type { Remote } from "../base/git/git.ts";
import { type Context, expandHome, type Host } from "../base/system/host.ts";
import { tail } from "../base/text/text.ts";
import { Checkout } from "../checkout/checkout.ts";
import { Project } from "../checkout/project.ts";
import { treeAt } from "../checkout/tree.ts";
import { isTuned, reviewerOf } from "../config/agent.ts";
import { hiddenPaths } from "../config/globs.ts";
import { limitsOf } from "../config/limits.ts";
import type { Config } from "../config/schema.ts";
import { freezeSettings, type Settings } from "../config/settings.ts";
import { type Amounts, allowanceOf, leftOf, type Spend } from "../records/budget.ts";
import { costLine } from "../report/parts/progress.ts";
import { type Agent, ask, type Placement } from "./agent.ts";
import { chooseAgent } from "./choose.ts";
import { agentFilesIn } from "./connect/connection.ts";
import { Meter } from "./meter.ts";

const KEPT_BYTES = 64_000;

export interface Site {
  /** The commit that the agents read, and where it can be fetched. */
  commit: string;
  remote: Remote;
  config: Config;
  context: Context;
  /** What has been reserved for them of the daily budget. */
  share?: Amounts | undefined;
}

type Role = "agent" | "review";

/** An agent and its reviewer outside any task. They read a copy of the project in the sandbox, within the configured budget. */
export class Advisers {
  private constructor(
    /** The LOOPWRIGHT_ROLE of the agent that is asked. */
    private readonly purpose: "dream" | "init",
    private readonly commit: string,
    private readonly placement: Placement,
    private readonly agents: Record<Role, Agent>,
  ) {}

  static async open({ commit, remote, config, context, share }: Site, purpose: "dream" | "init"): Promise<Advisers> {
    const { host, observer } = context;
    const settings = readingSettings(config, host);
    const project = new Project(remote, host.projectDir, Object.values(config.evaluations).flatMap(hiddenPaths));
    const terms = { settings, budget: config.budget, files: await agentFilesIn(await treeAt(project, commit)) };
    const choose = (reviewer: Settings["reviewer"]) =>
      chooseAgent(
        host,
        { ...terms, settings: { ...settings, reviewer } },
        reviewerOf({ agent: settings.agent, reviewer }),
        "reviewer",
        observer,
      );
    const agents = { review: choose(settings.reviewer), agent: choose(undefined) };
    const checkout = await Checkout.open(context, project, settings);
    const allowance = allowanceOf(leftOf(limitsOf(config.budget)), ...(share ? [share] : []));
    return new Advisers(purpose, commit, { checkout, meter: new Meter(), allowance, round: 1 }, agents);
  }

  get agentName(): string {
    return this.agents.agent.name;
  }

  get spend(): Spend {
    return this.placement.meter.spend;
  }

  /** Each question gets a fresh context. Throws if the agent could not be asked. */
  async ask<Value>(role: Role, prompt: string, schema: z.ZodType<Value>) {
    const agent = this.agents[role];
    const purpose = role === "agent" ? this.purpose : role;
    await this.placement.checkout.reset(this.commit);
    const asked = await ask(agent, { ...this.placement, purpose, prompt }, schema);
    if (asked.kind === "failed") throw new Error(`The ${agent.name} agent failed (${asked.failure}): ${asked.detail}`);
    const by = [agent.name, agent.settings.model].filter(Boolean).join(", ");
    return { by, answer: asked.answer, transcript: tail(asked.transcript, KEPT_BYTES) };
  }

  cost(): string {
    const cost = costLine(this.spend);
    return cost ? `Spent: ${cost}.` : "";
  }

  mask(text: string): string {
    return this.placement.checkout.secrets.mask(text);
  }

  async close(): Promise<void> {
    this.placement.meter.stop();
    await this.placement.checkout.close();
  }
}

/** Nothing is set up, evaluated or written, and every evaluation's holdout stays hidden. */
function readingSettings(config: Config, host: Host): Settings {
  const settings = freezeSettings(config, Object.keys(config.evaluations)[0]);
  const paths = Object.values(config.evaluations)
    .flatMap(({ holdout }) => holdout?.paths ?? [])
    .filter((path) => !/^[/~$]/.test(path) || existsSync(expandHome(path, host.env)));
  const holdout = paths.length > 0 ? { score: "true", paths } : undefined;
  return {
    ...settings,
    setup: undefined,
    // A tuned task may do without a sandbox, and an agent may not.
    agent: isTuned(settings.agent) ? reviewerOf(settings) : settings.agent,
    evaluation: { ...settings.evaluation, env: [], holdout },
    sandbox: { ...settings.sandbox, write: [] },
  };
}
