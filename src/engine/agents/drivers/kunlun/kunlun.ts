import { z } from "zod";
import { durationMs } from "../../../base/duration.ts";
import { succeeded } from "../../../sandbox/step.ts";
import { type Driver, type DriverJob, eventIn, failureFrom, failureInWords, type Outcome } from "../driver.ts";
import { pursueGoal } from "./goal.ts";

const PROGRAM = "kunluncode";

// KunlunCode's JSON has no published schema, so any of the usual field names is accepted, and plain text too.
const words = z.string().optional().catch(undefined);
const eventSchema = z.object({
  result: words,
  text: words,
  error: z.union([z.string(), z.object({ message: z.string() }).transform(({ message }) => message)]).nullish(),
});

export const kunlun: Driver = {
  program: { name: PROGRAM, install: "see KunlunCode's own instructions" },
  variables: [/^KUNLUN/],
  login: { fix: "Set the secret that holds KunlunCode's key, and name it in agent.env.", required: false },
  async run(job) {
    const { agent, mcp, paths, caps } = job;
    if (agent.model) job.notice("The kunlun driver ignores model. Choose one with args.");
    if (mcp) {
      // KunlunCode keeps its MCP servers in the thread's home folder, where an earlier job may have left this one.
      const manage = (...args: string[]) => job.run({ argv: [PROGRAM, "mcp", ...args], onLine() {} });
      await manage("remove", mcp.name);
      if (!succeeded(await manage("add", mcp.name, "--command", mcp.command, "--args", ...mcp.args))) return null;
    }

    const turnMs = Math.min(caps.windowMs, agent["turn-timeout"] ? durationMs(agent["turn-timeout"]) : caps.windowMs);
    const options = [
      "--cwd",
      paths.project,
      "--permission-mode",
      agent["permission-mode"] ?? "auto",
      "--tool-profile",
      "full",
      "--max-duration-secs",
      String(Math.ceil(turnMs / 1000)),
      ...agent.args,
    ];
    if (agent.mode === "headless") return runTurn(job, [PROGRAM, ...options, "--json", job.prompt]);
    return pursueGoal(job, [PROGRAM, "app-server", "--listen", "stdio://", ...options]);
  },
};

async function runTurn(job: DriverJob, argv: string[]): Promise<Outcome | null> {
  const printed = job.newLog();
  let note: string | undefined;
  let error: string | undefined;
  const result = await job.run({
    argv,
    onLine(line) {
      printed.add(`${line}\n`);
      const event = eventIn(line, eventSchema);
      note = event?.result ?? event?.text ?? note;
      error = event?.error ?? error;
    },
  });
  if (succeeded(result)) return { kind: "finished", note: note ?? printed.text() };
  return error ? failureFrom(error) : failureInWords(result);
}
