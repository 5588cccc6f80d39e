import { z } from "zod";

/** Where a round's wall time went, in seconds. `waiting` is for a device, and `harness` is all that is left. */
export const phasesSchema = z.partialRecord(
  z.enum(["agent", "waiting", "setup", "evaluation", "review", "harness"]),
  z.number(),
);
export type Phases = z.infer<typeof phasesSchema>;

/** What an evaluation ran on. A reading is null where the machine gives none. */
export const resourcesSchema = z.object({
  /** Such as "GPU 0" or "CPU slot 1". */
  devices: z.array(z.string()),
  peakGpuMib: z.number().nullable(),
  meanGpuPercent: z.number().nullable(),
});
export type Resources = z.infer<typeof resourcesSchema>;
