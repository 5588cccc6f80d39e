import { addAbortSignal, type Readable, type Writable } from "node:stream";
import { z } from "zod";
import { BlockedError, messageOf, obstacleSchema } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import type { Observer } from "../../base/system/host.ts";
import { jsonIn } from "../../base/text/formats.ts";
import { formatBytes } from "../../base/text/text.ts";
import type { Desk } from "./desk.ts";

// Calls to a desk are lines of JSON over its standard streams. Both ends are the same bundle.

/** Begins each of our lines, since a person's profile may print anything. */
export const MARK = "@loopwright ";

const askingSchema = z.object({
  id: z.int(),
  /** Null calls the earlier message with this id off. */
  method: z.custom<keyof Desk>((name) => typeof name === "string").nullable(),
  argument: z.unknown().optional(),
});
export type Asking = z.infer<typeof askingSchema>;

const sayingSchema = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("refusal"),
    why: z.enum(["lacks", "old-node", "prelude"]),
    programs: z.string().optional(),
  }),
  z.object({ kind: z.enum(["send-bundle", "ready"]) }),
  z.object({
    kind: z.literal("told"),
    id: z.int(),
    what: z.enum(["phase", "notice", "output"]),
    texts: z.tuple([z.string(), z.string()]),
  }),
  z.object({ kind: z.literal("answer"), id: z.int(), value: z.unknown().optional() }),
  z.object({ kind: z.literal("error"), id: z.int(), message: z.string(), obstacle: obstacleSchema.nullable() }),
]);
export type Saying = z.infer<typeof sayingSchema>;

/** Throws for a line past the limit. Node 24's readline would also end a line at U+2028, which JSON does not escape. */
async function* linesOf(input: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let pieces: Buffer[] = [];
  let bytes = 0;
  const add = (piece: Buffer): void => {
    pieces.push(piece);
    bytes += piece.length;
    if (bytes > LIMITS.farMessageBytes) throw new Error(`A message is over ${formatBytes(LIMITS.farMessageBytes)}.`);
  };
  for await (let chunk of input) {
    for (let end = chunk.indexOf("\n"); end >= 0; end = chunk.indexOf("\n")) {
      add(chunk.subarray(0, end));
      yield Buffer.concat(pieces).toString();
      [pieces, bytes, chunk] = [[], 0, chunk.subarray(end + 1)];
    }
    add(chunk);
  }
}

/** The messages in a desk's output, without what a profile has printed or a lost connection has cut short. */
export async function* sayingsOf(output: AsyncIterable<Buffer>): AsyncGenerator<Saying> {
  for await (const line of linesOf(output)) {
    const saying = line.startsWith(MARK) && sayingSchema.safeParse(jsonIn(line.slice(MARK.length))).data;
    if (saying) yield saying;
  }
}

/** Answers calls until the input ends. */
export async function serve(desk: Desk, input: Readable, output: Writable, signal: AbortSignal): Promise<void> {
  const say = (saying: Saying) => output.write(`\n${MARK}${JSON.stringify(saying)}\n`);
  const calls = new Map<number, { stop: AbortController; done: Promise<unknown> }>();

  async function answer(id: number, method: keyof Desk, argument: unknown, signal: AbortSignal): Promise<void> {
    const tell =
      (what: Extract<Saying, { kind: "told" }>["what"]) =>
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

  say({ kind: "ready" });
  try {
    for await (const line of linesOf(addAbortSignal(signal, input))) {
      const asking = askingSchema.safeParse(jsonIn(line)).data;
      if (!asking) continue;
      const { id, method, argument } = asking;
      if (method === null) calls.get(id)?.stop.abort();
      else {
        const stop = new AbortController();
        calls.set(id, { stop, done: answer(id, method, argument, stop.signal).finally(() => calls.delete(id)) });
      }
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    for (const { stop } of calls.values()) stop.abort();
    await Promise.all([...calls.values()].map(({ done }) => done));
  }
}
