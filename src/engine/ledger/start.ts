import { isUtf8 } from "node:buffer";
import { isDeepStrictEqual } from "node:util";
import { BlockedError, InputError } from "../base/errors.ts";
import type { Git } from "../base/git/git.ts";
import { commitSubject } from "../base/text/text.ts";
import { isTuned } from "../config/agent.ts";
import { CONFIG_PATHS, labelIn, pickConfig } from "../config/file/parse.ts";
import type { Intent } from "../config/intent/intent.ts";
import type { Budget, Config } from "../config/schema.ts";
import { checkPlan, type Settings, workSettingsSchema } from "../config/settings.ts";
import { experimentBranch } from "../records/refs.ts";
import { readParameters } from "../search/tune/parameter-file.ts";
import { holdersOf, type TaskState } from "../state/state.ts";
import { INTENT_FILE } from "./layout.ts";
import { BranchMoved, type Ledger } from "./ledger.ts";

/** What a task runs on, fixed when it starts. */
export interface Pin {
  base: TaskState["base"];
  settings: Settings;
  budget: Budget;
}

export interface Starter {
  by: string;
  issue: number | null;
  bot: string | null;
  labelling?: number;
  labelledAt?: string;
  issueDigest?: string;
}

export async function configAt(git: Git, commit: string, where: string): Promise<Config> {
  return pickConfig(await configFiles(git, commit), where);
}

/** The label that starts a task. It is known even when the configuration is broken, so that we can say so. */
export async function labelAt(git: Git, commit: string): Promise<string> {
  const [bytes] = (await configFiles(git, commit)).values();
  return labelIn(bytes);
}

async function configFiles(git: Git, commit: string): Promise<Map<string, Buffer>> {
  const contents = await git.read(CONFIG_PATHS.map((path) => `${commit}:${path}`));
  return new Map(CONFIG_PATHS.flatMap((path, index) => (contents[index] ? [[path, contents[index]] as const] : [])));
}

/** Throws an InputError for what can be seen to be wrong before anything runs. `git` must hold the base commit. */
export async function checkPin(git: Git, { base, settings, budget }: Pin): Promise<void> {
  checkPlan(settings, budget);
  const { rubric } = settings.evaluation;
  if (rubric && !(await git.read([`${base.sha}:${rubric}`]))[0])
    throw new InputError(`rubric is "${rubric}", which is not committed. Commit it, or correct the path.`);
  const { tune } = settings.agent;
  if (!isTuned(settings.agent) || !tune) return;
  const [bytes] = await git.read([`${base.sha}:${tune.file}`]);
  if (!bytes)
    throw new InputError(`agent.tune.file is "${tune.file}", which is not committed. Commit it, or correct the path.`);
  // Writing a value would turn every other byte that is not UTF-8 into a replacement character.
  if (!isUtf8(bytes)) throw new InputError(`${tune.file} is not UTF-8. Save it as UTF-8, and commit it.`);
  const result = readParameters(tune.file, bytes.toString(), tune.parameters);
  if (!result.ok) throw new InputError(result.problem);
  for (const [name, range] of Object.entries(tune.parameters)) {
    if (!("min" in range) || range.min === undefined || range.type || range.min < 0 || range.max - range.min < 3)
      continue;
    if (![range.min, range.max, result.point[name]].every(Number.isInteger)) continue;
    throw new InputError(
      `agent.tune.parameters.${name} and its range are whole numbers. Add "type: integer", or "type: float" if 2.5 would do.`,
    );
  }
}

/**
 * Creates the ledger and the experiment branch in one push. The branch opens with an empty commit, so that a pull
 * request can be opened at once. False if another controller was first. The ledger must have fetched the base.
 */
export async function startTask(
  ledger: Ledger,
  intent: Intent,
  pin: Pin,
  starter: Starter,
  at: string,
): Promise<boolean> {
  const { git, task } = ledger;
  // This commit may start the project's CI. It has no [skip ci], since a squash would copy that to the default branch.
  const message = `Start task ${task}: ${commitSubject(intent.title)}\n`;
  const head = await git.commitTree(`${pin.base.sha}^{tree}`, [pin.base.sha], message);
  try {
    return await ledger.append({
      records: [{ type: "started", at, task, title: intent.title, ...starter, ...pin, head }],
      files: { [INTENT_FILE]: intent.text },
      head,
    });
  } catch (error) {
    if (!(error instanceof BranchMoved)) throw error;
    throw new BlockedError({
      reason: `The branch ${experimentBranch(task)} already exists, without a ledger.`,
      fix: "Rename or delete it.",
    });
  }
}

const same = (a: unknown, b: unknown): boolean =>
  isDeepStrictEqual(JSON.parse(JSON.stringify(a)), JSON.parse(JSON.stringify(b)));

export const judgesAlike = (a: Settings, b: Settings): boolean =>
  same([a.evaluation, a.setup ?? ""], [b.evaluation, b.setup ?? ""]);

/**
 * Takes in a newer pin, and says how much of it. A task that may start `fresh` moves onto its base, by a merge, so
 * that nothing is force-pushed. Any other takes only the settings for how work is done, never for how it is judged.
 */
export async function repinTask(
  ledger: Ledger,
  pin: Pin,
  fresh: boolean,
  at: string,
): Promise<"all" | "work" | "nothing"> {
  const { base, settings, budget } = ledger.state;
  const { head: oldHead } = ledger.state.branch;
  if (same(pin, { base, settings, budget })) return "nothing";
  // What a person pushed to the branch may be their fix, and the merge below would drop it.
  if (!fresh || (await ledger.branchTip()) !== oldHead) {
    const work = workSettingsSchema.parse(pin.settings);
    const withDaily = { ...budget, daily: pin.budget.daily };
    // What a run may write changes no number that has been measured. A drafted evaluation is not the configured one.
    const { outputs } = (
      settings.drafted || pin.settings.evaluationName !== settings.evaluationName ? settings : pin.settings
    ).evaluation;
    const before = [workSettingsSchema.parse(settings), budget, settings.evaluation.outputs];
    if (same([work, withDaily, outputs], before)) return "nothing";
    checkPlan({ ...settings, reviewer: undefined, ...work }, withDaily);
    await ledger.update(() => ({
      records: [
        { type: "reconfigured", at, settings: work, outputs },
        { type: "budgeted", at, budget: withDaily },
      ],
    }));
    return "work";
  }

  let head = oldHead;
  if (pin.base.sha !== base.sha) {
    await ledger.fetch(oldHead);
    head = await ledger.git.commitTree(
      `${pin.base.sha}^{tree}`,
      [oldHead, pin.base.sha],
      `Restart task ${ledger.task} from a newer base\n`,
    );
  }
  const moved = await ledger.update((state) =>
    holdersOf(state).length > 0 || state.branch.head !== oldHead
      ? null
      : { records: [{ type: "repinned", at, ...pin, head }], head },
  );
  return moved ? "all" : "nothing";
}
