// What the stand-ins for Cursor and Flick share: an agent loop on the scripted server's chat wire.
import { spawn, spawnSync } from "node:child_process";
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";

export function quit(message, code = 1) {
  writeSync(2, `Error: ${message}\n`);
  process.exit(code);
}

/** Refuses a command line that is not `words`, known options and one prompt. */
export function commandLine(words, options) {
  const args = process.argv.slice(2);
  if (words.some((word, index) => args[index] !== word)) quit(`expected the command "${words.join(" ")}"`, 2);
  try {
    const { values, positionals } = parseArgs({ args: args.slice(words.length), options, allowPositionals: true });
    if (positionals.length !== 1) throw new Error("expected one prompt");
    return { ...values, prompt: positionals[0] };
  } catch (error) {
    return quit(error.message, 2);
  }
}

/** The tools of an MCP server on standard input and output, by name. */
export async function mcpTools(name, { command, args }) {
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  const replies = createInterface(child.stdout)[Symbol.asyncIterator]();
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  let id = 0;
  const ask = async (method, params) => {
    send({ id: ++id, method, params });
    return JSON.parse((await replies.next()).value).result;
  };
  const clientInfo = { name: "stand-in", version: "1" };
  await ask("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
  send({ method: "notifications/initialized" });
  const { tools } = await ask("tools/list", {});
  const call = (tool) => async (input) => (await ask("tools/call", { name: tool, arguments: input })).content[0].text;
  return Object.fromEntries(tools.map((tool) => [`${name}-${tool.name}`, call(tool.name)]));
}

/** Adds to `messages` until the model stops calling tools, and yields each message that the model or a tool adds. */
export async function* converse({ messages, model, token, cwd, tools: more }) {
  const bash = ({ command }) => {
    const { stdout, stderr } = spawnSync("sh", ["-c", command], { cwd, encoding: "utf8" });
    return stdout + stderr;
  };
  const tools = { bash, ...more };
  for (;;) {
    const response = await fetch(`${process.env.STAND_IN_URL}/v1/chat/completions`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}` },
      body: JSON.stringify({ model, messages, tools: Object.keys(tools).map((name) => ({ function: { name } })) }),
    });
    const body = await response.json();
    if (!response.ok) quit(body.error.message);
    const { message } = body.choices[0];
    messages.push(message);
    yield message;
    if (!message.tool_calls) return;
    for (const { id, function: call } of message.tool_calls) {
      const content = (await tools[call.name]?.(JSON.parse(call.arguments))) ?? `No such tool: ${call.name}`;
      messages.push({ role: "tool", tool_call_id: id, content });
      yield messages.at(-1);
    }
  }
}
