import { z } from "zod";
import { flag, list, text } from "./fields.ts";

const REPOSITORY = /^\w[\w-]*\/(?!\.\.?$)[\w.-]+$/;
const REPOSITORY_FIX = "Write a repository as owner/name.";
const PLACE_FIX = 'Write a repository as owner/name, or a folder that starts with "/", "~/" or "./".';

export const isFolder = (place: string): boolean => /^(\/|~\/|\.\.?\/)/.test(place);

const repositories = list(text(REPOSITORY_FIX).regex(REPOSITORY, REPOSITORY_FIX)).default([]);

export const memorySchema = z.strictObject({
  enabled: flag.default(true).describe("`false` turns off recall, capture, the capability search and the dream"),
  also: list(text(PLACE_FIX).refine((place) => isFolder(place) || REPOSITORY.test(place), PLACE_FIX))
    .default([])
    .describe(
      "More memories to recall from, which are never written: `owner/name`, or a folder that holds the pages or is a repository",
    ),
  "dream-agent": flag.default(true).describe("`false` leaves the dream to its fixed rules"),
  "dream-runs-on": list(text("Write a runner's label."))
    .default([])
    .describe("The labels of the runner for the dream's agent. Unset, those of `runs-on`"),
  marketplaces: repositories.describe("Plugin marketplaces that the capability search may read, as `owner/name`"),
  projects: repositories.describe("Projects that the capability search may read, as `owner/name`"),
});

export type MemorySettings = z.infer<typeof memorySchema>;
