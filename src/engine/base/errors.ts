import { z } from "zod";

/** Input that a person has to correct. The message names the place, the value and the fix. */
export class InputError extends Error {}

/** A fault of a server or of the network that outlasted the quick retries. It needs nobody, so the caller tries again later. */
export class PassingFault extends Error {
  constructor(
    message: string,
    /** What to look at if it lasts. */
    readonly fix?: string,
  ) {
    super(message);
  }
}

export const FAILURE_KINDS = [
  "authentication",
  /** The account has no money left, which no wait mends. */
  "no-credit",
  "usage-limit",
  "outage",
  "timeout",
  "turn-cap",
  "missing-program",
  /** It asked for a person's approval. */
  "permission",
  /** It reached what the budget had left. */
  "budget",
  /** It took too much memory or disk, or started too many processes. */
  "over-cap",
  /** It reached no host, and was refused one. */
  "cut-off",
  /** Its model calls went around the gateway. */
  "unmetered",
  "error",
] as const;
export type FailureKind = (typeof FAILURE_KINDS)[number];

/** Why a task cannot go on until a person acts. */
export const obstacleSchema = z.object({
  reason: z.string(),
  fix: z.string(),
  log: z.string().optional(),
  /** How the agent failed, when it was the agent. */
  failure: z.enum(FAILURE_KINDS).optional(),
  /** Whether guidance is all that it takes to go on. */
  wakes: z.boolean().optional(),
});
export type Obstacle = z.infer<typeof obstacleSchema>;

/** Thrown where trying again cannot help, from however deep the cause was found. */
export class BlockedError extends Error {
  constructor(readonly obstacle: Obstacle) {
    super(`${obstacle.reason} ${obstacle.fix}`);
  }
}

export function messageOf(error: unknown): string {
  return (error instanceof Error ? error.message : String(error)).trim();
}

/** What `work` returns, or the InputError that it throws. */
export function attempt<Result>(work: () => Result): Result | InputError {
  try {
    return work();
  } catch (error) {
    if (error instanceof InputError) return error;
    throw error;
  }
}

/** Names `subject` in an InputError from a parser, which knows only the text. */
export function reading<Result>(subject: string, read: () => Result): Result {
  const result = attempt(read);
  if (result instanceof InputError) throw new InputError(`${subject} cannot be read. ${result.message}`);
  return result;
}
