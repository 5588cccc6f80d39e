import { stateSchema, type TaskState } from "../state/state.ts";
import { STATE_FILE } from "./layout.ts";
import type { LedgerStore } from "./store.ts";

export interface SurveyedTask {
  task: string;
  writtenMs: number;
  /** Null if the stored state is unusable, and has to be folded from the records. */
  state: TaskState | null;
}

/** All of the remote's tasks, in a few transfers however many there are. */
export async function surveyTasks(store: LedgerStore): Promise<SurveyedTask[]> {
  const tips = await store.fetchLedgers(STATE_FILE);
  const files = await store.git.read(tips.map(({ sha }) => `${sha}:${STATE_FILE}`));
  return tips.map((tip, index) => ({ ...tip, state: stateIn(String(files[index])) }));
}

function stateIn(text: string): TaskState | null {
  try {
    return stateSchema.parse(JSON.parse(text));
  } catch {
    return null;
  }
}
