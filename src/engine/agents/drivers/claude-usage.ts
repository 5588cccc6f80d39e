import { z } from "zod";
import { addUsage, NO_USAGE, type Usage } from "../../records/budget.ts";
import { eventIn } from "./driver.ts";

const count = z.number().nonnegative().nullish();
const tokens = z.object({
  input_tokens: count,
  cache_creation_input_tokens: count,
  cache_read_input_tokens: count,
  output_tokens: count,
});
const message = z.object({ id: z.string(), usage: tokens });
const modelUsage = z.object({
  inputTokens: z.number(),
  cacheCreationInputTokens: z.number(),
  cacheReadInputTokens: z.number(),
  outputTokens: z.number(),
  costUSD: z.number(),
});

const eventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("assistant"), message }),
  z.object({
    type: z.literal("stream_event"),
    api_message_id: z.string(),
    event: z.object({ message: message.optional(), usage: tokens.optional() }),
  }),
  // Usage by model is preferred. total_cost_usd adds earlier jobs that ended cleanly, and usage omits the goal's judge.
  z.object({
    type: z.literal("result"),
    model_usage_since_last_result: z.record(z.string(), modelUsage).optional(),
    total_cost_usd: count,
    usage: tokens.optional(),
  }),
]);

const usageOf = (usage: z.infer<typeof tokens>): Usage => ({
  inputTokens: (usage.input_tokens ?? 0) + (usage.cache_creation_input_tokens ?? 0),
  cachedTokens: usage.cache_read_input_tokens ?? 0,
  outputTokens: usage.output_tokens ?? 0,
  usd: null,
});

/** Follows Claude Code's events. Tokens are known as they stream, and their cost only with a result. */
export function claudeMeter(note: (usage: Usage) => void, earlierUsd: number): (line: string) => void {
  let settled: Usage = { ...NO_USAGE, usd: 0 };
  const unsettled = new Map<string, Usage>();

  return (line) => {
    const event = eventIn(line, eventSchema);
    if (!event) return;
    if (event.type === "result") {
      unsettled.clear();
      if (!event.model_usage_since_last_result) {
        // Some versions give only totals, and after a resume their cost includes the thread's earlier jobs.
        const usd = typeof event.total_cost_usd === "number" ? Math.max(0, event.total_cost_usd - earlierUsd) : null;
        if (usd === null && !event.usage) return;
        settled = { ...addUsage(settled, usageOf(event.usage ?? {})), usd };
      }
      for (const model of Object.values(event.model_usage_since_last_result ?? {})) {
        settled = addUsage(settled, {
          inputTokens: model.inputTokens + model.cacheCreationInputTokens,
          cachedTokens: model.cacheReadInputTokens,
          outputTokens: model.outputTokens,
          usd: model.costUSD,
        });
      }
      note(settled);
      return;
    }

    const { id, usage } =
      event.type === "assistant"
        ? event.message
        : (event.event.message ?? { id: event.api_message_id, usage: event.event.usage });
    if (!usage) return;
    // Several events tell of one message, each with the counts so far.
    const known = unsettled.get(id) ?? NO_USAGE;
    const now = usageOf(usage);
    const most = (key: "inputTokens" | "cachedTokens" | "outputTokens") => Math.max(known[key], now[key]);
    unsettled.set(id, {
      inputTokens: most("inputTokens"),
      cachedTokens: most("cachedTokens"),
      outputTokens: most("outputTokens"),
      usd: null,
    });
    note({ ...[...unsettled.values()].reduce((sum, next) => addUsage(sum, next), settled), usd: null });
  };
}
