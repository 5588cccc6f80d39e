import { randomUUID } from "node:crypto";
import type { Command } from "commander";
import { InputError } from "../../engine/base/errors.ts";
import { checkIntent, intentOfText, typedGuidance } from "../../engine/config/intent/intent.ts";
import { POLICY_ACTIONS } from "../../engine/config/policy.ts";
import { tryDriverLock } from "../../engine/local/driver.ts";
import type { LedgerRecord } from "../../engine/records/records.ts";
import type { TaskState } from "../../engine/state/state.ts";
import { type Obeyed, wholeReply } from "../../engine/task/steering/command-facts.ts";
import type { Verb } from "../../engine/task/steering/commands.ts";
import { obey } from "../../engine/task/steering/obey.ts";
import { type CommandContext, count } from "../session/context.ts";
import { cancelStrays, drive, EXIT, type Session } from "../session/drive.ts";
import { readIntentFile } from "../session/pin.ts";
import { wakeOnGitHub } from "../session/wake.ts";
import { type CheckOptions, check } from "./check.ts";
import { type PlanOptions, plan, showPlan } from "./plan.ts";

export interface SteerOptions {
  task?: string | undefined;
  /** False with --no-run. */
  run?: boolean | undefined;
  /** For `approve`: a file with the task's new intent. */
  intent?: string | undefined;
}

export const authorOf = ({ repo }: Session): string => repo.host.env.USER ?? "the user";

/** One of the `/loop` verbs, from the command line. Work that it asks for is done here, unless something else drives the task. */
export async function steer(session: Session, verb: Verb, words: string[], options: SteerOptions): Promise<number> {
  const { repo, terminal } = session;
  const found = await repo.findTask(options.task);
  const ledger = await repo.openLedger(found);
  const mask = (text: string) => repo.mask(text, ledger.state.settings);
  const argument = typedGuidance(mask(words.join(" ")));
  const intent = options.intent === undefined ? null : mask(await readIntentFile(options.intent, repo.dir));
  const history = await ledger.commit.history(ledger.state.progress.rounds);
  const local = ledger.state.issue === null;
  const unlock = local ? await tryDriverLock(repo, ledger.task) : null;
  try {
    const by = authorOf(session);
    let obeyed: Obeyed = { records: [], reply: "" };
    await ledger.update((task) => {
      const at = new Date().toISOString();
      const facts = { by, at, writtenAt: at, hindrance: null, history, ceiling: null, edit: null };
      obeyed = intent === null ? obey(task, { verb, argument }, facts) : newIntent(task, intent, at);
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
    if (!local && obeyed.records.length > 0) terminal.say(await wakeOnGitHub(repo, ledger.state, found.remoteName));
    if (unlock) await cancelStrays(session, ledger);
    if (!runsHere) return EXIT.ok;
    await ledger.update(({ status }) =>
      status === "running" ? null : { records: [{ type: "resumed", at: new Date().toISOString(), by }] },
    );
    const code = await drive(session, ledger, obeyed.records.some(({ type }) => type === "ordered") ? "orders" : "end");
    if (verb === "plan" || verb === "research") showPlan(terminal, ledger.state);
    return code;
  } finally {
    await unlock?.();
  }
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

/** The verbs that a comment has too, and `check`. */
export function addSteeringCommands(program: Command, context: CommandContext): void {
  const { exit, open, openToWrite } = context;
  const verb = (name: Verb, usage: string, description: string): Command =>
    program
      .command(`${name} ${usage}`.trim())
      .description(description)
      .option("--task <id>", "another task")
      .action(async function (this: Command) {
        exit(await steer(await openToWrite(), name, this.args, this.opts<SteerOptions>()));
      });
  const working = (command: Command) => command.option("--no-run", "only record it, for the next resume");

  verb("pause", "[reason...]", "pause after the work in flight");
  verb("stop", "", "end the search after the round in flight, and confirm its result");
  verb("budget", "[amounts...]", "show or change the budget, such as: 80 rounds 6 hours");
  working(verb("approve", "[request]", "grant a pending request")).option(
    "--intent <file>",
    "give a local task a new intent",
  );
  working(
    verb("revert", "<round> [reason...]", "undo a kept round, and measure again; later rounds are told the reason"),
  );
  working(verb("revisit", "<round>", "try a discarded candidate on today's incumbent"));
  verb("pin", "[text...]", "give every round this guidance");
  verb("unpin", "[number]", "take pinned guidance back");
  working(verb("research", "[topic...]", "have the agent study the problem and write a new plan"));

  working(program.command("plan"))
    .description("show or change the task's queue of ideas")
    .option("--task <id>", "another task")
    .option("--add <text>", "queue an idea", (text, earlier: string[]) => [...earlier, text], [])
    .option("--remove <id>", "take an idea out of the queue", count)
    .option("--refresh", "have the agent study the history and write a new plan")
    .action(async (options: PlanOptions & SteerOptions & { refresh?: boolean }) => {
      const edits = options.add.length > 0 || options.remove !== undefined;
      if (edits || !options.refresh) exit(await plan(await (edits ? openToWrite() : open()), options));
      if (options.refresh) exit(await steer(await openToWrite(), "plan", [], options));
    });

  program
    .command("check")
    .description("ask the policy about an action: exit 0 allows, 3 denies, 4 needs approval")
    .requiredOption("--action <name>", POLICY_ACTIONS.join(", "))
    .option("--details <json>", 'what it is about, such as {"paths": ["reward.py"]}')
    .option("--task <id>", "a task's frozen policy, in place of the configured one")
    .option("--json", "print JSON")
    .action(async (options: CheckOptions) => exit(await check(context, options)));
}
