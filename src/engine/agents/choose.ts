import { BlockedError } from "../base/errors.ts";
import type { Host, Observer } from "../base/system/host.ts";
import { findProgram } from "../base/system/probe.ts";
import { type AgentSettings, driverOf, reviewerOf } from "../config/agent.ts";
import { DRIVER_FACTS, DRIVER_NAMES, type DriverName } from "../config/drivers.ts";
import { misfit, needsReview, needsVerifier } from "../config/plan.ts";
import { type Variables, variablesFor } from "../sandbox/variables.ts";
import type { TaskState } from "../state/state.ts";
import type { Driver } from "./drivers/driver.ts";
import { type LoginFile, loginFileOf } from "./login.ts";
import { DRIVER_BY_NAME } from "./registry.ts";

/** A driver, with what this machine has for it. */
export interface Agent {
  name: string;
  driver: Driver;
  settings: AgentSettings;
  env: Variables;
  /** Whether our reviewer has to pass its goal. */
  needsVerifier?: boolean;
  /** Used only when there is no key. */
  loginFile: LoginFile | null;
}

export interface Agents {
  proposer: Agent;
  /** Null when nothing in the task needs one. */
  reviewer: Agent | null;
}

/** Throws a BlockedError for what would stop every round, before hours go into a baseline. It starts no program. */
export function chooseAgents(host: Host, task: Pick<TaskState, "settings" | "budget">, observer: Observer): Agents {
  const { agent, reviewer } = task.settings;
  const [name, proposer] = choose(host, task, agent, "agent", observer);
  if (!needsVerifier(agent, name) && !needsReview(task.settings.evaluation)) return { proposer, reviewer: null };
  const settings = reviewerOf({ agent: { ...agent, driver: name }, reviewer });
  return { proposer, reviewer: choose(host, task, settings, "reviewer", observer)[1] };
}

/** For a round whose proposing agent is not ours to choose. */
export function chooseReviewer(host: Host, task: TaskState, observer: Observer): Agent | null {
  return needsReview(task.settings.evaluation)
    ? choose(host, task, reviewerOf(task.settings), "reviewer", observer)[1]
    : null;
}

function choose(
  host: Host,
  { budget }: Pick<TaskState, "budget">,
  settings: AgentSettings,
  key: "agent" | "reviewer",
  observer: Observer,
): [DriverName, Agent] {
  const wanted = driverOf(settings);
  const names = wanted === "auto" ? DRIVER_NAMES.filter((name) => DRIVER_BY_NAME[name].program) : [wanted];
  const installed = names.flatMap((name) => {
    const driver = DRIVER_BY_NAME[name];
    return !driver.program || findProgram(driver.program.name, host.env)
      ? [candidate(host, name, driver, settings)]
      : [];
  });
  // Of several programs, one that is signed in and suits the settings comes first.
  const rank = ({ name, signedIn }: Candidate) =>
    2 * Number(signedIn) + Number(misfit(name, settings, budget, key) === null);
  const [best] = installed.sort((a, b) => rank(b) - rank(a));
  if (!best) {
    const program = wanted === "auto" ? undefined : DRIVER_BY_NAME[wanted].program;
    throw new BlockedError({
      reason: program
        ? `The ${program.name} program is not on PATH.`
        : `No coding agent is on PATH. Looked for ${names.join(", ")}.`,
      fix: `Install ${program ? `it (${program.install})` : "one"}, or choose another ${key}.driver.`,
      failure: "missing-program",
    });
  }

  const { name, agent, signedIn } = best;
  const problem = misfit(name, settings, budget, key);
  if (problem) throw new BlockedError({ reason: `The ${name} driver does not suit the settings.`, fix: problem });
  const { login } = agent.driver;
  if (login?.required && !signedIn && settings.env.every((variable) => !agent.env[variable])) {
    throw new BlockedError({
      reason: `The ${name} driver has no key and no login.`,
      fix: login.fix,
      failure: "authentication",
    });
  }
  if (wanted === "auto") observer.notice(`${key}.driver is auto, and picked ${name}.`);
  return [name, agent];
}

interface Candidate {
  name: DriverName;
  agent: Agent;
  signedIn: boolean;
}

function candidate(host: Host, name: DriverName, driver: Driver, settings: AgentSettings): Candidate {
  const keys: string[] = DRIVER_FACTS[name].keys;
  // Naming a login file says that the subscription is to pay, whatever keys are lying around.
  const usesKeys = settings["login-file"] === undefined;
  const all = variablesFor(host, [...keys, ...(driver.variables ?? []), ...settings.env]);
  const env = Object.fromEntries(Object.entries(all).filter(([variable]) => usesKeys || !keys.includes(variable)));
  const hasKey = keys.some((variable) => env[variable]);
  const loginFile = hasKey ? null : loginFileOf(driver, settings, host.env);
  return {
    name,
    agent: { name, driver, settings, env, loginFile, needsVerifier: needsVerifier(settings, name) },
    signedIn: hasKey || loginFile !== null,
  };
}
