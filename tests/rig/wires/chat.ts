import type { Json } from "../http.ts";
import { eventStream, textOf, type Wire } from "../wire.ts";

const textsOf = (messages: Json[], wanted: string): string[] =>
  messages.flatMap(({ role, content }) => (role === wanted ? textOf(content) : []));

/** OpenAI's Chat Completions, as OpenCode and the stand-ins speak it. */
export const wire: Wire = {
  path: /^\/v1\/chat\/completions$/,
  read: ({ messages, tools = [] }) => ({
    prompt: textsOf(messages, "user").join("\n"),
    toolResults: textsOf(messages, "tool"),
    tools: tools.map((tool: Json) => tool.function.name),
  }),
  error: (status, message) => ({ error: { message, type: status < 500 ? "invalid_request_error" : "server_error" } }),
  reply(speech, { body, usage: { inputTokens, cachedTokens, outputTokens }, number }) {
    const said = "bash" in speech ? { tool: "bash", input: { command: speech.bash, description: "Run it" } } : speech;
    const call = "tool" in said && { name: said.tool, arguments: JSON.stringify(said.input) };
    const message = {
      role: "assistant",
      content: "text" in said ? said.text : null,
      ...(call && { tool_calls: [{ index: 0, id: `call_${number}`, type: "function", function: call }] }),
    };
    const head = { id: `chatcmpl-${number}`, created: 1, model: body.model };
    const finish_reason = call ? "tool_calls" : "stop";
    const usage = {
      prompt_tokens: inputTokens + cachedTokens,
      prompt_tokens_details: { cached_tokens: cachedTokens },
      completion_tokens: outputTokens,
      total_tokens: inputTokens + cachedTokens + outputTokens,
    };
    if (!body.stream) return { status: 200, body: { ...head, choices: [{ index: 0, message, finish_reason }], usage } };
    return eventStream([
      { ...head, choices: [{ index: 0, delta: message, finish_reason: null }] },
      { ...head, choices: [{ index: 0, delta: {}, finish_reason }], usage },
      "[DONE]",
    ]);
  },
};
