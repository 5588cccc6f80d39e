import type { Json } from "../http.ts";
import { eventStream, textOf, type Wire } from "../wire.ts";

const STATUSES: Record<number, string> = {
  400: "INVALID_ARGUMENT",
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  429: "RESOURCE_EXHAUSTED",
};

/** Google's Gemini API. */
export const wire: Wire = {
  path: /^\/v1beta\/models\/[^/]+:streamGenerateContent$/,
  read: ({ contents, tools = [] }) => ({
    prompt: contents.flatMap(({ role, parts }: Json) => (role === "user" ? textOf(parts) : [])).join("\n"),
    toolResults: contents
      .flatMap(({ parts }: Json) => parts)
      .flatMap(({ functionResponse: result }: Json) =>
        result ? (result.response.output ?? JSON.stringify(result.response)) : [],
      ),
    tools: tools.flatMap(({ functionDeclarations = [] }: Json) => functionDeclarations.map(({ name }: Json) => name)),
  }),
  error: (code, message) => ({ error: { code, message, status: STATUSES[code] ?? "INTERNAL" } }),
  reply(speech, { usage: { inputTokens, cachedTokens, outputTokens } }) {
    const said = "bash" in speech ? { tool: "run_shell_command", input: { command: speech.bash } } : speech;
    const part = "text" in said ? { text: said.text } : { functionCall: { name: said.tool, args: said.input } };
    return eventStream([
      {
        candidates: [{ index: 0, content: { role: "model", parts: [part] }, finishReason: "STOP" }],
        usageMetadata: {
          promptTokenCount: inputTokens + cachedTokens,
          cachedContentTokenCount: cachedTokens,
          candidatesTokenCount: outputTokens,
          totalTokenCount: inputTokens + cachedTokens + outputTokens,
        },
      },
    ]);
  },
};
