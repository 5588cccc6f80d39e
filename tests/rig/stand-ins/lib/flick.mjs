import { randomUUID } from "node:crypto";
import { commandLine, converse, quit } from "./agent.mjs";

const text = { type: "string" };
const options = commandLine(["link", "prompt"], {
  "duet-workspace": text,
  "duet-model": text,
  "duet-mode": text,
  "duet-json": { type: "boolean" },
});
if (!options["duet-workspace"] || !options["duet-json"]) quit("expected --duet-workspace and --duet-json", 2);
if (options["duet-mode"] !== "agent") quit("only the mode agent edits files", 2);

const print = (...events) => console.log(events.map((event) => JSON.stringify(event)).join(""));
const chunk = (text) => ({ type: "update", updateType: "agent_message_chunk", content: { type: "text", text } });
print({ type: "session_created", sessionId: randomUUID() });
const messages = [{ role: "user", content: options.prompt }];
for await (const message of converse({ messages, model: options["duet-model"], token: "none" })) {
  if (message.tool_calls) print(chunk("I will use a tool."), { type: "update", updateType: "tool_call" });
  else if (message.role === "assistant") print(chunk(message.content.slice(0, 5)), chunk(message.content.slice(5)));
}
print({ type: "end" });
