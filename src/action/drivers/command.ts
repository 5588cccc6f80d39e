import { CappedLog } from "../capped-log.ts";
import { shell, succeeded } from "../step.ts";
import type { Driver } from "./driver.ts";

/** Any program that reads a brief and edits files. What it prints is its note. */
export const command: Driver = {
  async run(job) {
    const note = new CappedLog(job.round.bench.secrets);
    const argv = [...shell(job.agent.command ?? ""), "sh", ...job.agent.args];
    const result = await job.run({ argv, stdin: job.prompt, onLine: (line) => note.add(`${line}\n`) });
    return succeeded(result) ? { kind: "finished", note: note.text() } : null;
  },
};
