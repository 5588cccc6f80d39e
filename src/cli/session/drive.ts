import { setTimeout as sleep } from "node:timers/promises";
import { Outstanding } from "../../engine/job/outstanding.ts";
import type { Ledger } from "../../engine/ledger/ledger.ts";
import { whileShown } from "../../engine/local/activity.ts";
import { activityPath } from "../../engine/local/driver.ts";
import { localRuns, withoutDeadLeases } from "../../engine/local/leases.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import type { LedgerRecord } from "../../engine/records/records.ts";
import { waitLine, waitOf } from "../../engine/report/parts/progress.ts";
import { foldAll } from "../../engine/state/fold.ts";
import { hasEnded, type TaskState } from "../../engine/state/state.ts";
import { decide, type Effect, type RunStatus } from "../../engine/task/decide.ts";
import { demandOf, waitsUntil } from "../../engine/task/leasing.ts";
import { sharesLimits } from "../../engine/task/sharing.ts";
import { Mirror } from "../../engine/tracking/mirror.ts";
import { type Done, Worker, type WorkOptions } from "../../engine/work/worker.ts";
import { LaneProcess } from "./lane-process.ts";
import { ownBranchNotes } from "./own-branches.ts";
import type { Terminal } from "./terminal.ts";

const NAP_MS = 30_000;
/** How often a task looks whether another has freed what it waits for. */
const LOOK_MS = 1000;
const ACTIVE: RunStatus = { kind: "active", ids: [] };
const ABANDONED: RunStatus = { kind: "abandoned" };

export const EXIT = { ok: 0, fault: 1, badInput: 2, blocked: 3, needsApproval: 4, interrupted: 130 };

type Until = "end" | "round" | "orders";

export interface Session {
  repo: LocalRepository;
  terminal: Terminal;
  signal: AbortSignal;
}

/**
 * Runs a local task and returns the exit code. It uses the same `decide` as the app, and gives each dispatch to a local
 * lane.
 */
export async function drive(
  session: Session,
  ledger: Ledger,
  until: Until,
  options: WorkOptions = {},
): Promise<number> {
  const { repo, terminal, signal } = session;
  const mirror = new Mirror(ledger, { host: repo.host, observer: terminal, signal });
  try {
    const work = () => driveLanes(session, ledger, until, options, mirror);
    await whileShown(terminal.activity, activityPath(repo, ledger.task), work);
  } finally {
    terminal.rest();
    await mirror.close();
  }
  await showSummary(session, ledger.state);
  return signal.aborted ? EXIT.interrupted : exitCodeOf(ledger.state);
}

/** The commands that a summary suggests name no task, and so would go to the latest. */
export async function showSummary(
  { repo, terminal }: Session,
  task: TaskState,
  remoteName: string | null = null,
): Promise<void> {
  terminal.summary(task, remoteName);
  const [latest] = await repo.tasks();
  if (latest && latest.id !== task.id)
    terminal.say(`This is not the latest task, so add "--task ${task.id}" to each command.`);
}

async function driveLanes(
  session: Session,
  ledger: Ledger,
  until: Until,
  options: WorkOptions,
  mirror: Mirror,
): Promise<void> {
  const { terminal, signal } = session;
  const pool = new Pool(session, ledger, until !== "end" || ledger.state.settings.lanes === 1, options);
  // Winners left waiting by an earlier run count as done, so that --once still runs a new round.
  const roundsBefore = ledger.state.progress.rounds + ledger.state.lanes.winners.length;
  const enough = ({ steering, progress }: TaskState) =>
    (until === "round" && progress.rounds > roundsBefore && "one-round") ||
    (until === "orders" && steering.orders.length === 0 && "orders-done");
  const pause = (code: "one-round" | "orders-done" | "interrupted") =>
    ledger.update(() => ({ records: [{ type: "paused", at: new Date().toISOString(), cause: { code } }] }));
  const died = new Set<string>();
  const runOf = (lease: string): RunStatus =>
    pool.leases.includes(lease) ? ACTIVE : died.has(lease) ? { kind: "ended", how: "its process died" } : ABANDONED;
  let told = "";
  try {
    while ((ledger.state.status === "running" || pool.leases.length > 0) && !signal.aborted) {
      const task = ledger.state;
      const { effects, after } = await decideLocally(session.repo, ledger, task, runOf, pool.inProcess ? 1 : undefined);
      const code = enough(task);
      if (code && after.status === "running" && !after.search.ending && !hasEnded(after)) {
        await pause(code);
        break;
      }
      const records = recordsIn(effects);
      // A lane in this process records the lease and its taking in one push, which saves one push in three.
      const onlyLeases = pool.inProcess && records.length === 1 && records[0]?.type === "leased";
      const lastLease = effects.find((effect) => effect.kind === "record")?.lastLease;
      const grant = onlyLeases && lastLease === undefined ? { records, after: task.records } : undefined;
      if (!grant && records.length > 0 && !(await ledger.append({ records, lastLease }))) {
        await ledger.refresh();
        continue;
      }
      terminal.follow(ledger.state);
      mirror.nudge();
      for (const effect of effects) if (effect.kind === "dispatch") pool.start(effect.lease, grant);
      const wait = effects.find((effect) => effect.kind === "wait");
      if (pool.leases.length === 0) {
        if (wait) await sitOut(session, ledger, wait.until);
        else if (waitOf(after)) told = await standBy(session, ledger, told);
        continue;
      }
      // The wait is bounded, so that a lane that waits for a provider or for another task opens while others are busy.
      const isHeldBack = sharesLimits(after) && demandOf(after, new Date().toISOString()).length > 0;
      const boundMs = wait ? napMs(wait.until) : isHeldBack ? LOOK_MS : null;
      const ended = await pool.ended(
        boundMs !== null && !pool.inProcess ? sleep(boundMs, undefined, { ref: false }) : undefined,
      );
      if (!pool.inProcess) await ledger.refresh();
      for (const { lease, done } of ended) {
        if (done) terminal.done(done, ledger.state);
        else died.add(lease);
      }
      if (ledger.state.branch.head !== task.branch.head)
        for (const note of await ownBranchNotes(session.repo, task.id)) terminal.noticeOnce(note);
    }
  } catch (error) {
    // Ctrl-C may also kill a running git, whose error is then no fault.
    if (!signal.aborted) throw error;
  } finally {
    await pool.close();
  }
  if (signal.aborted) await ledger.refresh();
  if (ledger.state.status === "running") await pause("interrupted");
  await cancelStrays(session, ledger);
}

