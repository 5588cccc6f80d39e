import { z } from "zod";
import { record } from "./parts.ts";

export const PUBLISHING_RECORDS = [
  record("turn-taken", {}),
  record("turn-ended", { turn: z.int() }),
  /** Null if the comment has been deleted. */
  record("status-posted", { comment: z.number().nullable() }),
  record("notice-posted", { key: z.string() }),
  record("acknowledged", { key: z.string() }),
  record("runner-missed", { key: z.string() }),
] as const;
