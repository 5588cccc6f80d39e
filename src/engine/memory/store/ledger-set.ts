import { isLiveCheck } from "../../config/live-check.ts";
import { LedgerCommit, STATE_FILE } from "../../ledger/layout.ts";
import type { LedgerStore, LedgerTip } from "../../ledger/store.ts";
import type { TaskFacts } from "../pure/dream/harvest.ts";

/** All of a repository's ledgers as they were at one moment. Each is read when it is first asked for. */
export class LedgerSet {
  readonly loaded = new Map<string, TaskFacts>();

  private constructor(
    private readonly store: LedgerStore,
    private readonly webUrl: string | null,
    /** The most recently written first. */
    readonly tips: LedgerTip[],
  ) {}

  static async open(store: LedgerStore, webUrl: string | null): Promise<LedgerSet> {
    return new LedgerSet(
      store,
      webUrl,
      (await store.fetchLedgers(STATE_FILE)).sort((a, b) => b.writtenMs - a.writtenMs),
    );
  }

  /** Undefined if there is no such task, or it is a live check, from which nothing is to be learnt. */
  async facts(id: string): Promise<TaskFacts | undefined> {
    const sha = this.tips.find(({ task }) => task === id)?.sha;
    if (sha && !this.loaded.has(id)) {
      const commit = new LedgerCommit(this.store.git, sha);
      const task = await commit.state();
      if (isLiveCheck(task)) return undefined;
      this.loaded.set(id, { sha, task, history: await commit.history(task.progress.rounds), webUrl: this.webUrl });
    }
    return this.loaded.get(id);
  }

  intent(sha: string): Promise<string> {
    return new LedgerCommit(this.store.git, sha).intent();
  }
}
