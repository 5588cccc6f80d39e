import { DAY_MS } from "../engine/base/duration.ts";
import { BlockedError, InputError, type Obstacle } from "../engine/base/errors.ts";
import { checkIntent, type Intent, intentOfIssue, intentOfText, lowerBudget } from "../engine/config/intent/intent.ts";
import { isLiveCheck, LIVE_CHECK, liveCheckConfig } from "../engine/config/live-check.ts";
import { freezeSettings } from "../engine/config/settings.ts";
import { Ledger } from "../engine/ledger/ledger.ts";
import { checkPin, configAt, labelAt, type Pin, repinTask, startTask } from "../engine/ledger/start.ts";
import { branchRef } from "../engine/records/refs.ts";
import { startRefusal } from "../engine/report/views.ts";
import { readMessage } from "../engine/task/steering/commands.ts";
import type { Repository } from "./github/client.ts";
import { ensureComment, findComment } from "./github/comments.ts";
import { digestOf, hasLabel, type Issue, type Labelling, lastEditedAt, lastLabelling } from "./github/issues.ts";

export const LABEL_LIFE_MS = 3 * DAY_MS;
export const REFUSAL_KEY = "refusal-";
export const CHECK_REFUSAL_KEY = "check-refusal-";

/** No task has this id, so the store only ever holds the default branch's tip. */
export const scratchStore = ({ remote }: Repository): Ledger => new Ledger(remote, "default-branch");

/** Fetches the default branch's tip into `store`. Null in an empty repository. */
export async function fetchBase(repository: Repository, store: Pick<Ledger, "fetch">): Promise<Pin["base"] | null> {
  const branch = await repository.defaultBranch();
  const sha = await store.fetch(branchRef(branch));
  return sha === null ? null : { branch, sha };
}

/** Starts a task if a writer has labelled `issue`. Otherwise it says why not, once for each labelling. */
export async function startIfLabelled(repository: Repository, ledger: Ledger, issue: Issue): Promise<void> {
  const base = issue.open && issue.labels.length > 0 ? await fetchBase(repository, ledger) : null;
  const label = base && (await labelAt(ledger.git, base.sha));
  if (!base || !label || !hasLabel(issue, label)) return;
  const labelling = await lastLabelling(repository, issue.number, label);
  // An old label may date from before Loopwright was installed, so it starts nothing.
  if (!labelling || Date.now() - Date.parse(labelling.at) > LABEL_LIFE_MS) return;

  const thread = { issue: issue.number, bot: null };
  // A status comment shows that this labelling already had a task, whose branches have since been deleted.
  if (await findComment(repository, thread, "status", labelling.at)) return;
  const again = `remove the ${label} label and add it again`;
  if (!labelling.byWriter) {
    const reason = `The ${label} label was added by someone without write access to this repository.`;
    return ensureComment(
      repository,
      thread,
      "not-a-writer",
      startRefusal({ reason, fix: `To start the task, a writer can ${again}.` }),
    );
  }
  // By this key `doctor --live` tells a refusal of its check from that of a version which does not know the check.
  const isCheck = issue.body?.includes(LIVE_CHECK);
  const key = `${isCheck ? CHECK_REFUSAL_KEY : REFUSAL_KEY}${labelling.id}`;
  const retry = isCheck ? "run loopwright doctor --live again" : again;
  if (await findComment(repository, thread, key)) return;
  const obstacle = await tryStart(repository, ledger, issue, base, labelling);
  if (obstacle)
    await ensureComment(repository, thread, key, startRefusal({ ...obstacle, fix: `${obstacle.fix} Then ${retry}.` }));
}

async function tryStart(
  repository: Repository,
  ledger: Ledger,
  issue: Issue,
  base: Pin["base"],
  labelling: Labelling,
): Promise<Obstacle | null> {
  // The author can edit an issue at any time, and the label approves only what the writer saw.
  const trusted = issue.author?.login === labelling.by || (await repository.isWriter(issue.author));
  if (!trusted && (labelling.renamedSince || ((await lastEditedAt(repository, issue.number)) ?? "") >= labelling.at)) {
    return {
      reason: "The issue was edited after it was labelled, and its author has no write access.",
      fix: "Read it as it is now.",
    };
  }
  try {
    const intent = intentOfIssue(issue.title, issue.body);
    const pin = await pinAt(ledger, base, intent);
    checkIntent(intent, pin.settings);
    await startTask(
      ledger,
      intent,
      pin,
      {
        by: labelling.by,
        issue: issue.number,
        bot: repository.bot,
        labelling: labelling.id,
        labelledAt: labelling.at,
        issueDigest: digestOf(issue),
      },
      new Date().toISOString(),
    );
    return null;
  } catch (error) {
    if (error instanceof BlockedError) return error.obstacle;
    if (!(error instanceof InputError)) throw error;
    return {
      reason: "The configuration or the issue has a problem. Nothing was spent.",
      log: error.message,
      fix: "Correct it.",
    };
  }
}

/** A writer's command gets an answer even where there is no task to obey it. */
export async function answerWithoutTask(
  repository: Repository,
  issue: number,
  { id, body, user }: { id: number; body: string; user: { login: string; type?: string | undefined } | null },
): Promise<void> {
  if (readMessage(body).commands.length === 0 || !(await repository.isWriter(user))) return;
  const text =
    "This issue has no Loopwright task, so the command did nothing. To start one, add the task label, or remove it and add it again.";
  await ensureComment(repository, { issue, bot: null }, `no-task-${id}`, text);
}

export async function repinFromDefaultBranch(repository: Repository, ledger: Ledger, fresh: boolean): Promise<void> {
  const base = await fetchBase(repository, ledger);
  const { budget, steering, settings } = ledger.state;
  try {
    // An edit of the issue changes only the intent's text, never which evaluation judges.
    const intent = intentOfText(await ledger.commit.intent());
    const mayChoose = fresh && !isLiveCheck(ledger.state);
    const pin =
      base && (await pinAt(ledger, base, mayChoose ? intent : { ...intent, evaluation: settings.evaluationName }));
    const kept = pin && steering.budgetByHand ? { ...pin, budget: { ...budget, daily: pin.budget.daily } } : pin;
    if (kept) await repinTask(ledger, kept, fresh, new Date().toISOString());
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new BlockedError({
      reason: "The configuration cannot be used.",
      log: error.message,
      fix: "Correct it on the default branch.",
    });
  }
  await ledger.update((task) =>
    task.steering.repinDue ? { records: [{ type: "pin-checked", at: new Date().toISOString() }] } : null,
  );
}

async function pinAt(ledger: Ledger, base: Pin["base"], intent: Intent): Promise<Pin> {
  const own = await configAt(ledger.git, base.sha, `the branch ${base.branch}`);
  const config = intent.evaluation === LIVE_CHECK ? liveCheckConfig(own) : own;
  const pin = { base, settings: freezeSettings(config, intent.evaluation), budget: lowerBudget(config.budget, intent) };
  await checkPin(ledger.git, pin);
  return pin;
}
