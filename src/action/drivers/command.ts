import { CappedLog } from "../capped-log.ts";
import { shell, succeeded } from "../step.ts";
import type { Driver } from "./driver.ts";
import { failureOf, runProgram } from "./program.ts";

/** Any program that reads a brief and edits files. What it prints is its note. */
export const command: Driver = {
  async propose(assignment) {
    const { settings, secrets } = assignment.bench;
    const note = new CappedLog(secrets);
    const result = await runProgram(assignment, {
      argv: shell(settings.agent.command ?? ""),
      onStdout: (lines) => note.add(lines),
    });
    const proposal = succeeded(result)
      ? ({ kind: "finished", note: note.text() } as const)
      : failureOf(assignment, result);
    return { ...proposal, usd: null, transcript: result.log };
  },
};
