import { setTimeout as sleep } from "node:timers/promises";
import type { Ledger } from "../../engine/ledger/ledger.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import type { LedgerRecord } from "../../engine/records/records.ts";
import { waitLine } from "../../engine/report/parts/progress.ts";
import { foldAll } from "../../engine/state/fold.ts";
import { retryAt, type TaskState } from "../../engine/state/state.ts";
import { decide, type Effect } from "../../engine/task/decide.ts";
import type { RunStatus } from "../../engine/task/snapshot.ts";
import type { WorkOptions } from "../../engine/work/worker.ts";
import { Pool } from "./pool.ts";
import type { Terminal } from "./terminal.ts";

const NAP_MS = 30_000;
const ACTIVE: RunStatus = { kind: "active", ids: [] };
const ABANDONED: RunStatus = { kind: "abandoned" };

export const EXIT = { ok: 0, fault: 1, badInput: 2, blocked: 3, needsApproval: 4, interrupted: 130 };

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
  until: "end" | "round" | "orders",
  options: WorkOptions = {},
): Promise<number> {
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
  try {
    while ((ledger.state.status === "running" || pool.leases.length > 0) && !signal.aborted) {
      const task = ledger.state;
      const { effects, after } = await decideLocally(ledger, task, runOf, pool.inProcess ? 1 : undefined);
      const code = enough(task);
      if (code && after.status === "running" && !after.search.ending) {
        await pause(code);
        break;
      }
      const records = recordsIn(effects);
      // A lane in this process records the lease and its taking in one push, which saves one push in three.
      const onlyLeases = pool.inProcess && records.length === 1 && records[0]?.type === "leased";
      const grant = onlyLeases ? { records, after: task.records } : undefined;
      if (!grant && records.length > 0 && !(await ledger.append({ records }))) {
        await ledger.refresh();
        continue;
      }
      terminal.follow(ledger.state);
      for (const effect of effects) if (effect.kind === "dispatch") pool.start(effect.lease, grant);
      const wait = effects.find((effect) => effect.kind === "wait");
      if (pool.leases.length === 0) {
        if (wait) await sitOut(session, ledger, wait.until);
        continue;
      }
      // The wait is bounded, so that a lane waiting for a provider is retried on time while others are busy.
      const ended = await pool.ended(wait && !pool.inProcess ? nap(wait.until) : undefined);
      if (!pool.inProcess) await ledger.refresh();
      for (const { lease, done } of ended) {
        if (done) terminal.done(done, ledger.state);
        else died.add(lease);
      }
    }
  } catch (error) {
    // Ctrl-C may also kill a running git, whose error is then no fault.
    if (!signal.aborted) throw error;
  } finally {
    await pool.close();
  }
  if (signal.aborted) await ledger.refresh();
  if (ledger.state.status === "running") await pause("interrupted");
  terminal.summary(ledger.state);
  return signal.aborted ? EXIT.interrupted : exitCodeOf(ledger.state);
}

const napMs = (until: string): number => Math.min(NAP_MS, Date.parse(until) - Date.now() + 1);
const nap = (until: string): Promise<void> => sleep(napMs(until), undefined, { ref: false });

/** Waits in short naps, so that a raised budget is noticed and a suspended machine does not wake late. */
async function sitOut({ terminal, signal }: Session, ledger: Ledger, until: string): Promise<void> {
  terminal.say(waitLine(ledger.state));
  terminal.phase("waiting", "");
  while (retryAt(ledger.state) === until && Date.now() < Date.parse(until)) {
    await sleep(napMs(until), undefined, { signal });
    await ledger.refresh();
  }
  terminal.end("");
}

const recordsIn = (effects: Effect[]): LedgerRecord[] =>
  effects.flatMap((effect) => (effect.kind === "record" ? effect.records : []));

/**
 * Returns the decision and the state after it. The caller holds the driver's lock, so by default every lease counts as
 * abandoned.
 */
export async function decideLocally(
  ledger: Ledger,
  task: TaskState,
  runOf: (lease: string) => RunStatus = () => ABANDONED,
  mostLanes?: number,
): Promise<{ effects: Effect[]; after: TaskState }> {
  const runs = Object.fromEntries(task.lanes.leases.map(({ id }) => [id, runOf(id)]));
  const now = new Date().toISOString();
  const effects = decide({ now, task, runs, github: null, mostLanes, ...(await ledger.others(now)) });
  return { effects, after: foldAll(task, recordsIn(effects)) };
}

const exitCodeOf = ({ status }: TaskState): number => (status === "blocked" ? EXIT.blocked : EXIT.ok);
