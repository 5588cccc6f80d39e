import type { z } from "zod";
import { branchSchema } from "./parts/branch.ts";
import { buildSchema } from "./parts/build.ts";
import { costSchema } from "./parts/cost.ts";
import { draftSchema } from "./parts/draft.ts";
import { headerSchema } from "./parts/header.ts";
import { ladderSchema } from "./parts/ladder.ts";
import { lanesSchema } from "./parts/lanes.ts";
import { progressSchema } from "./parts/progress.ts";
import { publishingSchema } from "./parts/publishing.ts";
import { queueSchema } from "./parts/queue.ts";
import { searchSchema } from "./parts/search.ts";
import { steeringSchema } from "./parts/steering.ts";

/** The fold of a task's records: its header, and one part for each concern. */
export const stateSchema = headerSchema.extend({
  lanes: lanesSchema,
  cost: costSchema,
  branch: branchSchema,
  progress: progressSchema,
  search: searchSchema,
  draft: draftSchema.nullable(),
  build: buildSchema.nullable(),
  ladder: ladderSchema,
  steering: steeringSchema,
  queue: queueSchema,
  publishing: publishingSchema,
});

export type TaskState = z.infer<typeof stateSchema>;
