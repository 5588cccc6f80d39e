import { basename } from "node:path";
import { InputError, messageOf } from "../base/errors.ts";
import type { Git } from "../base/git/git.ts";
import { oneLine } from "../base/text/text.ts";
import { asItStands } from "../local/driver.ts";
import { type Lane, lanesAtWork } from "../local/lanes.ts";
import type { FoundTask, LocalRepository } from "../local/repository.ts";
import { branchRef, MEMORY_BRANCH } from "../records/refs.ts";
import type { TaskState } from "../state/state.ts";
import { OfflineCopy, type Tip } from "./offline.ts";
import { badgeOf, briefly } from "./task-view.ts";

/** Git is asked at most this often, however many pages are open. */
const FRESH_MS = 1000;

/** A ledger, and the repository that it is read from. */
export interface Source extends FoundTask {
  key: string;
  git: Git;
  /** Its state as it stands, or why it has none. */
  task: TaskState | Error;
  lanes: Lane[];
}

export type ReadSource = Source & { task: TaskState };

export interface MemorySource extends Tip {
  remoteName: string | null;
  git: Git;
}

export type Overview = Awaited<ReturnType<Sources["overview"]>>;
export type TaskEntry = ReturnType<typeof entryOf>;

interface Survey {
  tasks: Source[];
  memories: MemorySource[];
  remotes: OfflineCopy["state"][];
}

export const keyOf = (remoteName: string | null, id: string): string => (remoteName ? `${remoteName}/${id}` : id);

const asError = (error: unknown): Error => (error instanceof Error ? error : new Error(messageOf(error)));

/** Of those with one key, the one written last, and on a tie the first. */
function newest<Item extends { writtenMs: number }>(items: Item[], key: (item: Item) => string | null): Item[] {
  const lastWins = items.toReversed().sort((a, b) => a.writtenMs - b.writtenMs);
  return [...new Map(lastWins.map((item) => [key(item), item])).values()];
}

/** Every ledger that can be shown: the repository's own, those that it has fetched, and the offline copies. */
export class Sources {
  /** By commit, so that a ledger that has not moved is not read again. */
  #states = new Map<string, TaskState | Error>();
  #survey: Promise<Survey> | undefined;
  #freshUntilMs = 0;

  private constructor(
    readonly repo: LocalRepository,
    readonly copies: OfflineCopy[],
  ) {}

  /** It follows `origin`, and any other remote that the person has fetched a ledger from. */
  static async open(repo: LocalRepository, signal: AbortSignal): Promise<Sources> {
    const fetched = new Set((await repo.tasks()).map(({ remoteName }) => remoteName));
    const names = await repo.git.lines(["remote"]);
    const followed = names.filter((name) => name === "origin" || names.length === 1 || fetched.has(name));
    const copies = followed.map(
      async (name) => new OfflineCopy(name, await repo.remoteOf({ remoteName: name }), repo, signal),
    );
    return new Sources(repo, await Promise.all(copies));
  }

  /** Remotes are fetched only while a page asks for this, and it never waits for one. */
  async overview() {
    for (const copy of this.copies) void copy.syncIfDue();
    const { tasks, memories, remotes } = await this.survey();
    return {
      project: basename(this.repo.dir),
      tasks: tasks.toSorted((a, b) => startOf(b) - startOf(a)).map(entryOf),
      remotes,
      memoryVersion: memories.map(({ sha }) => sha).join(),
    };
  }

  async find(key: string): Promise<ReadSource> {
    const source = (await this.survey()).tasks.find((found) => found.key === key);
    if (!source) throw new InputError(`There is no task "${oneLine(key, 80)}".`);
    if (source.task instanceof Error) throw source.task;
    return { ...source, task: source.task };
  }

  /** One at a time: two that tried a task's lock at once would take each other for its driver. */
  survey(): Promise<Survey> {
    if (this.#survey && performance.now() < this.#freshUntilMs) return this.#survey;
    this.#freshUntilMs = Number.POSITIVE_INFINITY;
    this.#survey = this.#look().finally(() => {
      this.#freshUntilMs = performance.now() + FRESH_MS;
    });
    return this.#survey;
  }

  async #look(): Promise<Survey> {
    const { repo, copies } = this;
    // The states are read before the tasks, so that a remote is never shown online without its tasks.
    const remotes = copies.map(({ state }) => state);
    const copied = await Promise.all(
      copies.map(async (copy) => (await copy.tasks()).map((found) => ({ ...found, git: copy.git }))),
    );
    const own = (await repo.tasks()).map((found) => ({ ...found, git: repo.git }));
    const local = new Set(own.flatMap(({ remoteName, commit }) => (remoteName === null ? [commit.sha] : [])));
    const found = newest([...copied.flat(), ...own], ({ remoteName, id }) => keyOf(remoteName, id)).filter(
      ({ remoteName, commit }) => remoteName === null || !local.has(commit.sha),
    );

    const known = this.#states;
    this.#states = new Map();
    const tasks: Source[] = [];
    for (const source of found) {
      const task = known.get(source.commit.sha) ?? (await source.commit.state().catch(asError));
      // An InputError would recur, so it is cached too. Any other error may be temporary.
      if (!(task instanceof Error) || task instanceof InputError) this.#states.set(source.commit.sha, task);
      const isDrivenHere = source.remoteName === null && !(task instanceof Error);
      const key = keyOf(source.remoteName, source.id);
      const stands = isDrivenHere ? await asItStands(repo, task) : task;
      const lanes = stands instanceof Error ? [] : await lanesAtWork(stands, isDrivenHere ? repo : null);
      tasks.push({ ...source, key, task: stands, lanes });
    }
    return { tasks, memories: await this.#memories(), remotes };
  }

  async #memories(): Promise<MemorySource[]> {
    const { git } = this.repo;
    const tips = await this.repo.tips(branchRef(MEMORY_BRANCH), `refs/remotes/*/${MEMORY_BRANCH}`);
    const own = tips.map((tip) => ({ ...tip, git }));
    const copied: MemorySource[] = [];
    for (const copy of this.copies) {
      const tip = await copy.memory();
      if (tip) copied.push({ ...tip, remoteName: copy.name, git: copy.git });
    }
    return newest([...copied, ...own], ({ remoteName }) => remoteName);
  }
}

/** Tasks are ordered by their start, since by their latest record two running tasks would keep changing places. */
const startOf = ({ task }: Source): number => (task instanceof Error ? 0 : Date.parse(task.startedAt));

/** A line of the list of tasks. The page asks for the rest of a task again only when its `version` changes. */
function entryOf({ key, id, remoteName, commit, writtenMs, task, lanes }: Source) {
  const entry = { key, remote: remoteName, writtenMs, lanes };
  if (task instanceof Error)
    return {
      ...entry,
      version: commit.sha,
      title: `Task ${id}`,
      standing: "unreadable" as const,
      summary: task.message,
    };
  const standing = badgeOf(task);
  return {
    ...entry,
    version: `${commit.sha} ${standing}`,
    title: oneLine(task.title, 300),
    standing,
    summary: briefly(task),
  };
}
