import type { Writable } from "node:stream";
import { z } from "zod";
import manifest from "../../../../package.json" with { type: "json" };
import { type DriverJob, eventIn, failureFrom, type Outcome, type Program } from "./driver.ts";

export const CLIENT_INFO = { name: "loopwright", version: manifest.version };
const MAX_RESTARTS = 2;

const messageSchema = z.object({
  id: z.union([z.number(), z.string()]).nullish(),
  method: z.string().optional(),
  params: z.unknown().optional(),
  result: z.unknown().optional(),
  error: z.object({ message: z.string() }).nullish(),
});
type Message = z.infer<typeof messageSchema>;

type Launch = Pick<Program, "argv" | "omit" | "isProgress">;
type Talk = (server: AppServer) => Promise<Outcome>;

/** The server turned a call down, or answered it in a form that we do not know. */
export class Refusal extends Error {}

/** For `catch`, where a refusal only means that the thing asked for is not there. */
export function nullIfRefused(error: unknown): null {
  if (error instanceof Refusal) return null;
  throw error;
}

/** One connection to a host that speaks JSON-RPC, a message a line. */
export class AppServer {
  #calls = 0;
  readonly #waiting = new Map<Message["id"], (reply: Message) => void>();
  readonly #listeners: ((notification: Message) => void)[] = [];

  constructor(
    private readonly input: Writable,
    /** Aborts when the program has ended. Calls that are then open never settle. */
    readonly closed: AbortSignal,
  ) {}

  async call<Schema extends z.ZodType>(method: string, params: object, schema: Schema): Promise<z.infer<Schema>> {
    const id = ++this.#calls;
    const { result, error } = await new Promise<Message>((resolve) => {
      this.#waiting.set(id, resolve);
      this.#send({ id, method, params });
    });
    if (error) throw new Refusal(`it refused ${method}: ${error.message}`);
    const parsed = schema.safeParse(result);
    if (!parsed.success)
      throw new Refusal(`its answer to ${method} is not understood: ${z.prettifyError(parsed.error)}`);
    return parsed.data;
  }

  notify(method: string): void {
    this.#send({ method, params: {} });
  }

  /** Listens for the notifications of one name whose parameters fit `schema`. */
  on<Schema extends z.ZodType>(name: string, schema: Schema, listener: (params: z.infer<Schema>) => void): void {
    this.#listeners.push(({ method, params }) => {
      const parsed = method === name ? schema.safeParse(params) : null;
      if (parsed?.success) listener(parsed.data);
    });
  }

  receive(message: Message): void {
    if (message.method) for (const listener of this.#listeners) listener(message);
    else this.#waiting.get(message.id)?.(message);
  }

  #send(message: object): void {
    this.input.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }
}

/**
 * Runs a host until `talk` has an answer. A host that is killed, say for want of memory, still has its thread on
 * disk, so it is started again and `talk` is called anew.
 */
export async function converse(job: DriverJob, launch: Launch, talk: Talk): Promise<Outcome | null> {
  for (let restarts = 0; ; restarts++) {
    const { answer, ending } = await connect(job, launch, talk);
    const killed = ending.kind === "killed" || (ending.kind === "exited" && ending.code > 128);
    if (answer || !killed || restarts === MAX_RESTARTS) return answer;
    job.notice(`${launch.argv[0]} was killed. Starting it again on the same thread.`);
  }
}

async function connect(job: DriverJob, launch: Launch, talk: Talk) {
  const closing = new AbortController();
  let server: AppServer | undefined;
  let outcome: { answer: Outcome } | { fault: unknown } | undefined;
  const end = (how: NonNullable<typeof outcome>) => {
    if (!closing.signal.aborted) outcome = how;
    closing.abort();
  };
  const fail = (fault: unknown) => end(fault instanceof Refusal ? { answer: failureFrom(fault.message) } : { fault });
  try {
    const { ending } = await job.run({
      ...launch,
      stop: closing.signal,
      stdin(input) {
        server = new AppServer(input, closing.signal);
        talk(server).then((answer) => end({ answer }), fail);
      },
      onLine(line) {
        const message = eventIn(line, messageSchema);
        // Whatever a host asks of its client is meant for a person, and it would wait for the reply forever.
        if (message?.method && message.id != null) {
          end({ answer: { kind: "failed", failure: "permission", detail: `it sent ${message.method}` } });
        } else if (message) server?.receive(message);
      },
    });
    if (outcome && "fault" in outcome) throw outcome.fault;
    return { answer: outcome?.answer ?? null, ending };
  } finally {
    closing.abort();
  }
}

/** The tokens that a goal may use from now on, and what it means when the host says that they are gone. */
export function tokenBudgetOf({ caps, agent }: DriverJob): { tokens: number | null; spent: Outcome } {
  const own = agent["token-budget"];
  if (caps.tokens !== null && (own === undefined || caps.tokens <= own)) {
    const tokens = Math.max(1, Math.floor(caps.tokens));
    return { tokens, spent: { kind: "failed", failure: "budget", detail: "the budget ran out" } };
  }
  return { tokens: own ?? null, spent: { kind: "failed", failure: "turn-cap", detail: "it used its token-budget" } };
}
