// Reads what a model's reply says of its own tokens, as it streams past, in any provider's format.
import { StringDecoder } from "node:string_decoder";
import { z } from "zod";
import { LIMITS } from "../../base/limits.ts";
import { jsonIn } from "../../base/text/formats.ts";
import { wholeLines } from "../../sandbox/step.ts";

/** By the price that they have. `input` holds all that were read, those from and into a cache too. */
export interface Tokens {
  input: number;
  cacheRead: number;
  cacheWrite: number;
  /** The part of `cacheWrite` that is kept for an hour. */
  cacheWriteHour: number;
  output: number;
  webSearches: number;
}

export const NO_TOKENS: Tokens = {
  input: 0,
  cacheRead: 0,
  cacheWrite: 0,
  cacheWriteHour: 0,
  output: 0,
  webSearches: 0,
};

const count = z.number().nonnegative().max(1e12).catch(0);
const word = z.string().optional().catch(undefined);
const part = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.preprocess((value) => (value && typeof value === "object" ? value : {}), z.object(shape));
const details = part({ cached_tokens: count, cache_write_tokens: count });

/** The names of Anthropic's Messages, OpenAI's Responses and Chat Completions, and Gemini. No two use one differently. */
const usageSchema = z.object({
  input_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  cache_creation: part({ ephemeral_1h_input_tokens: count }),
  server_tool_use: part({ web_search_requests: count }),
  input_tokens_details: details,
  output_tokens: count,
  prompt_tokens: count,
  prompt_tokens_details: details,
  completion_tokens: count,
  promptTokenCount: count,
  toolUsePromptTokenCount: count,
  cachedContentTokenCount: count,
  candidatesTokenCount: count,
  thoughtsTokenCount: count,
  /** OpenRouter's bill, in dollars. With the person's own key for the model's maker, it is only the fee. */
  cost: z.number().nonnegative().optional().catch(undefined),
  is_byok: z.boolean().catch(false),
  cost_details: part({ upstream_inference_cost: count }),
  service_tier: word,
  speed: word,
});

const bodySchema = part({
  usage: usageSchema.optional().catch(undefined),
  usageMetadata: usageSchema.optional().catch(undefined),
  model: word,
  modelVersion: word,
  service_tier: word,
});
/** A stream's events hold the body inside one of these. */
const envelopeSchema = part({ message: bodySchema, response: bodySchema });

function tokensIn(usage: z.infer<typeof usageSchema>): Tokens {
  const { input_tokens_details: responses, prompt_tokens_details: chat } = usage;
  const cached = usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
  const gemini = usage.promptTokenCount + usage.toolUsePromptTokenCount;
  // A server that translates between formats may give a count under two names.
  return {
    input: Math.max(usage.input_tokens + cached, usage.prompt_tokens, gemini),
    cacheRead: Math.max(
      usage.cache_read_input_tokens,
      responses.cached_tokens,
      chat.cached_tokens,
      usage.cachedContentTokenCount,
    ),
    cacheWrite: Math.max(usage.cache_creation_input_tokens, responses.cache_write_tokens, chat.cache_write_tokens),
    cacheWriteHour: usage.cache_creation.ephemeral_1h_input_tokens,
    output: Math.max(
      usage.output_tokens,
      usage.completion_tokens,
      usage.candidatesTokenCount + usage.thoughtsTokenCount,
    ),
    webSearches: usage.server_tool_use.web_search_requests,
  };
}

/** Before a frame's headers: its length, their length and a checksum. Another checksum ends the frame. */
const FRAME = { prelude: 12, trailer: 4 };
const frameSchema = z.object({ bytes: z.string() });

export class Reply {
  /** Null until the provider has told any. */
  tokens: Tokens | null = null;
  model: string | undefined;
  /** What the provider says that it charged. */
  usd: number | null = null;
  /** What makes it dearer or cheaper than the list price, under the names that providers use. */
  readonly terms: Record<string, string> = {};
  /** How much has passed, for an estimate where nothing else is known. */
  events = 0;
  bytes = 0;
  /** Whether a stream that began well has ended in an error. */
  hasFailed = false;
  /** Whether its last event has passed. */
  hasEnded = false;
  readonly #decoder = new StringDecoder();
  readonly #lines = wholeLines((lines) => this.#readLines(lines));
  #whole = "";
  #frames = Buffer.alloc(0);

  /** `isFramed`: in the binary stream of Amazon's services. */
  constructor(private readonly isFramed: boolean) {}

  add(chunk: Buffer): void {
    this.bytes += chunk.length;
    if (this.isFramed) this.#readFrames(chunk);
    else this.#lines.add(this.#decoder.write(chunk));
  }

  end(): void {
    this.#lines.end();
    if (this.events === 0) for (const body of [jsonIn(this.#whole)].flat()) this.#read(body);
  }

  #readLines(lines: string): void {
    for (const line of lines.split(/\r\n|\r|\n/)) {
      if (line.startsWith("data:")) this.#readEvent(line.slice("data:".length));
      else if (this.events === 0 && this.#whole.length < LIMITS.modelCallBytes) this.#whole += line;
    }
  }

  #readFrames(chunk: Buffer): void {
    let rest = Buffer.concat([this.#frames, chunk]);
    while (rest.length >= FRAME.prelude && rest.length >= rest.readUInt32BE(0)) {
      const length = Math.max(FRAME.prelude, rest.readUInt32BE(0));
      const payload = rest.subarray(FRAME.prelude + rest.readUInt32BE(4), length - FRAME.trailer);
      const { bytes = "" } = frameSchema.safeParse(jsonIn(String(payload))).data ?? {};
      this.#readEvent(String(Buffer.from(bytes, "base64")));
      rest = rest.subarray(length);
    }
    this.#frames = rest.length > LIMITS.modelCallBytes ? Buffer.alloc(0) : rest;
  }

  #readEvent(json: string): void {
    this.events++;
    // A quote inside a model's text is escaped, so these match only the provider's own keys.
    this.hasEnded ||= /^ ?\[DONE\]|"type": ?"(message_stop|response\.(completed|incomplete))"|"finishReason": ?"/.test(
      json,
    );
    this.hasFailed ||= /"error": ?\{/.test(json);
    if (/"usage(Metadata)?": ?\{/.test(json)) this.#read(jsonIn(json.trim()));
  }

  #read(event: unknown): void {
    for (const body of [bodySchema.parse(event), ...Object.values(envelopeSchema.parse(event))]) {
      const usage = body.usage ?? body.usageMetadata;
      if (!usage) continue;
      const [known, told] = [this.tokens ?? NO_TOKENS, tokensIn(usage)];
      // Several events tell of one reply, each with the counts so far.
      const most = Object.entries(told).map(([name, amount]) => [name, Math.max(amount, known[name as keyof Tokens])]);
      if (told.input + told.output > 0) this.tokens = Object.fromEntries(most) as Tokens;
      this.model = body.model ?? body.modelVersion ?? this.model;
      if (usage.cost !== undefined)
        this.usd = usage.cost + (usage.is_byok ? usage.cost_details.upstream_inference_cost : 0);
      const tier = usage.service_tier ?? body.service_tier;
      Object.assign(this.terms, tier && { service_tier: tier }, usage.speed && { speed: usage.speed });
    }
  }
}
