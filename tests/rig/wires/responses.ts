import type { Json } from "../http.ts";
import { eventStream, textOf, type Wire } from "../wire.ts";

const namesOf = (tools: Json[] = []): string[] =>
  tools.flatMap(({ name, type, tools: inner }) =>
    inner ? namesOf(inner).map((own) => `${name}.${own}`) : (name ?? type),
  );

/** OpenAI's Responses API. A tool in a namespace is named `namespace.tool` here. */
export const wire: Wire = {
  path: /^\/v1\/responses$/,
  read: ({ input, tools }) => ({
    prompt: input.flatMap(({ role, content }: Json) => (role === "user" ? textOf(content) : [])).join("\n"),
    toolResults: input.flatMap(({ type, output }: Json) => (type === "function_call_output" ? textOf(output) : [])),
    tools: [...namesOf(tools), ...input.flatMap((item: Json) => namesOf(item.tools))],
  }),
  error: (status, message) => ({
    error: { message, type: status === 401 ? "invalid_request_error" : status === 429 ? "requests" : "server_error" },
  }),
  reply(speech, { usage, number }) {
    const said = "bash" in speech ? { tool: "exec_command", input: { cmd: speech.bash } } : speech;
    const [name, namespace] = "tool" in said ? said.tool.split(".").reverse() : [];
    const item =
      "text" in said
        ? {
            type: "message",
            id: `msg_${number}`,
            role: "assistant",
            content: [{ type: "output_text", text: said.text }],
          }
        : { type: "function_call", call_id: `call_${number}`, name, namespace, arguments: JSON.stringify(said.input) };
    const input = usage.inputTokens + usage.cachedTokens;
    const tokens = {
      input_tokens: input,
      input_tokens_details: { cached_tokens: usage.cachedTokens },
      output_tokens: usage.outputTokens,
      total_tokens: input + usage.outputTokens,
    };
    const id = `resp_${number}`;
    return eventStream([
      { type: "response.created", response: { id } },
      { type: "response.output_item.done", item },
      { type: "response.completed", response: { id, usage: tokens } },
    ]);
  },
};
