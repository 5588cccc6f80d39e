import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { DayUse } from "../core/budget.ts";
import { messageOf } from "../core/errors.ts";
import type { LedgerRecord } from "../core/records.ts";
import { branchRef, experimentBranch, isTaskId, LEDGER_PREFIX, ledgerBranch } from "../core/refs.ts";
import type { TaskState } from "../core/state.ts";
import { AUTHOR, Git, prepareStore } from "./git.ts";
import { type Files, filesFor, LedgerCommit } from "./layout.ts";
import { withLock } from "./lock.ts";
import { listRefs, PushRefused, pushAtomically, type Remote, transfer } from "./remote.ts";

const MAX_ATTEMPTS = 30;

/** What one atomic push adds. */
export interface Entry {
  records: LedgerRecord[];
  files?: Files;
  /** Where the experiment branch moves to. It only ever moves forward. */
  head?: string | undefined;
  candidate?: { ref: string; commit: string } | undefined;
  /** The repository that holds `head` and `candidate`, when the ledger's own store does not. */
  objectsFrom?: string;
}

/** Somebody pushed to the experiment branch, so it cannot move forward to our commit. */
export class BranchMoved extends Error {}

/** A task's ledger on a remote, through a small local store that holds only the newest commit. */
export class Ledger {
  readonly git: Git;
  readonly #dir: string;
  readonly #ref: string;
  #known: { commit: LedgerCommit; state: TaskState } | null = null;

