import { randomUUID } from "node:crypto";
import { InputError } from "../../engine/base/errors.ts";
import { checkIntent, intentOfText, typedGuidance } from "../../engine/config/intent/intent.ts";
import type { Ledger } from "../../engine/ledger/ledger.ts";
import { tryDriverLock } from "../../engine/local/driver.ts";
import type { LedgerRecord } from "../../engine/records/records.ts";
import { experimentBranch } from "../../engine/records/refs.ts";
import { secretsOf } from "../../engine/sandbox/variables.ts";
import type { TaskState } from "../../engine/state/state.ts";
import type { Verb } from "../../engine/task/steering/commands.ts";
import { obey } from "../../engine/task/steering/obey.ts";
import { type Obeyed, wholeReply } from "../../engine/task/steering/occasion.ts";
import { drive, EXIT, type Session } from "../session/drive.ts";
import { showPlan } from "./plan.ts";
import { readIntentFile } from "./run.ts";

export interface SteerOptions {
  task?: string | undefined;
  /** False with --no-run. */
  run?: boolean | undefined;
  /** For `approve`: a file with the task's new intent. */
  intent?: string | undefined;
}

export const authorOf = ({ checkout }: Session): string => checkout.host.env.USER ?? "the user";
export const NOT_AT_ONCE = "The task takes this up when its round in flight ends, or at the next sweep.";

/** One of the `/loop` verbs, from the command line. Work that it asks for is done here, unless something else drives the task. */
export async function steer(session: Session, verb: Verb, words: string[], options: SteerOptions): Promise<number> {
  const { checkout, terminal } = session;
  const ledger = await checkout.openLedger(await checkout.findTask(options.task));
  const mask = (text: string) => secretsOf(checkout.host, ledger.state.settings).mask(text);
  const argument = typedGuidance(mask(words.join(" ")));
  const intent = options.intent === undefined ? null : mask(await readIntentFile(options.intent, checkout.dir));
  const history = await ledger.commit.history(ledger.state.progress.rounds);
  const local = ledger.state.issue === null;
  const unlock = local ? await tryDriverLock(checkout, ledger.task) : null;
  try {
    const by = authorOf(session);
    let obeyed: Obeyed = { records: [], reply: "" };
    await ledger.update((task) => {
      const at = new Date().toISOString();
      const occasion = { by, at, writtenAt: at, hindrance: null, history, ceiling: null, edit: null };
      obeyed = intent === null ? obey(task, { verb, argument }, occasion) : newIntent(task, intent, at);
      const command = `loopwright ${verb} ${argument}`.trim().slice(0, 120);
      const logged: LedgerRecord = {
        type: "commanded",
        at,
        key: randomUUID(),
        comment: null,
        by,
        command,
        ok: true,
        reply: wholeReply(obeyed),
      };
      return obeyed.records.length > 0 ? { records: [logged, ...obeyed.records] } : null;
    });

    const asksForWork = obeyed.records.some(({ type }) => ["ordered", "stopping", "resumed"].includes(type));
    const runsHere = asksForWork && unlock !== null && options.run !== false;
    terminal.say(runsHere ? obeyed.reply : wholeReply(obeyed));
    if (!local && obeyed.records.length > 0) terminal.say(NOT_AT_ONCE);
    if (!runsHere) return EXIT.ok;
    const code = await carryOut(
      session,
      ledger,
      obeyed.records.some(({ type }) => type === "ordered"),
    );
    if (verb === "plan" || verb === "research") showPlan(terminal, ledger.state);
    return code;
  } finally {
    await unlock?.();
  }
}

async function carryOut(session: Session, ledger: Ledger, ordersOnly: boolean): Promise<number> {
  await session.checkout.requireNotCheckedOut(experimentBranch(ledger.task));
  await ledger.update(({ status }) =>
    status === "running"
      ? null
      : { records: [{ type: "resumed", at: new Date().toISOString(), by: authorOf(session) }] },
  );
  return drive(session, ledger, ordersOnly ? "orders" : "end");
}

function newIntent(task: TaskState, source: string, at: string): Obeyed {
  if (task.issue !== null)
    throw new InputError(`Task ${task.id} belongs to an issue. Edit that, and comment "/loop approve".`);
  const intent = intentOfText(source);
  checkIntent(intent, task.settings);
  return {
    records: [{ type: "intent-approved", at, title: intent.title, text: intent.text, digest: null }],
    reply: "The next round gets the new intent. The evaluation and the budget stay as they are.",
  };
}
