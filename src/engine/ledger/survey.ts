import { z } from "zod";
import { publishingSchema } from "../state/parts/publishing.ts";
import { stateSchema } from "../state/state.ts";
import { fieldsIn, STATE_FILE } from "./layout.ts";
import { migrateOutline } from "./migrate.ts";
import type { LedgerStore } from "./store.ts";

/**
 * Enough to tell whether a task needs a look. It is taken from any version's cache, since a finished task's cache is
 * never written again, and would otherwise cost a look in every poll after an update.
 */
const outlineSchema = stateSchema.pick({ id: true, status: true }).extend({
  settings: z.object({ label: z.string() }),
  lanes: z.object({ leases: z.array(z.unknown()) }),
  publishing: publishingSchema.pick({ unposted: true, pull: true }),
});
export type TaskOutline = z.infer<typeof outlineSchema>;

export interface SurveyedTask {
  task: string;
  writtenMs: number;
  /** Null if the stored state is unusable, and has to be folded from the records. */
  state: TaskOutline | null;
}

/** All of the remote's tasks, in a few transfers however many there are. */
export async function surveyTasks(store: LedgerStore): Promise<SurveyedTask[]> {
  const tips = await store.fetchLedgers(STATE_FILE);
  const files = await store.git.read(tips.map(({ sha }) => `${sha}:${STATE_FILE}`));
  return tips.map((tip, index) => ({
    ...tip,
    state: outlineSchema.safeParse(migrateOutline(fieldsIn(files[index]))).data ?? null,
  }));
}
