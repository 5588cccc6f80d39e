import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker, type WorkOptions } from "../action/worker.ts";
import { dayOf } from "../core/budget.ts";
import { decide, type Effect } from "../core/decide.ts";
import { InputError } from "../core/errors.ts";
import { foldAll } from "../core/fold.ts";
import { waitLine } from "../core/report/progress.ts";
import { retryAt } from "../core/retry.ts";
import type { TaskState } from "../core/state.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { tryLock, type Unlock } from "../ledger/lock.ts";
import type { Checkout } from "./checkout.ts";
import type { Terminal } from "./terminal.ts";

const NAP_MS = 30_000;

export const EXIT = { ok: 0, fault: 1, badInput: 2, blocked: 3, needsApproval: 4, interrupted: 130 };

export interface Session {
  checkout: Checkout;
  terminal: Terminal;
  signal: AbortSignal;
}

/** Whoever holds this drives the task. Null if another process does. */
export const tryDriverLock = ({ remote }: Checkout, task: string): Promise<Unlock | null> =>
  tryLock(join(remote.url, "loopwright", task));

export async function takeDriverLock(checkout: Checkout, task: string): Promise<Unlock> {
  // `status` holds the lock for an instant, to see whether anyone else does.
  for (let tries = 0; tries < 5; tries++) {
    const unlock = await tryDriverLock(checkout, task);
    if (unlock) return unlock;
    await sleep(40);
  }
  throw new InputError(
    `Another process is running task ${task}. Watch it with "loopwright status", or guide it with "loopwright resume --no-run --message TEXT".`,
  );
}

/** The local counterpart of the app: the same `decide`, with each dispatch done in this process. Returns the exit code. */
export async function drive(
  { checkout, terminal, signal }: Session,
  ledger: Ledger,
  until: "end" | "round" | "orders",
  options: WorkOptions = {},
): Promise<number> {
  const worker = new Worker(ledger, { host: checkout.host, observer: terminal, signal }, null);
  const firstRound = ledger.state.rounds + 1;
  const enough = ({ rounds, steering }: TaskState) =>
    (until === "round" && rounds >= firstRound && "stopped after one round") ||
    (until === "orders" && steering.orders.length === 0 && "what was asked for is done");
  const pause = (reason: string) =>
    ledger.update(() => ({ records: [{ type: "paused", at: new Date().toISOString(), reason }] }));
  try {
    while (ledger.state.status === "running" && !signal.aborted) {
      const task = ledger.state;
      const { effects, after } = await decideLocally(ledger, task);
      const reason = enough(task);
      if (reason && after.status === "running" && !after.search.ending) {
        await pause(reason);
        break;
      }
      for (const effect of effects) {
        if (effect.kind === "record" && !(await ledger.append({ records: effect.records }))) {
          await ledger.refresh();
          break;
        }
        if (effect.kind === "dispatch") {
          terminal.begin(ledger.state);
          terminal.done(await worker.work(effect.lease, options), ledger.state);
        }
        if (effect.kind === "wait") {
          terminal.say(waitLine(ledger.state));
          terminal.phase("waiting");
          // In short naps, so that a budget raised meanwhile is noticed, and a machine that slept is not late.
          while (retryAt(ledger.state) === effect.until && Date.now() < Date.parse(effect.until)) {
            await sleep(Math.min(NAP_MS, Date.parse(effect.until) - Date.now() + 1), undefined, { signal });
            await ledger.refresh();
          }
        }
      }
    }
  } catch (error) {
    // Ctrl-C also reaches a git that we are running.
    if (!signal.aborted) throw error;
    await ledger.refresh();
  } finally {
    await worker.close();
  }
  if (ledger.state.status === "running") await pause("interrupted");
  terminal.summary(ledger.state);
  return signal.aborted ? EXIT.interrupted : exitCodeOf(ledger.state);
}

/** The decision, and the state that its records lead to. The caller has the driver's lock, so a lease was left by a process that died. */
export async function decideLocally(ledger: Ledger, task: TaskState): Promise<{ effects: Effect[]; after: TaskState }> {
  const run = task.lease && ({ kind: "ended", how: "process gone" } as const);
  const now = new Date().toISOString();
  const effects = decide({ now, task, run, github: null, otherTasks: await ledger.otherTasks(dayOf(now)) });
  const records = effects.flatMap((effect) => (effect.kind === "record" ? effect.records : []));
  return { effects, after: foldAll(task, records) };
}

const exitCodeOf = ({ status }: TaskState): number => (status === "blocked" ? EXIT.blocked : EXIT.ok);
