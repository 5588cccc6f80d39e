import { type Incoming, type Json, listen, type Reply } from "./http.ts";

export const DUMMY_MODEL_KEY = "dummy-model-key-for-tests";

interface Usage {
  inputTokens: number;
  outputTokens: number;
}

/** One reply of the model. */
export type ModelTurn =
  | { bash: string; usage?: Usage }
  | { text: string; usage?: Usage }
  | { status: number; message?: string; headers?: Record<string, string> }
  | { hang: true };

export interface ModelRequest {
  headers: Incoming["headers"];
  body: Json;
  /** The text of the first message, which holds the brief. */
  prompt: string;
  /** What the tool calls so far have printed. */
  toolResults: string[];
}

/** A list is played in order, across conversations, and its last turn repeats. A function sees each request. */
export type ModelScript = ModelTurn[] | ((request: ModelRequest) => ModelTurn | Promise<ModelTurn>);

const ERROR_TYPES: Record<number, string> = {
  400: "invalid_request_error",
  401: "authentication_error",
  403: "permission_error",
  429: "rate_limit_error",
  529: "overloaded_error",
};

/** Anthropic's Messages API on loopback, with a script in place of the model. */
export async function startModelServer(script: ModelScript) {
  const requests: ModelRequest[] = [];

  const listener = await listen(async ({ method, url, headers, body: raw }) => {
    if (method !== "POST" || url.pathname !== "/v1/messages") return failure({ status: 404 });
    const body = JSON.parse(raw.toString());
    const blocks = body.messages.flatMap(({ content }: Json) => content);
    const request = {
      headers,
      body,
      prompt: textOf(body.messages[0].content),
      toolResults: blocks
        .filter(({ type }: Json) => type === "tool_result")
        .map(({ content }: Json) => textOf(content)),
    };
    const number = requests.push(request);
    const turn = Array.isArray(script) ? script[Math.min(number, script.length) - 1] : await script(request);
    if (!turn) throw new Error("The script is empty");
    if ("hang" in turn) return undefined;
    if ("status" in turn) return failure(turn);

    const { inputTokens = 100, outputTokens = 20 } = turn.usage ?? {};
    const message = {
      id: `msg_${number}`,
      type: "message",
      role: "assistant",
      model: body.model,
      content: [
        "bash" in turn
          ? { type: "tool_use", id: `toolu_${number}`, name: "Bash", input: { command: turn.bash } }
          : { type: "text", text: turn.text },
      ],
      stop_reason: "bash" in turn ? "tool_use" : "end_turn",
      stop_sequence: null,
      usage: { input_tokens: inputTokens, output_tokens: outputTokens },
    };
    return body.stream ? streamed(message) : { status: 200, body: message };
  });

  return {
    url: listener.url,
    requests,
    /** Points `claude` at this server and keeps it from calling anywhere else. */
    env: {
      ANTHROPIC_BASE_URL: listener.url,
      ANTHROPIC_API_KEY: DUMMY_MODEL_KEY,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_AUTOUPDATER: "1",
      DISABLE_TELEMETRY: "1",
    },
    stop: listener.close,
  };
}

export type ModelServer = Awaited<ReturnType<typeof startModelServer>>;

function failure({ status, message = `Scripted ${status}`, headers }: Extract<ModelTurn, { status: number }>): Reply {
  return { status, headers, body: { type: "error", error: { type: ERROR_TYPES[status] ?? "api_error", message } } };
}

function streamed(message: Json): Reply {
  const { content, usage, stop_reason } = message;
  const [block] = content;
  const [empty, delta] =
    block.type === "text"
      ? [{ text: "" }, { type: "text_delta", text: block.text }]
      : [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }];
  const opening = { ...message, content: [], stop_reason: null, usage: { ...usage, output_tokens: 0 } };
  const events = [
    { type: "message_start", message: opening },
    { type: "content_block_start", index: 0, content_block: { ...block, ...empty } },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    {
      type: "message_delta",
      delta: { stop_reason, stop_sequence: null },
      usage: { output_tokens: usage.output_tokens },
    },
    { type: "message_stop" },
  ];
  const stream = events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
  return { status: 200, headers: { "content-type": "text/event-stream" }, body: Buffer.from(stream) };
}

function textOf(content: Json): string {
  return typeof content === "string" ? content : (content ?? []).map((block: Json) => block.text ?? "").join("\n");
}
