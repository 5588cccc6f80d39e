import { z } from "zod";

export const LAYERS = ["enabled plugins", "official plugins", "local skills", "trusted projects"] as const;
export type Layer = (typeof LAYERS)[number];

/** What the harness did when it looked for a capability. No agent has a say in it. */
const capabilitySearchSchema = z.object({
  trigger: z.enum(["no route fits", "stuck"]),
  layers: z.array(
    z.object({ layer: z.enum(LAYERS), status: z.enum(["searched", "skipped", "blocked"]), why: z.string() }),
  ),
  chosen: z.object({ name: z.string(), layer: z.enum(LAYERS), from: z.string() }).nullable(),
  rejected: z.array(z.object({ name: z.string(), layer: z.enum(LAYERS), why: z.string() })),
  /** Whether another repository answered. */
  reachedOutside: z.boolean(),
});
export type CapabilitySearch = z.infer<typeof capabilitySearchSchema>;

/** What a round's record says of memory. A round writes nothing else, and the dream reads it from there. */
export const memoryUseSchema = z.object({
  given: z.array(z.string()),
  used: z.array(z.string()),
  /** What the agent inferred, for the inbox. */
  lessons: z.array(z.string()),
  /** The incumbent's estimated score when the round began. */
  level: z.number().nullable(),
  /** Set for a kept round, so that the dream needs only the history. */
  hypothesis: z.string().optional(),
  /** The idea repeats a line of a log, so it never becomes an entry. */
  echoesLog: z.boolean().optional(),
  search: capabilitySearchSchema.optional(),
});
export type MemoryUse = z.infer<typeof memoryUseSchema>;
