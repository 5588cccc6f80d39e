import { randomUUID } from "node:crypto";
import { secretsOf } from "../action/variables.ts";
import { canRepin, finishReason } from "../core/decide.ts";
import { InputError } from "../core/errors.ts";
import { foldAll } from "../core/fold.ts";
import { guidanceText, intentOfText } from "../core/intent.ts";
import type { LedgerRecord } from "../core/records.ts";
import type { TaskState } from "../core/state.ts";
import { INTENT_FILE } from "../ledger/layout.ts";
import { Ledger } from "../ledger/ledger.ts";
import { checkPin, repinTask } from "../ledger/start.ts";
import { drive, EXIT, type Session, takeDriverLock } from "./drive.ts";
import { describePin, type LoopOptions, pinAtHead, withAgent, withBudget } from "./plan.ts";

export interface ResumeOptions extends LoopOptions {
  task?: string;
  message?: string;
  /** False with --no-run. */
  run: boolean;
}

export async function resume(session: Session, options: ResumeOptions): Promise<number> {
  const { checkout, terminal } = session;
  const { id, commit } = await checkout.findTask(options.task);
  const stored = await commit.state();
  if (stored.issue !== null)
    throw new InputError(`Task ${id} belongs to an issue. Resume it there, by removing its label and adding it again.`);

  const changes = await changesFor(session, stored, options);
  if (options.dryRun) {
    const task = foldAll(stored, changes);
    terminal.say(`Would resume task ${id} after ${task.rounds} rounds: ${task.title}\n${describePin(task)}`);
    return EXIT.ok;
  }

  const ledger = new Ledger(checkout.remote, id);
  const unlock = options.run ? await takeDriverLock(checkout, id) : null;
  try {
    await ledger.refresh();
    if (options.run && canRepin(ledger.state)) await repin(session, ledger, options);
    await ledger.update((task) => {
      const records = [...changes, ...restart(foldAll(task, changes), options.run, authorOf(session))];
      return records.length > 0 ? { records } : null;
    });
    if (options.message !== undefined) terminal.say(`The next round of task ${id} will get your message.`);
    if (!options.run) {
      terminal.summary(ledger.state);
      return EXIT.ok;
    }
    terminal.say(`Task ${id}: ${ledger.state.title}\n${describePin(ledger.state)}`);
    return await drive(session, ledger, options.once === true);
  } finally {
    await unlock?.();
  }
}

const authorOf = ({ checkout }: Session): string => checkout.host.env.USER ?? "the user";

/** What the options change about the task. */
async function changesFor(session: Session, task: TaskState, options: ResumeOptions): Promise<LedgerRecord[]> {
  const { checkout } = session;
  const at = new Date().toISOString();
  const records: LedgerRecord[] = [];
  if (options.message !== undefined) {
    const text = guidanceText(secretsOf(checkout.host, task.settings).mask(options.message));
    if (text === "")
      throw new InputError("--message is empty. Write the guidance for the next round, or leave the option out.");
    records.push({
      type: "guided",
      at,
      guidance: [{ id: `message-${randomUUID()}`, author: authorOf(session), text, at }],
      cursors: {},
    });
  }
  if (options.rounds !== undefined || options.hours !== undefined)
    records.push({ type: "budgeted", at, budget: withBudget(task.budget, options) });
  if (options.agent) {
    // The driver may need settings that the task did not start with.
    const { agent } = await checkout.config(task.base.sha);
    const settings = withAgent({ ...task.settings, agent }, options);
    await checkPin(checkout.git, { ...task, settings });
    records.push({ type: "agent-changed", at, agent: settings.agent });
  }
  return records;
}

function restart(task: TaskState, running: boolean, by: string): LedgerRecord[] {
  const at = new Date().toISOString();
  if (task.status === "running" || (task.status === "done" && finishReason(task))) return [];
  if (running) return [{ type: "resumed", at, by }];
  return task.status === "done"
    ? [
        { type: "resumed", at, by },
        { type: "paused", at, reason: "waiting to be resumed" },
      ]
    : [];
}

async function repin(session: Session, ledger: Ledger, options: ResumeOptions): Promise<void> {
  const intent = intentOfText((await ledger.commit.file(INTENT_FILE)) ?? ledger.state.title);
  const fresh = await pinAtHead(session, intent, options);
  // What the command line set when the task started still holds.
  const pin = {
    ...fresh,
    budget: { ...fresh.budget, rounds: ledger.state.budget.rounds, hours: ledger.state.budget.hours },
  };
  await ledger.fetch(pin.base.sha);
  if (await repinTask(ledger, pin, new Date().toISOString())) {
    session.terminal.notice("Nothing had been compared yet, so the task goes on from today's HEAD and configuration.");
  }
}
