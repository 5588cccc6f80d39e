import type { z } from "zod";
import type { obstacleSchema } from "./records.ts";

/** Input that a person has to correct. The message names the place, the value and the fix. */
export class InputError extends Error {}

/** Why a task cannot go on until a person acts. */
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
