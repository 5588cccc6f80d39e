import { z } from "zod";
import { addUsage, NO_USAGE, tokensOf, type Usage } from "../../../records/budget.ts";
import { type DriverJob, eventIn, type Outcome, usageFrom } from "../driver.ts";

const SESSIONS = ".codex/sessions";
const READ_EVERY_MS = 500;
const RECORD = "token_usage_record";

export const tokensSchema = z
  .object({ input_tokens: z.number(), cached_input_tokens: z.number().default(0), output_tokens: z.number() })
  .transform((tokens) => usageFrom(tokens.input_tokens, tokens.cached_input_tokens, tokens.output_tokens));

const recordSchema = z.object({
  type: z.literal(RECORD),
  payload: z.object({ turn_id: z.string().nullish(), response_id: z.string().nullish(), usage: tokensSchema }),
});

/**
 * Follows what a job uses. `codex exec` prints usage only after a turn that went well, and neither mode prints a
 * total that includes sub-agents. The session files have every reply as it comes.
 */
export class CodexMeter {
  /** Called while the model has replied more often than `max-turns` allows. Codex has no such cap of its own. */
  onTurnCap: (failure: Outcome) => void = () => {};
  /** A sub-agent's file may repeat its parent's records. */
  readonly #replies = new Set<string>();
  readonly #earlierReplies: number;
  readonly #earlierUsage: Usage;
  #recorded = NO_USAGE;
  #notedTokens = 0;
  readonly #timer = setInterval(() => this.read(), READ_EVERY_MS);

  constructor(private readonly job: DriverJob) {
    this.#readFiles();
    this.#earlierReplies = this.#replies.size;
    this.#earlierUsage = job.thread && this.hasThread(job.thread.id) ? job.thread.usage : NO_USAGE;
    this.read();
  }

  hasThread(id: string): boolean {
    return this.job.readHome(SESSIONS).some((text) => text.includes(id));
  }

  /** `printed` is the thread's total as Codex gave it, which serves for a version whose files have no such records. */
  read(printed = NO_USAGE): void {
    this.#readFiles();
    const total = tokensOf(printed) > tokensOf(this.#recorded) ? printed : this.#recorded;
    if (tokensOf(total) > this.#notedTokens) {
      this.#notedTokens = tokensOf(total);
      this.job.noteUsage(addUsage(total, this.#earlierUsage, -1));
    }
    const cap = this.job.agent["max-turns"];
    if (cap !== undefined && this.#replies.size - this.#earlierReplies > cap) {
      this.onTurnCap({ kind: "failed", failure: "turn-cap", detail: `it took more than ${cap} turns` });
    }
  }

  stop(): void {
    clearInterval(this.#timer);
    this.read();
  }

  #readFiles(): void {
    for (const line of this.job.readHome(SESSIONS).flatMap((text) => text.split("\n"))) {
      const reply = line.includes(RECORD) ? eventIn(line, recordSchema)?.payload : undefined;
      const identity = JSON.stringify(reply);
      if (!reply || this.#replies.has(identity)) continue;
      this.#replies.add(identity);
      this.#recorded = addUsage(this.#recorded, reply.usage);
    }
  }
}
