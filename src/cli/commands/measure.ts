import type { Command } from "commander";
import { InputError } from "../../engine/base/errors.ts";
import { formatInterval, formatMetric, formatScore, uncertaintyOf } from "../../engine/base/text/numbers.ts";
import { listSome, oneLine, plural, tail } from "../../engine/base/text/text.ts";
import { freezeSettings } from "../../engine/config/settings.ts";
import { grantOf } from "../../engine/job/job.ts";
import { CANDIDATES, type LocalRepository } from "../../engine/local/repository.ts";
import { describeFailure, isFailure, validMetric } from "../../engine/records/measurement.ts";
import { branchRef, experimentBranch, shortSha } from "../../engine/records/refs.ts";
import { indent } from "../../engine/report/work-line.ts";
import { SEEDS } from "../../engine/search/ablation.ts";
import { seedFor } from "../../engine/state/seeds.ts";
import type { TaskState } from "../../engine/state/state.ts";
import { startBelief } from "../../engine/stats/belief.ts";
import { meanOf } from "../../engine/stats/claim.ts";
import { measureCommit, type Request } from "../../engine/work/measure-commit.ts";
import { type CommandContext, seedCount, sparingOutput } from "../session/context.ts";
import { EXIT, type Session } from "../session/drive.ts";

interface MeasureOptions {
  seeds?: number;
  task?: string;
  evaluation?: string;
  json?: boolean;
}

const LOG_BYTES = 1500;

async function commitNamed(repo: LocalRepository, ref: string): Promise<string> {
  const name = ["rev-parse", "--verify", "--quiet", "--end-of-options"];
  // In two steps, since a suffix would become part of a search such as ":/text".
  const object = await repo.inWorkTree([...name, ref], [1, 128]);
  const commit = /^\w+$/.test(object) && (await repo.inWorkTree([...name, `${object}^{commit}`], [1, 128]));
  if (commit) return commit;
  throw new InputError(
    `"${oneLine(ref, 100)}" names no commit in this repository. Give a branch, a tag or a commit's id, such as HEAD. For one on GitHub, run git fetch first.`,
  );
}

const isAncestor = async (repo: LocalRepository, commit: string, of: string): Promise<boolean> =>
  (await repo.inWorkTree(["merge-base", commit, of], [1, 128])) === commit;

/** The task that made this commit, if one did. */
async function taskBehind(repo: LocalRepository, commit: string): Promise<TaskState | null> {
  const refs = await repo.git.lines(["for-each-ref", "--format=%(refname)", "--contains", commit]);
  for (const { id, remoteName, commit: ledger } of await repo.tasks()) {
    const branch = remoteName ? `refs/remotes/${remoteName}/${experimentBranch(id)}` : branchRef(experimentBranch(id));
    if (!refs.some((ref) => ref === branch || ref.startsWith(`${CANDIDATES}/${id}/`))) continue;
    const task = await ledger.state();
    if (task.branch.incumbent && !(await isAncestor(repo, commit, task.base.sha))) return task;
  }
  return null;
}

/** An agent's commit is held to its task's evaluation, unless one is named. Any other gets today's, and the trust that HEAD has. */
async function termsFor(repo: LocalRepository, commit: string, options: MeasureOptions) {
  const named = options.task === undefined ? null : await (await repo.findTask(options.task)).commit.state();
  if (named && !named.branch.incumbent)
    throw new InputError(`Task ${named.id} has no baseline yet, so it cannot judge a commit. Leave --task out.`);
  const task = named ?? (await taskBehind(repo, commit));
  if (task && options.evaluation === undefined) {
    const terms: Request["terms"] = { footprint: task.branch.footprint, grant: grantOf(task) };
    return { task: task.id, settings: task.settings, terms };
  }
  const { sha: head } = await repo.head();
  const config = await repo.config(head);
  const names = Object.keys(config.evaluations);
  if (options.evaluation === undefined && names.length > 1 && !names.includes("default"))
    throw new InputError(
      `The configuration has several evaluations. Choose one with --evaluation: ${listSome(names, 10)}.`,
    );
  const own = task ? task.base.sha : (await isAncestor(repo, commit, head)) ? commit : head;
  return { task: null, settings: freezeSettings(config, options.evaluation), terms: { own } };
}

