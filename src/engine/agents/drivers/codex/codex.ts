import { z } from "zod";
import { DRIVER_FACTS } from "../../../config/agent.ts";
import { type Driver, type DriverJob, eventIn, type Outcome } from "../driver.ts";
import { codexFailure, errorSchema, sandboxFailure } from "./failure.ts";
import { CodexMeter, pursueGoal, tokensSchema } from "./goal.ts";
import { optionsFor } from "./options.ts";

const itemSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("agent_message"), text: z.string() }),
  z.object({ type: z.literal("command_execution"), aggregated_output: z.string(), exit_code: z.number().nullish() }),
]);

// An `error` event may be followed by a retry that works, so only the end of the turn counts.
const eventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("thread.started"), thread_id: z.string() }),
  z.object({ type: z.literal("item.started") }),
  z.object({ type: z.literal("item.completed"), item: itemSchema }),
  z.object({ type: z.literal("turn.completed"), usage: tokensSchema.optional() }),
  z.object({ type: z.literal("turn.failed"), error: errorSchema }),
]);

export const codex: Driver = {
  program: { name: "codex", install: "npm install -g @openai/codex" },
  variables: [/^OPENAI_(BASE_URL|ORGANIZATION|PROJECT)$/, "CODEX_CA_CERTIFICATE"],
  login: {
    file: ".codex/auth.json",
    fix: `Set the secret ${DRIVER_FACTS.codex.keys[0]}, or run \`codex login\` on this machine.`,
    required: true,
  },
  async run(job) {
    const meter = new CodexMeter(job);
    try {
      return await (job.agent.mode === "headless" ? runTurn(job, meter) : pursueGoal(job, meter));
    } finally {
      meter.stop();
    }
  },
};

async function runTurn(job: DriverJob, meter: CodexMeter): Promise<Outcome | null> {
  // A thread that was interrupted before its first message was never saved.
  const resume = job.thread && meter.hasThread(job.thread.id) ? ["resume", job.thread.id] : [];
  const givenUp = new AbortController();
  let answer: Outcome | null = null;
  let note = "";
  const giveUp = (failure: Outcome | null) => {
    if (!failure || answer) return;
    answer = failure;
    givenUp.abort();
  };
  meter.onTurnCap = giveUp;

  await job.run({
    argv: ["codex", "exec", "--json", "--skip-git-repo-check", ...optionsFor(job), ...resume, "-"],
    stdin: job.prompt,
    stop: givenUp.signal,
    onLine(line) {
      const event = eventIn(line, eventSchema);
      if (event?.type === "thread.started") job.noteThread(event.thread_id);
      if (event?.type === "item.started") meter.read();
      if (event?.type === "turn.failed") answer ??= codexFailure(event.error);
      if (event?.type === "turn.completed") {
        answer ??= { kind: "finished", note };
        meter.read(event.usage);
      }
      if (event?.type !== "item.completed") return;
      if (event.item.type === "agent_message") note = event.item.text;
      else giveUp(sandboxFailure(job, event.item.exit_code, event.item.aggregated_output));
    },
  });
  return answer;
}
