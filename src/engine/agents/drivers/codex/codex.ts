import { z } from "zod";
import { DRIVER_FACTS } from "../../../config/agent.ts";
import { connectCodex } from "../../connect/codex.ts";
import { type Driver, type DriverJob, eventIn, type Outcome } from "../driver.ts";
import { codexFailure, errorSchema, sandboxFailure } from "./failure.ts";
import { hasThread, pursueGoal } from "./goal.ts";
import { optionsFor } from "./options.ts";

const itemSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("agent_message"), text: z.string() }),
  z.object({ type: z.literal("command_execution"), aggregated_output: z.string(), exit_code: z.number().nullish() }),
]);

// An `error` event may be followed by a retry that works, so only the end of the turn counts.
const eventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("thread.started"), thread_id: z.string() }),
  z.object({ type: z.literal("item.completed"), item: itemSchema }),
  z.object({ type: z.literal("turn.completed") }),
  z.object({ type: z.literal("turn.failed"), error: errorSchema }),
]);

export const codex: Driver = {
  program: { name: "codex", install: "npm install -g @openai/codex" },
  variables: [/^OPENAI_(BASE_URL|ORGANIZATION|PROJECT)$/],
  login: {
    file: ".codex/auth.json",
    fix: `Set the secret ${DRIVER_FACTS.codex.keys[0]}, or run \`codex login\` on this machine.`,
    required: true,
  },
  connect: connectCodex,
  run: (job) => (job.agent.mode === "headless" ? runTurn(job) : pursueGoal(job)),
};

async function runTurn(job: DriverJob): Promise<Outcome | null> {
  const resume = job.thread && hasThread(job, job.thread) ? ["resume", job.thread] : [];
  const givenUp = new AbortController();
  let answer: Outcome | null = null;
  let note = "";
  const giveUp = (failure: Outcome | null) => {
    if (!failure || answer) return;
    answer = failure;
    givenUp.abort();
  };

  await job.run({
    argv: ["codex", "exec", "--json", "--skip-git-repo-check", ...optionsFor(job), ...resume, "-"],
    stdin: job.prompt,
    stop: givenUp.signal,
    onLine(line) {
      const event = eventIn(line, eventSchema);
      if (event?.type === "thread.started") job.noteThread(event.thread_id);
      if (event?.type === "turn.failed") answer ??= codexFailure(event.error);
      if (event?.type === "turn.completed") answer ??= { kind: "finished", note };
      if (event?.type !== "item.completed") return;
      if (event.item.type === "agent_message") note = event.item.text;
      else giveUp(sandboxFailure(job, event.item.exit_code, event.item.aggregated_output));
    },
  });
  return answer;
}
