import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { BlockedError, messageOf, type Obstacle } from "../../base/errors.ts";
import type { Observer } from "../../base/system/host.ts";
import type { Desk } from "./desk.ts";

// Calls to a desk are lines of JSON over its standard streams. Both ends are the same bundle.

/** Begins each of our lines, since a person's profile may print anything. */
export const MARK = "@loopwright ";

export type Asking = { id: number; method: keyof Desk; argument: unknown } | { id: number; method: null };

export type Saying =
  | { kind: "refusal"; why: "lacks" | "old-node" | "prelude"; programs?: string }
  | { kind: "send-bundle" | "ready" }
  | { kind: "told"; id: number; what: keyof Observer; texts: [string, string] }
  | { kind: "answer"; id: number; value: unknown }
  | { kind: "error"; id: number; message: string; obstacle: Obstacle | null };

/** Null for a line that a lost connection has cut short. */
export function parsed<Message extends Asking | Saying>(line: string): Message | null {
  try {
    return JSON.parse(line);
  } catch {
    return null;
  }
}

/** Answers calls until the input ends. A message with no method calls one off. */
export async function serve(desk: Desk, input: Readable, output: Writable, signal: AbortSignal): Promise<void> {
  const say = (saying: Saying) => output.write(`\n${MARK}${JSON.stringify(saying)}\n`);
  const calls = new Map<number, { stop: AbortController; done: Promise<unknown> }>();

  async function answer(id: number, method: keyof Desk, argument: unknown, signal: AbortSignal): Promise<void> {
    const tell =
      (what: keyof Observer) =>
      (first: string, second = "") =>
        void say({ kind: "told", id, what, texts: [first, second] });
    const observer: Observer = { phase: tell("phase"), notice: tell("notice"), output: tell("output") };
    try {
      const value: unknown = await Reflect.apply(desk[method], desk, [argument, { observer, signal }]);
      say({ kind: "answer", id, value });
    } catch (error) {
      const obstacle = error instanceof BlockedError ? error.obstacle : null;
      say({ kind: "error", id, message: messageOf(error), obstacle });
    }
  }

  const lines = createInterface({ input, signal });
  say({ kind: "ready" });
  for await (const line of lines) {
    const asking = parsed<Asking>(line);
    if (!asking) continue;
    const { id } = asking;
    if (asking.method === null) calls.get(id)?.stop.abort();
    else {
      const stop = new AbortController();
      const done = answer(id, asking.method, asking.argument, stop.signal).finally(() => calls.delete(id));
      calls.set(id, { stop, done });
    }
  }
  for (const { stop } of calls.values()) stop.abort();
  await Promise.all([...calls.values()].map(({ done }) => done));
}
