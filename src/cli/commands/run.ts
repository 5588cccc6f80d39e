import { randomUUID } from "node:crypto";
import { InputError } from "../../engine/base/errors.ts";
import { LS_TREE } from "../../engine/base/git/git.ts";
import type { Unlock } from "../../engine/base/system/lock.ts";
import { judging } from "../../engine/brief/pure/brief.ts";
import { isTuned } from "../../engine/config/agent.ts";
import { type Intent, intentOfText, typedGuidance } from "../../engine/config/intent/intent.ts";
import { checkPlan, freezeSettings } from "../../engine/config/settings.ts";
import { Ledger } from "../../engine/ledger/ledger.ts";
import { checkPin, judgesAlike, repinTask, startTask } from "../../engine/ledger/start.ts";
import { DAMAGED, isDamaged } from "../../engine/local/damage.ts";
import { isDriven, movesOf, takeDriverLock, withNewTaskLock } from "../../engine/local/driver.ts";
import type { LedgerRecord } from "../../engine/records/records.ts";
import { experimentBranch } from "../../engine/records/refs.ts";
import { adviceOn } from "../../engine/report/advice.ts";
import { recapOf } from "../../engine/report/export/journal.ts";
import { searchingOn } from "../../engine/search/finish.ts";
import { foldAll } from "../../engine/state/fold.ts";
import type { TaskState } from "../../engine/state/state.ts";
import { canRepin, overReason, resuming } from "../../engine/task/steering/command-facts.ts";
import { detach } from "../session/detach.ts";
import { drive, EXIT, type Session, showSummary } from "../session/drive.ts";
import {
  describePin,
  type LoopOptions,
  pinAtHead,
  readIntentFile,
  withAgent,
  withBudget,
  withLanes,
} from "../session/pin.ts";
import { wakeOnGitHub } from "../session/wake.ts";
import { authorOf } from "./steer.ts";

export interface RunOptions extends LoopOptions {
  goal?: string;
  intent?: string;
  /** False with --no-run. */
  run?: boolean;
}

export async function run(session: Session, options: RunOptions): Promise<number> {
  const { repo, terminal } = session;
  const text = options.goal ?? (options.intent === undefined ? null : await readIntentFile(options.intent, repo.dir));
  if (text === null)
    throw new InputError('Say what to work on, with --goal "Lower the validation loss" or --intent FILE.');
  const pin = await pinAtHead(session, intentOfText(text), options);
  const intent: Intent = intentOfText(repo.mask(text, pin.settings));
  if (options.dryRun) {
    terminal.say(
      `Would start task ${await repo.nextTaskId()}: ${intent.title}\n${describePin(pin)}\n\n${judging(pin.settings.evaluation)}`,
    );
    const files = await repo.git.list([...LS_TREE, "-r", "-z", "--name-only", pin.base.sha]);
    for (const advice of adviceOn(pin.settings, files)) terminal.notice(advice);
    return EXIT.ok;
  }

  const { ledger, unlock } = await withNewTaskLock(repo, async () => {
    const ledger = new Ledger(repo.remote, await repo.nextTaskId());
    const unlock = await takeDriverLock(repo, ledger.task);
    await ledger.fetch(pin.base.sha);
    const starter = { by: repo.host.env.USER ?? "local", issue: null, bot: null };
    if (!(await startTask(ledger, intent, pin, starter, new Date().toISOString())))
      throw new Error(`Another process created task ${ledger.task} first. Run again.`);
    return { ledger, unlock };
  });
  terminal.say(`Task ${ledger.task}: ${intent.title}\n${describePin(pin)}`);
  if (options.run === false) {
    await ledger
      .update(() => ({ records: [{ type: "paused", at: new Date().toISOString(), cause: { code: "not-started" } }] }))
      .finally(unlock);
    terminal.summary(ledger.state);
    return EXIT.ok;
  }
  return driveAsAsked(session, ledger, options, unlock).finally(unlock);
}

async function driveAsAsked(session: Session, ledger: Ledger, options: LoopOptions, unlock: Unlock): Promise<number> {
  if (!options.detach) return drive(session, ledger, options.once ? "round" : "end");
  await unlock();
  return detach(session, ledger.task, options);
}

export interface ResumeOptions extends LoopOptions {
  task?: string;
  message?: string;
  /** False with --no-run. */
  run: boolean;
}