  constructor(
    readonly remote: Remote,
    readonly task: string,
  ) {
    this.#dir = join(remote.cacheDir, "ledgers", `${task}.git`);
    this.#ref = branchRef(ledgerBranch(task));
    this.git = new Git(this.#dir, remote.env);
  }

  /** The state as last fetched or pushed. */
  get state(): TaskState {
    return this.#require().state;
  }

  get commit(): LedgerCommit {
    return this.#require().commit;
  }

  /** Reads the newest state, or null if the task has no ledger. */
  async refresh(): Promise<TaskState | null> {
    const sha = await this.fetch(this.#ref);
    if (sha === null) this.#known = null;
    else if (sha !== this.#known?.commit.sha) {
      const commit = new LedgerCommit(this.git, sha);
      this.#known = { commit, state: await commit.state() };
    }
    return this.#known?.state ?? null;
  }

  /** Fetches one commit, without history. Its files follow when they are read. Null if the remote has no such ref. */
  fetch(refOrSha: string): Promise<string | null> {
    return this.#locked(async () => {
      try {
        const options = ["--verbose", "--depth=1", "--filter=blob:none", "--no-tags", "--no-prune"];
        await transfer(this.git, ["fetch", ...options, "origin", `+${refOrSha}:refs/fetched`]);
      } catch (error) {
        if (/couldn't find remote ref/.test(messageOf(error))) return null;
        throw error;
      }
      return this.git.text(["rev-parse", "refs/fetched"]);
    });
  }

  /** What the repository's other tasks used on their latest day, for those that have worked since `day` began. */
  async otherTasks(day: string): Promise<DayUse[]> {
    if (!this.state.budget.daily) return [];
    const listing = await this.#locked(async () => {
      const options = ["--verbose", "--depth=1", "--filter=blob:none", "--no-tags", "--prune"];
      await transfer(this.git, ["fetch", ...options, "origin", `+${LEDGER_PREFIX}*:refs/ledgers/*`]);
      return this.git.text([
        "for-each-ref",
        "--format=%(objectname) %(committerdate:unix) %(refname:lstrip=2)",
        "refs/ledgers",
      ]);
    });
    const recent = listing
      .split("\n")
      .map((line) => line.split(" "))
      .filter(
        ([, seconds, task = ""]) => isTaskId(task) && task !== this.task && Number(seconds) * 1000 >= Date.parse(day),
      );
    const uses: DayUse[] = [];
    for (const [sha = ""] of recent) uses.push((await new LedgerCommit(this.git, sha).state()).latestDay);
    return uses;
  }

  /** Where the remote's experiment branch is now. */
  async branchTip(): Promise<string | null> {
    const ref = branchRef(experimentBranch(this.task));
    return (await listRefs(this.git, "origin", ref)).get(ref) ?? null;
  }

  /**
   * Appends `entry` to the state last seen. Git's fast-forward check is the only lock: if somebody else appended
   * first, nothing is written and the result is false.
   */
  append(entry: Entry): Promise<boolean> {
    return this.#locked(async () => {
      const { files, state } = await filesFor(this.#known, entry.records);
      const sha = await this.#commit({ ...entry.files, ...files }, entry.records);
      const refspecs = [`${sha}:${this.#ref}`];
      if (entry.head) refspecs.push(`${entry.head}:${branchRef(experimentBranch(this.task))}`);
      if (entry.candidate) refspecs.push(`+${entry.candidate.commit}:${entry.candidate.ref}`);

      const refusal = await pushAtomically(
        this.git,
        refspecs,
        entry.objectsFrom ? await this.#borrow(entry.objectsFrom) : {},
      );
      if (refusal === null) {
        this.#known = { commit: new LedgerCommit(this.git, sha), state };
        return true;
      }
      // Servers word a lost race in many ways, so look at what happened instead.
      if ((await listRefs(this.git, "origin", this.#ref)).get(this.#ref) !== this.#known?.commit.sha) return false;
      if (/^!\t.*\[rejected\] \((fetch first|non-fast-forward)\)/m.test(refusal))
        throw new BranchMoved("The experiment branch has moved.");
      throw new PushRefused(refusal);
    });
  }

  /** Appends what `build` makes of the newest state, as often as it takes. False if `build` declines. */
  async update(build: (state: TaskState) => Entry | null): Promise<boolean> {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const entry = build(this.state);
      if (entry === null) return false;
      if (await this.append(entry)) return true;
      await sleep(Math.random() * 50 * attempt);
      await this.refresh();
    }
    throw new Error(`The ledger of task ${this.task} changed under ${MAX_ATTEMPTS} pushes in a row.`);
  }

  #require(): { commit: LedgerCommit; state: TaskState } {
    if (!this.#known)
      throw new Error(`Task ${this.task} has no ledger. Was the branch ${ledgerBranch(this.task)} deleted?`);
    return this.#known;
  }

  #locked<Result>(work: () => Promise<Result>): Promise<Result> {
    return withLock(this.#dir, async () => {
      const { url, env } = this.remote;
      // A local repository serves partial fetches only when asked to.
      const local = url.startsWith("/") ? "  uploadpack = git -c uploadpack.allowFilter=true upload-pack\n" : "";
      await prepareStore(this.#dir, env, `[remote "origin"]\n  url = ${JSON.stringify(url)}\n${local}`);
      return work();
    });
  }

  #commit(files: Files, records: LedgerRecord[]): Promise<string> {
    const data = (text: string) => `data ${Buffer.byteLength(text)}\n${text}\n`;
    const subject = records.map((record) =>
      record.type === "round" ? `round ${record.number} ${record.verdict}` : record.type,
    );
    const stream = [
      "commit refs/pending\nmark :1\n",
      `committer ${AUTHOR.name} <${AUTHOR.email}> now\n`,
      // The ledger holds no code, so a repository's own workflows have nothing to do on it.
      data(`Record ${[...new Set(subject)].join(", ")}\n\n[skip ci]\n`),
      this.#known ? `from ${this.#known.commit.sha}\n` : "",
      ...Object.entries(files).map(([path, text]) => `M 100644 inline ${path}\n${data(text)}`),
      "\nget-mark :1\n",
    ];
    return this.git.text(["fast-import", "--quiet", "--force", "--date-format=now"], { input: stream.join("") });
  }

  /** Lets one command see another store's objects, and where the history of either is cut off. */
  async #borrow(store: string): Promise<Record<string, string>> {
    const cuts = await Promise.all(
      [this.#dir, store].map((dir) => readFile(join(dir, "shallow"), "utf8").catch(() => "")),
    );
    const file = join(this.#dir, "shallow-with-borrowed");
    await writeFile(file, cuts.join(""));
    return { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(store, "objects")), GIT_SHALLOW_FILE: file };
  }
}
