import { BlockedError } from "../base/errors.ts";
import type { Host, Observer } from "../base/system/host.ts";
import { findProgram } from "../base/system/process.ts";
import { type AgentSettings, DRIVER_FACTS, DRIVER_NAMES, driverOf, isTuned, reviewerOf } from "../config/agent.ts";
import type { Budget } from "../config/schema.ts";
import { misfit, needsReview, reviewsByDefault } from "../config/settings.ts";
import { variablesFor } from "../sandbox/variables.ts";
import type { TaskState } from "../state/state.ts";
import { loginFileOf } from "./login.ts";
import { type AgentDriver, DRIVER_BY_NAME, ProgramAgent } from "./program.ts";

/** The settings that a choice rests on. */
type Terms = Pick<TaskState, "settings" | "budget">;

/** Throws a BlockedError for what would stop every round, before hours go into a baseline. It starts no program. */
export function chooseAgents(
  host: Host,
  { settings, budget }: Terms,
  observer: Observer,
): { proposer: ProgramAgent | null; reviewer: ProgramAgent | null } {
  const { agent, reviewer } = settings;
  const proposer = isTuned(agent) ? null : chooseAgent(host, budget, agent, "agent", observer);
  const isNeeded = proposer?.needsVerifier || needsReview(settings.evaluation);
  if (!isNeeded && !reviewsByDefault(settings)) return { proposer, reviewer: null };
  const reviewing = reviewerOf({ agent: proposer ? { ...agent, driver: proposer.name } : agent, reviewer });
  try {
    return { proposer, reviewer: chooseAgent(host, budget, reviewing, "reviewer", observer) };
  } catch (error) {
    if (isNeeded || !(error instanceof BlockedError)) throw error;
    observer.notice(`Nobody will review a jump or the result. ${error.obstacle.reason} ${error.obstacle.fix}`);
    return { proposer, reviewer: null };
  }
}

/** For work whose proposing agent is not ours to choose. */
export const chooseReviewer = (host: Host, { settings, budget }: Terms, observer: Observer): ProgramAgent | null =>
  needsReview(settings.evaluation) ? chooseAgent(host, budget, reviewerOf(settings), "reviewer", observer) : null;

export function chooseAgent(
  host: Host,
  budget: Budget,
  settings: AgentSettings,
  key: "agent" | "reviewer",
  observer: Observer,
): ProgramAgent {
  const wanted = driverOf(settings);
  if (wanted === "tune")
    throw new BlockedError({ reason: "The tune driver cannot read code.", fix: `Choose another ${key}.driver.` });
  const programs = DRIVER_NAMES.filter((name) => name !== "tune").filter((name) => DRIVER_BY_NAME[name].program);
  const names = wanted === "auto" ? programs : [wanted];
  const installed = names.flatMap((name) => {
    const { program } = DRIVER_BY_NAME[name];
    return !program || findProgram(program.name, host.env) ? [candidate(host, name, settings)] : [];
  });
  // Of several programs, one that is signed in and suits the settings comes first.
  const rank = ({ name, isSignedIn }: ProgramAgent) =>
    2 * Number(isSignedIn) + Number(misfit(name, settings, budget, key) === null);
  const [agent] = installed.sort((a, b) => rank(b) - rank(a));
  if (!agent) {
    const program = wanted === "auto" ? undefined : DRIVER_BY_NAME[wanted].program;
    throw new BlockedError({
      reason: program
        ? `The ${program.name} program is not on PATH.`
        : `No coding agent is on PATH. Looked for ${names.join(", ")}.`,
      fix: `Install ${program ? `it (${program.install})` : "one"}, or choose another ${key}.driver.`,
      failure: "missing-program",
    });
  }

  const { name, isSignedIn } = agent;
  const problem = misfit(name, settings, budget, key);
  if (problem) throw new BlockedError({ reason: `The ${name} driver does not suit the settings.`, fix: problem });
  const { login } = agent.driver;
  if (login?.required && !isSignedIn && settings.env.every((variable) => !agent.env[variable])) {
    throw new BlockedError({
      reason: `The ${name} driver has no key and no login.`,
      fix: login.fix,
      failure: "authentication",
    });
  }
  if (wanted === "auto") observer.notice(`${key}.driver is auto, and picked ${name}.`);
  return agent;
}

function candidate(host: Host, name: AgentDriver, settings: AgentSettings): ProgramAgent {
  const driver = DRIVER_BY_NAME[name];
  const keys: string[] = DRIVER_FACTS[name].keys;
  // Naming a login file says that the subscription is to pay, whatever keys are lying around.
  const usesKeys = settings["login-file"] === undefined;
  const all = variablesFor(host, [...keys, ...(driver.variables ?? []), ...settings.env]);
  const env = Object.fromEntries(Object.entries(all).filter(([variable]) => usesKeys || !keys.includes(variable)));
  const loginFile = keys.some((variable) => env[variable]) ? null : loginFileOf(driver, settings, host.env);
  return new ProgramAgent(name, settings, env, loginFile);
}
