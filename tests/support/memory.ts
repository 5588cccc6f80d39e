import { parseConfig } from "../../src/engine/config/file/parse.ts";
import { freezeSettings } from "../../src/engine/config/settings.ts";
import { maintain } from "../../src/engine/memory/pure/dream/maintain.ts";
import { MemoryFiles } from "../../src/engine/memory/pure/pages/files.ts";
import { foldAll } from "../../src/engine/state/fold.ts";

export const dayAt = (days: number) => new Date(Date.parse("2026-01-01T04:00:00Z") + days * 86_400_000).toISOString();

/** The memory's files without git. Every use reads and writes them, as the branch does. */
export class Pages {
  constructor(public files: Record<string, string> = {}) {}

  read(day = 0) {
    return new MemoryFiles(this.files, dayAt(day)).draft;
  }

  update<Result>(day: number, edit: (draft: MemoryFiles["draft"]) => Result): Result {
    const memory = new MemoryFiles(this.files, dayAt(day));
    const result = edit(memory.draft);
    this.files = { ...this.files, ...memory.changed() };
    return result;
  }

  /** Returns the night's changes. */
  dream(day: number, ...ledgers: Parameters<typeof maintain>[1]) {
    return this.update(day, (draft) => {
      maintain(draft, ledgers);
      return draft.changes;
    });
  }
}

const SHA = "a".repeat(40);
const CONFIG = parseConfig("evaluations: { default: { edit: [a], run: sh a, metric: loss, direction: minimize } }");
const STARTED = foldAll(null, [
  {
    type: "started",
    at: dayAt(0),
    task: "1",
    title: "",
    by: "writer",
    issue: 1,
    bot: null,
    base: { branch: "main", sha: SHA },
    head: SHA,
    settings: freezeSettings(CONFIG, undefined),
    budget: CONFIG.budget,
  },
]);

interface Played {
  idea?: string;
  metric: number | null;
  verdict?: string;
  parameters?: object;
  given?: string[];
  used?: string[];
  lessons?: string[];
  level?: number | null;
}

/** What the dream reads of a finished task. By default a round is kept if it is the best so far. */
export function taskFacts(id: number | string, rounds: Played[], options = {}) {
  const {
    title = "Lower the loss",
    metric = "loss",
    direction = "minimize",
    baseline = 10,
    noise = 0,
    confirmed = true,
    claim,
    ...state
  } = options;
  const sign = direction === "minimize" ? -1 : 1;
  let best = baseline;
  const estimates = [];
  const history = rounds.map(({ used = [], given = used, lessons = [], level = null, ...round }, at) => {
    const better = round.metric !== null && sign * round.metric > sign * best;
    const verdict = round.verdict ?? (round.metric === null ? "crashed" : better ? "kept" : "discarded");
    const gain = sign * (round.metric - (level ?? best));
    if (verdict === "kept") estimates.push({ round: at + 1, gain, noise, deviations: null });
    if (verdict === "kept") best = round.metric;
    const memory = { given, used, lessons, level };
    return {
      number: at + 1,
      commit: SHA,
      briefBytes: 1,
      idea: "",
      valid: round.metric !== null,
      ...round,
      verdict,
      memory,
    };
  });
  const { settings, search } = STARTED;
  const task = {
    ...STARTED,
    id: String(id),
    title,
    status: "done",
    progress: { ...STARTED.progress, rounds: history.length },
    branch: { ...STARTED.branch, baseline: { metric: baseline } },
    settings: { ...settings, evaluation: { ...settings.evaluation, metric, direction } },
    credit: { ...STARTED.credit, estimates },
    search: {
      ...search,
      belief: { ...search.belief, declaredNoise: noise },
      origin: { commit: SHA, runs: 1, mean: baseline, seedReaders: [] },
      claim: {
        commit: SHA,
        gain: sign * (best - baseline),
        low: null,
        confirmed: confirmed && best !== baseline,
        ...claim,
      },
    },
    ...state,
  };
  return { sha: `${id}-${history.length}`, task, history, webUrl: "https://git.example.invalid/lab/net" };
}
