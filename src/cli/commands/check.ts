import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { z } from "zod";
import { InputError } from "../../engine/base/errors.ts";
import { jsonIn } from "../../engine/base/text/formats.ts";
import { visible } from "../../engine/base/text/text.ts";
import { list } from "../../engine/config/fields.ts";
import { editableBy } from "../../engine/config/globs.ts";
import type { Decision } from "../../engine/config/policy.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import { actionsInCommand } from "../../engine/policy/classify.ts";
import {
  type Circumstances,
  circumstancesOf,
  decideAction,
  POLICY_FILE,
  policyNoteSchema,
  type Ruling,
} from "../../engine/policy/decide.ts";
import { NOTES_FOLDER } from "../../engine/records/refs.ts";
import type { CommandContext } from "../session/context.ts";
import { EXIT } from "../session/drive.ts";

const EXIT_CODES: Record<Decision, number> = {
  allow: EXIT.ok,
  deny: EXIT.blocked,
  "needs-approval": EXIT.needsApproval,
};

export interface CheckOptions {
  action: string;
  details?: string;
  task?: string;
  json?: boolean;
}

const detailsSchema = z.looseObject({
  paths: list(z.string()).optional(),
  path: z.string().optional(),
  command: z.string().optional(),
});
type Standing = z.infer<typeof policyNoteSchema>;

/** Says what the policy makes of an action. It only advises: the harness rules on each diff for itself. */
export async function check(
  context: CommandContext,
  { action, details: json = "{}", task, json: asJson }: CheckOptions,
): Promise<number> {
  const details = detailsSchema.safeParse(jsonIn(json)).data;
  if (!details)
    throw new InputError(
      `--details cannot be read. Write a JSON object, such as '{"paths": ["reward.py"], "command": "pip install einops"}'.`,
    );
  const ruling = await rulingOn(context, action, task, details);
  process.stdout.write(
    `${asJson ? JSON.stringify({ action, ...ruling, details }) : visible(`${ruling.decision}: ${ruling.why}.`)}\n`,
  );
  return EXIT_CODES[ruling.decision];
}

async function rulingOn(
  context: CommandContext,
  action: string,
  task: string | undefined,
  details: z.infer<typeof detailsSchema>,
): Promise<Ruling> {
  let standing: Standing;
  try {
    standing = (task === undefined && (await inRound(context.projectDir()))) || (await inProject(context, task));
  } catch (error) {
    // A policy that cannot be read allows nothing.
    if (error instanceof InputError)
      return { decision: "deny", why: `the policy cannot be read. ${error.message.replace(/\.$/, "")}` };
    throw error;
  }
  const { policy, edit, bootstrapping } = standing;
  const paths = [...(details.paths ?? []), ...(details.path ? [details.path] : [])].map((path) =>
    path.replace(/^\.\//, ""),
  );
  const sealed = action.startsWith("edit-") && paths.find((path) => !editableBy(["**"])(path));
  if (sealed) return { decision: "deny", why: `${sealed} is never editable` };
  // The command may amount to more than what it was called, and the strictest answer counts.
  const rulings = [action, ...actionsInCommand(details.command ?? "")].map((name): Ruling => {
    const { decision, why } = decideAction(policy, name, { bootstrapping }, { paths, edit });
    return { decision, why: name === action ? why : `the command is ${name}, and ${why}` };
  });
  const rank = ({ decision }: Ruling) => ["allow", "needs-approval", "deny"].indexOf(decision);
  return rulings.reduce((strictest, ruling) => (rank(ruling) > rank(strictest) ? ruling : strictest));
}

/** The task's frozen policy, which the harness leaves in a round's scratch copy. */
async function inRound(start: string): Promise<Standing | null> {
  for (let dir = resolve(start); dir !== dirname(dir); dir = dirname(dir)) {
    const file = join(dir, NOTES_FOLDER, POLICY_FILE);
    if (existsSync(file)) return policyNoteSchema.parse(JSON.parse(await readFile(file, "utf8")));
  }
  return null;
}

async function inProject(context: CommandContext, wanted: string | undefined): Promise<Standing> {
  const { repo } = await context.open();
  if (wanted !== undefined) {
    const task = await (await repo.findTask(wanted)).commit.state();
    return { policy: task.settings.policy, edit: task.settings.evaluation.edit, ...circumstancesOf(task) };
  }
  const { policy, evaluations } = await repo.config("HEAD");
  const edit = Object.values(evaluations).flatMap((evaluation) => evaluation.edit);
  return { policy, edit, ...(await circumstancesIn(repo)) };
}

/** Those of the latest task. A project that has none is still being set up. */
export function circumstancesIn(repo: LocalRepository): Promise<Circumstances> {
  return repo.findTask(undefined).then(
    async ({ commit }) => circumstancesOf(await commit.state()),
    () => ({ bootstrapping: true }),
  );
}
