import { createReadStream, existsSync } from "node:fs";
import { resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { InputError, messageOf } from "../../engine/base/errors.ts";
import { LIMITS } from "../../engine/base/limits.ts";
import { present } from "../../engine/base/text/blocks.ts";
import { decodeText } from "../../engine/base/text/formats.ts";
import { listSome, plural } from "../../engine/base/text/text.ts";
import { type DRIVERS, driverOf } from "../../engine/config/agent.ts";
import { checkGoalSize, checkIntent, type Intent, lowerBudget } from "../../engine/config/intent/intent.ts";
import type { Budget } from "../../engine/config/schema.ts";
import { freezeSettings, type Settings } from "../../engine/config/settings.ts";
import { checkPin, type Pin } from "../../engine/ledger/start.ts";
import { shortSha } from "../../engine/records/refs.ts";
import { moneyLine } from "../../engine/report/parts/money.ts";
import type { Session } from "./drive.ts";

/** The options that `run` and `resume` share. */
export interface LoopOptions {
  rounds?: number;
  hours?: number;
  usd?: number;
  tokens?: number;
  agent?: (typeof DRIVERS)[number];
  lanes?: number;
  once?: boolean;
  detach?: boolean;
  dryRun?: boolean;
  verbose?: boolean;
}

/** Flags may raise the budget, since the person typed them. A goal's text may only lower it. */
export function withBudget(budget: Budget, options: LoopOptions): Budget {
  const { rounds = budget.rounds, hours = budget.hours, usd = budget.usd, tokens = budget.tokens } = options;
  return { ...budget, rounds, hours, usd, tokens };
}

export function withAgent(settings: Settings, driver: LoopOptions["agent"]): Settings {
  return driver ? { ...settings, chosenDriver: driver, agent: { ...settings.agent, driver } } : settings;
}

export function withLanes(settings: Settings, lanes: number | undefined): Settings {
  return lanes ? { ...settings, chosenLanes: lanes, lanes } : settings;
}

/** The commit, settings and budget that a task would get if it started now, from HEAD. */
export async function pinAtHead({ repo, terminal }: Session, intent: Intent, options: LoopOptions): Promise<Pin> {
  const base = await repo.head();
  const config = await repo.config(base.sha);
  const pin = {
    base,
    settings: withLanes(withAgent(freezeSettings(config, intent.evaluation), options.agent), options.lanes),
    budget: withBudget(lowerBudget(config.budget, intent), options),
  };
  checkIntent(intent, pin.settings);
  await repo.requireFitForTask(base.sha);
  await checkPin(repo.git, pin);
  const { read, copy, write } = pin.settings.sandbox;
  const isShown = (path: string) =>
    [...read, ...copy, ...write].some((shown) => `${path}/`.startsWith(`${shown.replace(/^\.\/|\/$/g, "")}/`));
  const uncommitted = (await repo.uncommitted()).filter((path) => !isShown(path));
  if (uncommitted.length > 0)
    terminal.notice(`The task starts from HEAD, without the uncommitted ${listSome(uncommitted)}.`);
  return pin;
}

export function describePin({ base, settings, budget }: Pin): string {
  const limits = `${plural(budget.rounds, "round")} or ${plural(budget.hours, "hour")}`;
  const lanes = settings.lanes > 1 ? ` in ${settings.lanes} lanes` : "";
  return present(
    `From ${settings.drafted ? "commit" : `${base.branch} at`} ${shortSha(base.sha)}, with the ${driverOf(settings.agent)} driver${lanes}, for at most ${limits}.`,
    moneyLine({ settings, budget, issue: null }),
  ).join("\n");
}

/** Reads no further than one byte past the limit, since the path may name a checkpoint or a pipe. */
export async function readIntentFile(intent: string, projectDir: string): Promise<string> {
  const path = existsSync(intent) ? intent : resolve(projectDir, intent);
  const bytes = await buffer(createReadStream(path, { end: LIMITS.intentBytes })).catch((error: unknown) => {
    throw new InputError(
      `--intent is "${intent}", which cannot be read (${messageOf(error)}). Give the path of a text file.`,
    );
  });
  checkGoalSize(intent, bytes.length);
  return decodeText(bytes);
}