export async function resume(session: Session, asked: ResumeOptions): Promise<number> {
  const { repo, terminal } = session;
  const found = await repo.findTask(asked.task);
  const { id } = found;
  const stored = await found.commit.state();
  const local = stored.issue === null;
  // The process that is running the task passes a message on.
  const onlyGuides = asked.message !== undefined && !(asked.agent || asked.once || asked.lanes);
  const isUnderWay = onlyGuides && local && stored.status === "running" && (await isDriven(repo, id));
  const options = isUnderWay ? { ...asked, run: false } : asked;
  const runsHere = options.run && local;
  if (!local && (options.agent || options.once || options.lanes || options.detach))
    throw new InputError(
      `Task ${id} belongs to an issue, and runs on its repository's runners. Leave out --agent, --once, --lanes and --detach.`,
    );

  // Also checks the options, before anything is written.
  const planned = changesFor(session, stored, options);
  if (options.dryRun) {
    const task = foldAll(stored, planned);
    terminal.say(
      `Would resume task ${id} after ${task.progress.rounds} rounds: ${task.title}\n${describePin({ ...task, settings: withLanes(task.settings, options.lanes) })}`,
    );
    return EXIT.ok;
  }

  const unlock = runsHere ? await takeDriverLock(repo, id) : null;
  try {
    if (runsHere && (await isDamaged(repo, id))) throw new InputError(DAMAGED);
    const ledger = await repo.openLedger(found);
    if (runsHere || options.agent || options.lanes) await repin(session, ledger, options);
    const moves = await movesOf(repo, ledger.state);
    await ledger.update((task) => {
      const changes = [...moves, ...changesFor(session, task, options)];
      const [changed, by] = [foldAll(task, changes), authorOf(session)];
      const hasBudget = changes.some(({ type }) => type === "budgeted");
      const goingOn = options.run ? searchingOn(changed, by, new Date().toISOString(), hasBudget) : [];
      const records = [...changes, ...restart(changed, options.run, by), ...goingOn];
      return records.length > 0 ? { records } : null;
    });
    if (options.message !== undefined) {
      const unread = isTuned(ledger.state.settings.agent) ? " The tune driver cannot read it." : "";
      terminal.say(`Your message waits for the next round of task ${id}.${unread}`);
    }
    if (!unlock) {
      if (!local) terminal.say(await wakeOnGitHub(repo, ledger.state, found.remoteName));
      await showSummary(session, ledger.state, found.remoteName);
      return EXIT.ok;
    }
    terminal.say(`Task ${id}: ${ledger.state.title}\n${describePin(ledger.state)}`);
    if (stored.progress.rounds > 0)
      terminal.say(recapOf({ ...ledger.state, status: stored.status, stop: stored.stop }));
    return await driveAsAsked(session, ledger, options, unlock);
  } finally {
    await unlock?.();
  }
}

/** What the options change about the task. */
function changesFor(session: Session, task: TaskState, options: ResumeOptions): LedgerRecord[] {
  const at = new Date().toISOString();
  const records: LedgerRecord[] = [];
  if (options.message !== undefined) {
    const text = typedGuidance(session.repo.mask(options.message, task.settings));
    if (text === "")
      throw new InputError("--message is empty. Write the guidance for the next round, or leave the option out.");
    records.push({
      type: "guided",
      at,
      guidance: [{ id: `message-${randomUUID()}`, author: authorOf(session), text, at }],
      cursors: {},
    });
  }
  const budget = withBudget(task.budget, options);
  if (JSON.stringify(budget) !== JSON.stringify(withBudget(task.budget, {}))) {
    checkPlan(withAgent(task.settings, options.agent), budget);
    records.push({ type: "budgeted", at, budget, byHand: true });
  }
  return records;
}

function restart(task: TaskState, running: boolean, by: string): LedgerRecord[] {
  const at = new Date().toISOString();
  if (task.status === "running" || (task.status === "done" && overReason(task))) return [];
  if (running) return [resuming(task, by, at)];
  return task.status === "done"
    ? [
        { type: "resumed", at, by },
        { type: "paused", at, cause: { code: "awaits-resume" } },
      ]
    : [];
}

/** Takes in what the person has changed since the task stopped, as far as that keeps its results comparable. */
async function repin(session: Session, ledger: Ledger, options: ResumeOptions): Promise<void> {
  const { repo, terminal } = session;
  const task = ledger.state;
  const fresh = options.run && canRepin(task);
  const base = fresh ? await repo.head() : task.base;
  const config = await repo.config(base.sha);
  const { evaluationName, chosenDriver, chosenLanes } = task.settings;
  const chosen = withAgent(
    freezeSettings(config, task.settings.drafted || evaluationName in config.evaluations ? evaluationName : undefined),
    options.agent ?? chosenDriver,
  );
  const settings = withLanes(chosen, options.lanes ?? chosenLanes);
  const pin = { base, settings, budget: { ...task.budget, daily: config.budget.daily } };
  if (fresh && task.issue === null) await repo.requireFitForTask(base.sha);
  if (fresh) await checkPin(repo.git, pin);
  if (fresh) await ledger.fetch(base.sha);

  const taken = await repinTask(ledger, pin, fresh, new Date().toISOString());
  if (taken === "all")
    terminal.notice("Nothing had been compared yet, so the task goes on from today's HEAD and configuration.");
  if (taken === "work")
    terminal.notice(
      "Using the agent and sandbox settings as they are now, and likewise the executor, outputs and the daily budget.",
    );
  if (
    taken !== "all" &&
    !task.draft &&
    (!judgesAlike(settings, ledger.state.settings) || (await repo.head()).sha !== task.base.sha)
  ) {
    terminal.notice(
      `The task keeps the code, setup and evaluation that it started with. To use newer ones, start a new task. Newer code can also be committed to ${experimentBranch(task.id)}.`,
    );
  }
}
