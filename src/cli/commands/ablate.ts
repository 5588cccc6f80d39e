import type { Command } from "commander";
import { asItStands } from "../../engine/local/driver.ts";
import { ablationLines } from "../../engine/report/parts/credit.ts";
import { ablationOf, ablationOrderOf } from "../../engine/state/state.ts";
import { requireKeeps } from "../../engine/task/steering/ablate.ts";
import { type CommandContext, seedCount, sparingOutput } from "../session/context.ts";
import { EXIT, type Session } from "../session/drive.ts";
import { type SteerOptions, steer } from "./steer.ts";

type AblateOptions = SteerOptions & { seeds?: number; json?: boolean };

async function ablate(session: Session, options: AblateOptions): Promise<number> {
  const { repo, terminal } = session;
  const ledger = await repo.openLedger(await repo.findTask(options.task));
  const before = ledger.state;
  requireKeeps(await asItStands(repo, before));
  const code = await steer(session, "ablate", options.seeds ? [String(options.seeds)] : [], options);
  await ledger.refresh();
  const task = ledger.state;
  // Where it ran here, the task's summary has shown the figures.
  if (task.records === before.records || task.issue !== null)
    for (const line of ablationLines(task)) terminal.say(line);
  if (ablationOrderOf(task)) terminal.say("The ablation has not ended. Run this command again for its figures.");
  if (options.json) process.stdout.write(`${JSON.stringify(ablationOf(task)?.figures ?? [], null, 2)}\n`);
  const { figures = [], gaveUp } = (!ablationOrderOf(task) && ablationOf(task)) || {};
  const hasFailed = gaveUp || figures.some(({ gain, failures }) => gain === null && failures > 0);
  return code === EXIT.ok && hasFailed ? EXIT.fault : code;
}

export function addAblateCommand(program: Command, { exit, openToWrite }: CommandContext): void {
  program
    .command("ablate")
    .description("measure what the result loses without each keep")
    .option("--seeds <n>", "how many seeds (default: 5, or 1 if runs are exact)", seedCount)
    .option("--task <id>", "another task")
    .option("--json", "print JSON")
    .option("--no-run", "only record it, for the next resume")
    .action(async (options: AblateOptions) =>
      exit(await ablate(sparingOutput(await openToWrite(), options.json), options)),
    );
}
