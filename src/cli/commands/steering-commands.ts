import type { Command } from "commander";
import { POLICY_ACTIONS } from "../../engine/config/policy.ts";
import type { Verb } from "../../engine/task/steering/commands.ts";
import type { CommandContext } from "../session/context.ts";
import { count } from "../session/options.ts";
import { type CheckOptions, check } from "./check.ts";
import { type PlanOptions, plan } from "./plan.ts";
import { type SteerOptions, steer } from "./steer.ts";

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
  working(verb("revert", "<round>", "undo a kept round, and measure again"));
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
