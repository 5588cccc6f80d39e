import { LEDGER_PREFIX } from "../core/refs.ts";
import { stateSchema, type TaskState } from "../core/state.ts";
import { STATE_FILE } from "./layout.ts";
import { listRefs, transfer } from "./remote.ts";
import type { Store } from "./store.ts";

/** As many ids as are sure to fit on a command line. */
const IDS_A_FETCH = 2000;

export interface SurveyedTask {
  task: string;
  writtenMs: number;
  /** Null if the stored state is unusable, and has to be folded from the records. */
  state: TaskState | null;
}

/** All of the remote's tasks, in a few transfers however many there are. */
export async function surveyTasks(store: Store): Promise<SurveyedTask[]> {
  const { git } = store;
  if ((await store.locked(() => listRefs(git, "origin", `${LEDGER_PREFIX}*`))).size === 0) return [];
  const tips = await store.fetchLedgers();
  // Left to itself, git would fetch each missing file in a transfer of its own.
  const objects = await git.text(["rev-list", "--objects", "--missing=print", "--glob=refs/ledgers", "--", STATE_FILE]);
  const missing = objects.match(/(?<=^\?)\w+/gm) ?? [];
  // If we named the commits that we have, the server would take us to have their files too.
  const count = Number(git.env.GIT_CONFIG_COUNT ?? 0);
  const noHaves = {
    GIT_CONFIG_COUNT: String(count + 1),
    [`GIT_CONFIG_KEY_${count}`]: "fetch.negotiationAlgorithm",
    [`GIT_CONFIG_VALUE_${count}`]: "noop",
  };
  while (missing.length > 0) {
    const fetch = [
      "fetch",
      "--filter=blob:none",
      "--no-tags",
      "--no-write-fetch-head",
      "origin",
      ...missing.splice(0, IDS_A_FETCH),
    ];
    await store.locked(() => transfer(git, fetch, noHaves));
  }
  const files = await git.read(tips.map(({ sha }) => `${sha}:${STATE_FILE}`));
  return tips.map((tip, index) => ({ ...tip, state: stateIn(String(files[index])) }));
}

function stateIn(text: string): TaskState | null {
  try {
    return stateSchema.parse(JSON.parse(text));
  } catch {
    return null;
  }
}
