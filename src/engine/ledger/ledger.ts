import type { Git, Remote } from "../base/git/git.ts";
import { PushRefused } from "../base/git/refusal.ts";
import { withRoom } from "../base/system/room.ts";
import type { LedgerRecord } from "../records/records.ts";
import { branchRef, experimentBranch, ledgerBranch } from "../records/refs.ts";
import type { TaskState } from "../state/state.ts";
import { type Others, sharesLimits } from "../task/sharing.ts";
import { filesFor, LedgerCommit } from "./layout.ts";
import { isOvertaken, readOthers } from "./others.ts";
import { backOff, type LedgerStore, openStore } from "./store.ts";

export type Contents = Record<string, string | Buffer>;

/** What one atomic push adds. */
export interface Entry {
  records: LedgerRecord[];
  files?: Contents;
  /** Where the experiment branch moves to. It only ever moves forward. */
  head?: string | undefined;
  /** Refs to candidates, and their commits. */
  refs?: Record<string, string>;
  /** The repository that holds `head` and `refs`, when the ledger's own store does not. */
  objectsFrom?: string;
  /** For leases that rest on what `others` gave: its `lastLease`. */
  lastLease?: string | undefined;
}

/** Somebody pushed to the experiment branch, so it cannot move forward to our commit. */
export class BranchMoved extends Error {}

interface Known {
  commit: LedgerCommit;
  state: TaskState;
}

/** A task's ledger on a remote, through this machine's store of it. */
export class Ledger {
  readonly git: Git;
  readonly #store: LedgerStore;
  readonly #ref: string;
  #known: Known | null = null;

  constructor(
    readonly remote: Remote,
    readonly task: string,
  ) {
    this.#store = openStore(remote, `ledgers/${task}`);
    this.#ref = branchRef(ledgerBranch(task));
    this.git = this.#store.git;
  }

  /** The state as last fetched or pushed. */
  get state(): TaskState {
    return this.#require().state;
  }

  /** The same, or null if no ledger has been seen. */
  get lastSeen(): TaskState | null {
    return this.#known?.state ?? null;
  }

  get commit(): LedgerCommit {
    return this.#require().commit;
  }

  /** Reads the newest state, or null if the task has no ledger. */
  async refresh(): Promise<TaskState | null> {
    for (;;) {
      const before = this.#known;
      const sha = await this.fetch(this.#ref);
      const found = sha === null ? null : await this.#at(sha);
      // An append of ours may have overtaken the reading.
      if (this.#known !== before) continue;
      this.#known = found;
      return found?.state ?? null;
    }
  }

  /** Fetches one commit, without history. Its files follow when they are read. Null if the remote has no such ref. */
  fetch(refOrSha: string): Promise<string | null> {
    return withRoom(this.remote, () => this.#store.fetch(refOrSha));
  }

  /** What the daily budget and the cap on lanes need to know of the repository's other tasks. */
  async others(now: string): Promise<Others | null> {
    const { id, issue, budget } = this.state;
    if (!sharesLimits(this.state)) return null;
    return readOthers(this.#store, { task: id, isLocal: issue === null, hasDaily: budget.daily !== undefined }, now);
  }

  /** Where the remote's experiment branch is now. */
  branchTip(): Promise<string | null> {
    return this.#store.tipOf(branchRef(experimentBranch(this.task)));
  }

  /**
   * Appends `entry` to the state last seen. Git's fast-forward check is the only lock: if somebody else appended
   * first, nothing is written and the result is false.
   */
  append(entry: Entry): Promise<boolean> {
    const known = this.#known;
    return this.#inTurn(async (tip) => (known && tip && tip !== known.commit.sha ? false : this.#push(known, entry)));
  }

  /**
   * Appends what `build` makes of the newest state, as often as it takes. False if `build` declines. Only another
   * machine can make it try again, and each time that one has succeeded, so there is no reason to give up.
   */
  async update(
    build: (state: TaskState, commit: LedgerCommit) => Entry | null | Promise<Entry | null>,
  ): Promise<boolean> {
    for (let attempt = 0; ; attempt++) {
      const outcome = await this.#inTurn(async (tip) => {
        if (tip) this.#known = await this.#at(tip);
        const known = this.#require();
        const entry = await build(known.state, known.commit);
        return entry === null ? "declined" : this.#push(known, entry);
      });
      if (outcome !== false) return outcome === true;
      await backOff(attempt);
      await this.refresh();
    }
  }

  /** `work` is given the newest commit that this machine knows of. */
  #inTurn<Result>(work: (tip: string | null) => Promise<Result>): Promise<Result> {
    const store = this.#store;
    return withRoom(this.remote, () => store.locked(async () => work((await store.knownTip?.(this.#ref)) ?? null)));
  }

  async #at(sha: string): Promise<Known> {
    if (this.#known?.commit.sha === sha) return this.#known;
    const commit = new LedgerCommit(this.git, sha);
    return { commit, state: await commit.state() };
  }

  async #push(known: Known | null, entry: Entry): Promise<boolean> {
    const { files, state } = await filesFor(known, entry.records, entry.files);
    const parent = known?.commit.sha ?? null;
    const sha = await this.#store.commit(parent, { ...entry.files, ...files }, subjectOf(entry.records));
    const refspecs = [`${sha}:${this.#ref}`];
    if (entry.head) refspecs.push(`${entry.head}:${branchRef(experimentBranch(this.task))}`);
    for (const [ref, commit] of Object.entries(entry.refs ?? {})) refspecs.push(`+${commit}:${ref}`);

    const { objectsFrom, lastLease } = entry;
    const refusal = await this.#store.push(refspecs, { objectsFrom, lastLease });
    // Servers word a lost race in many ways, so look at what happened instead. A push that got no reply is sent
    // again, and is then refused if another task has been given a lease meanwhile.
    const tip = refusal === null ? sha : await this.#store.tipOf(this.#ref);
    if (refusal === null || tip === sha) {
      this.#known = { commit: new LedgerCommit(this.git, sha), state };
      return true;
    }
    if (tip !== parent || (await isOvertaken(this.#store, lastLease))) return false;
    if (/^!\t.*\[rejected\] \((fetch first|non-fast-forward)\)/m.test(refusal))
      throw new BranchMoved("The experiment branch has moved.");
    throw new PushRefused(refusal);
  }

  #require(): Known {
    if (!this.#known)
      throw new Error(`Task ${this.task} has no ledger. Was the branch ${ledgerBranch(this.task)} deleted?`);
    return this.#known;
  }
}

function subjectOf(records: LedgerRecord[]): string {
  const names = records.map((record) =>
    record.type === "round" ? `round ${record.number} ${record.verdict}` : record.type,
  );
  return `Record ${[...new Set(names)].join(", ")}`;
}
