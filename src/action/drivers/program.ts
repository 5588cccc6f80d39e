import { durationMs } from "../../core/duration.ts";
import { tail } from "../../core/text/cut.ts";
import { describeEnding, type StepResult } from "../step.ts";
import { type Variables, variablesFor } from "../variables.ts";
import type { Assignment, Proposal } from "./driver.ts";

export interface Program {
  argv: string[];
  /** The host's variables that it needs, beside the basics and `agent.env`. */
  wanted?: (string | RegExp)[];
  /** The host's value of the same name wins. */
  defaults?: Variables;
  onStdout(lines: string): void;
}

/** Runs an agent's program in the sandbox, with the brief on its standard input. */
export function runProgram(
  { bench, brief, task }: Assignment,
  { argv, wanted = [], defaults, onStdout }: Program,
): Promise<StepResult> {
  const { agent } = bench.settings;
  const env = {
    ...defaults,
    ...variablesFor(bench.around.host, [...wanted, ...agent.env]),
    LOOPWRIGHT_ROUND: String(task.rounds + 1),
    LOOPWRIGHT_ROLE: "propose",
  };
  return bench.run({ role: "agent", argv, env, stdin: brief, timeoutMs: durationMs(agent.timeout), onStdout });
}

/** For a program that ended badly without saying why. */
export function failureOf({ bench }: Assignment, { ending, log }: StepResult): Proposal {
  const failed = {
    kind: "failed",
    reason: `The agent ${describeEnding(ending, bench.settings.agent.timeout)}.`,
    log: tail(log, 3000),
  } as const;
  if (ending.kind === "timed-out")
    return { ...failed, failure: "timeout", fix: "Raise agent.timeout, or guide the agent to smaller steps." };
  return {
    ...failed,
    failure: "error",
    fix: "Correct what its output shows. If it cannot see a file outside the project, add the path to sandbox.read.",
  };
}