/** Ends the runs that a killed driver has left on other machines, if they are no longer wanted. The caller has the driver's lock. */
export function cancelStrays({ repo, terminal }: Session, { remote, state }: Ledger): Promise<void> {
  const idle = { ...state, lanes: { ...state.lanes, leases: [] } };
  return new Outstanding(remote, state.id).cancelStrays({ host: repo.host, observer: terminal }, idle);
}

const napMs = (until: string): number => Math.min(NAP_MS, Date.parse(until) - Date.now() + 1);

/** Lets a moment pass while other tasks hold what this one needs. It says so unless that is what was last `told`. */
async function standBy({ terminal, signal }: Session, ledger: Ledger, told: string): Promise<string> {
  const line = waitLine(ledger.state);
  if (line !== told) terminal.say(line);
  await sleep(LOOK_MS, undefined, { signal });
  await ledger.refresh();
  return line;
}

/** Waits in short naps, so that a raised budget is noticed and a suspended machine does not wake late. */
async function sitOut({ terminal, signal }: Session, ledger: Ledger, until: string): Promise<void> {
  terminal.say(waitLine(ledger.state));
  terminal.phase("waiting", "");
  while (waitsUntil(ledger.state, new Date().toISOString()) === until) {
    await sleep(napMs(until), undefined, { signal });
    await ledger.refresh();
  }
  terminal.activity.end("");
}

const recordsIn = (effects: Effect[]): LedgerRecord[] =>
  effects.flatMap((effect) => (effect.kind === "record" ? effect.records : []));

/**
 * Returns the decision and the state after it. The caller holds the driver's lock, so by default every lease counts as
 * abandoned.
 */
export async function decideLocally(
  repo: LocalRepository,
  ledger: Ledger,
  task: TaskState,
  runOf?: (lease: string) => RunStatus,
  mostLanes?: number,
): Promise<{ effects: Effect[]; after: TaskState }> {
  const now = new Date().toISOString();
  const stored = await ledger.others(now);
  const others = stored && (await withoutDeadLeases(repo, stored, now));
  const effects = decide({ now, task, runs: localRuns(repo, task, runOf), github: null, mostLanes, others });
  return { effects, after: foldAll(task, recordsIn(effects)) };
}

const exitCodeOf = ({ status }: TaskState): number => (status === "blocked" ? EXIT.blocked : EXIT.ok);

export interface LocalLane {
  /** Null if the lane's process died. */
  work(lease: string, grant?: WorkOptions["grant"]): Promise<Done | null>;
  close(): Promise<void>;
}

export interface Ended {
  lease: string;
  done: Done | null;
}

/** The lanes of a local task. A single lane works in this process, and several get a child process each. */
class Pool {
  readonly #busy = new Map<string, Promise<unknown>>();
  readonly #lanes = new Set<LocalLane>();
  readonly #idle: LocalLane[] = [];
  readonly #ended: Ended[] = [];

  constructor(
    private readonly session: Session,
    private readonly ledger: Ledger,
    readonly inProcess: boolean,
    private readonly options: WorkOptions,
  ) {}

  /** The leases being worked on, and finished ones that `ended` has not returned yet. */
  get leases(): string[] {
    return [...this.#busy.keys()];
  }

  /** Only a lane in this process can be given a `grant`. */
  start(lease: string, grant?: WorkOptions["grant"]): void {
    const lane = this.#idle.pop() ?? this.#open();
    this.#lanes.add(lane);
    const working = lane.work(lease, grant).then((done) => {
      if (done) this.#idle.push(lane);
      this.#ended.push({ lease, done });
    });
    // `ended` throws the error later, so it must not count as an unhandled rejection now.
    working.catch(() => {});
    this.#busy.set(lease, working);
  }

  /** Waits until a lane ends, or for `otherwise`. */
  async ended(otherwise?: Promise<unknown>): Promise<Ended[]> {
    await Promise.race([...this.#busy.values(), ...(otherwise ? [otherwise] : [])]);
    const ended = this.#ended.splice(0);
    for (const { lease } of ended) this.#busy.delete(lease);
    return ended;
  }

  /** Interrupts any work in progress, and waits until that is recorded. */
  async close(): Promise<void> {
    if (this.inProcess) await Promise.allSettled(this.#busy.values());
    await Promise.all([...this.#lanes].map((lane) => lane.close()));
  }

  #open(): LocalLane {
    const { session, ledger, options } = this;
    if (!this.inProcess) return new LaneProcess(session, ledger.task);
    const { repo, terminal, signal } = session;
    const worker = new Worker(ledger, { host: repo.host, observer: terminal, signal }, null);
    const hooks: WorkOptions = {
      onStart: (work, isRound) => terminal.begin(work, isRound),
      onRun: (id, glimpse) => terminal.glimpse(id, glimpse),
    };
    return {
      work: (lease, grant) => worker.work(lease, { ...options, ...hooks, grant }),
      close: () => worker.close(),
    };
  }
}
