import { z } from "zod";
import { list, text } from "./fields.ts";

const REPOSITORY = /^\w[\w-]*\/(?!\.\.?$)[\w.-]+$/;
const REPOSITORY_FIX = "Write a repository as owner/name.";
const PLACE_FIX = 'Write a repository as owner/name, or a folder that starts with "/", "~/" or "./".';

export const isFolder = (place: string): boolean => /^(\/|~\/|\.\.?\/)/.test(place);

const repositories = list(text(REPOSITORY_FIX).regex(REPOSITORY, REPOSITORY_FIX)).default([]);

export const memorySchema = z.strictObject({
  enabled: z.boolean("Write true or false.").default(true),
  /** Other memories to recall from. They are never written. */
  also: list(text(PLACE_FIX).refine((place) => isFolder(place) || REPOSITORY.test(place), PLACE_FIX)).default([]),
  "dream-agent": z.boolean("Write true or false.").default(true),
  /** Where the dream's agent runs, if not where rounds do. */
  "dream-runs-on": list(text("Write a runner's label.")).default([]),
  /** The allow-lists of the capability search. With both empty, it makes no outside request. */
  marketplaces: repositories,
  projects: repositories,
});

export type MemorySettings = z.infer<typeof memorySchema>;