async function measure({ repo, terminal, signal }: Session, ref: string, options: MeasureOptions): Promise<number> {
  const commit = await commitNamed(repo, ref);
  const { task, settings, terms } = await termsFor(repo, commit, options);
  const { metric, noise } = settings.evaluation;
  if (!metric)
    throw new InputError(
      "The evaluation has no metric, so there is no number to measure. Give it one in the configuration.",
    );
  await repo.requireFitForTask(commit);
  // The seeds are the same for every commit, so that two can be compared seed by seed.
  const count = options.seeds ?? (noise === "none" ? 1 : SEEDS.usual);
  const seeds = Array.from({ length: count }, (_, index) => seedFor("", "measure", index));
  const evaluation = task ? `task ${task}'s evaluation` : `the evaluation "${settings.evaluationName}"`;
  terminal.say(`Measuring ${shortSha(commit)} on ${plural(count, "seed")}, with ${evaluation}.`);
  const uncommitted = await repo.uncommitted();
  if (uncommitted.length > 0)
    terminal.notice(`The commit is measured without the uncommitted ${listSome(uncommitted)}.`);

  const values: (number | null)[] = [];
  const failures: { seed: number; reason: string }[] = [];
  const context = { host: repo.host, observer: terminal, signal };
  try {
    for await (const measurement of measureCommit(context, { remote: repo.remote, settings, commit, seeds, terms })) {
      const { seed, checks, failureLog } = measurement;
      const [value, failure] = [validMetric(measurement), checks.find(isFailure)];
      const reason = failure ? `The ${describeFailure(failure)}.` : "It gave no score.";
      values.push(value);
      terminal.say(`seed ${seed}: ${value === null ? `failed. ${reason}` : `${metric} ${formatMetric(value)}`}`);
      if (value !== null) continue;
      if (failures.length === 0 && failureLog) terminal.say(indent(tail(failureLog, LOG_BYTES)));
      failures.push({ seed, reason });
    }
  } finally {
    terminal.rest();
  }

  // A mean of the runs that passed would flatter code that sometimes fails.
  const passed = values.filter((value) => value !== null);
  const found = failures.length > 0 ? null : meanOf(passed, startBelief(noise), 1);
  const { gain: mean = null, low = null, high = null } = found ?? {};
  const range = formatInterval({ low, high }, formatScore);
  terminal.say(
    mean === null
      ? `${failures.length} of ${plural(count, "run")} failed, so there is no mean.`
      : `${metric} is ${formatScore(mean, uncertaintyOf({ low, high }))}${range && ` (95% interval ${range})`}, on ${plural(count, "seed")}.`,
  );
  if (count > 1 && low !== null && low === high && noise !== "none")
    terminal.notice("Every seed gave the same number. Check that the evaluation reads LOOPWRIGHT_SEED.");
  if (options.json)
    process.stdout.write(
      `${JSON.stringify({ commit, task, metric, seeds, values, mean, low, high, failures }, null, 2)}\n`,
    );
  return failures.length > 0 ? EXIT.fault : EXIT.ok;
}

export function addMeasureCommand(program: Command, { exit, openToWrite }: CommandContext): void {
  program
    .command("measure <ref>")
    .description("run the evaluation on any commit, on several seeds")
    .option("--seeds <n>", "how many seeds (default: 5, or 1 with noise: none)", seedCount)
    .option("--task <id>", "judge it by this task's evaluation")
    .option("--evaluation <name>", "one of the configuration's evaluations")
    .option("--json", "print JSON")
    .action(async (ref: string, options: MeasureOptions) =>
      exit(await measure(sparingOutput(await openToWrite(), options.json), ref, options)),
    );
}
