import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { type Incoming, type Json, listen } from "./http.ts";
import type { Conversation, Speech, Usage, Wire } from "./wire.ts";

export const DUMMY_MODEL_KEY = "dummy-model-key-for-tests";
const DEFAULT_USAGE: Usage = { inputTokens: 100, cachedTokens: 0, outputTokens: 20 };

const folder = fileURLToPath(new URL("wires/", import.meta.url));
const WIRES: Wire[] = await Promise.all(readdirSync(folder).map(async (name) => (await import(folder + name)).wire));

/** One reply of the model. */
export type ModelTurn =
  | (Speech & { usage?: Partial<Usage> })
  | { status: number; message?: string; body?: Json; headers?: Record<string, string> }
  | { hang: true };

export interface ModelRequest extends Conversation {
  path: string;
  headers: Incoming["headers"];
  body: Json;
}

/** A list is played in order, across conversations, and its last turn repeats. A function sees each request. */
export type ModelScript = ModelTurn[] | ((request: ModelRequest) => ModelTurn | Promise<ModelTurn>);

/** Every provider's API in wires/ on one loopback port, with a script in place of the model. */
export async function startModelServer(script: ModelScript) {
  const requests: ModelRequest[] = [];

  const listener = await listen(async ({ method, url: { pathname: path }, headers, body: raw }) => {
    const wire = WIRES.find((candidate) => candidate.path.test(path));
    if (method !== "POST" || !wire) return { status: 404, body: { error: { message: `No route for ${path}` } } };
    const body = JSON.parse(raw.toString());
    const request = { path, headers, body, ...wire.read(body) };
    const number = requests.push(request);
    const turn = Array.isArray(script) ? script[Math.min(number, script.length) - 1] : await script(request);
    if (!turn) throw new Error("The script is empty");
    if ("hang" in turn) return undefined;
    if ("status" in turn) {
      const { status, message = `Scripted ${status}` } = turn;
      return { status, headers: turn.headers, body: turn.body ?? wire.error(status, message) };
    }
    const speech =
      "tool" in turn
        ? {
            tool:
              (!request.tools.includes(turn.tool) && request.tools.find((name) => name.endsWith(turn.tool))) ||
              turn.tool,
            input: turn.input ?? {},
          }
        : turn;
    return wire.reply(speech, { body, number, usage: { ...DEFAULT_USAGE, ...turn.usage } });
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
