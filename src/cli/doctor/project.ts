import { InputError } from "../../engine/base/errors.ts";
import { listSome, plural } from "../../engine/base/text/text.ts";
import { checkSkills, describeSkillCheck } from "../../engine/brief/check.ts";
import { SKILLS_FOLDER } from "../../engine/brief/pure/skill.ts";
import { Project } from "../../engine/checkout/project.ts";
import { type Tree, treeAt } from "../../engine/checkout/tree.ts";
import type { Config, Evaluation } from "../../engine/config/schema.ts";
import type { Settings } from "../../engine/config/settings.ts";
import { checkPin } from "../../engine/ledger/start.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import { adviceOn } from "../../engine/report/advice.ts";
import { blocker, type Finding, note, ok, warning } from "../../engine/setup/doctor/pure/finding.ts";
import { driftAt } from "../../engine/setup/installation.ts";
import { attemptOf, codeDigest, loadProof, type ReadingAttempt, readingKey } from "../../engine/setup/last-reading.ts";

const AREA = "project";

/** Whether a task could start from HEAD, and which uncommitted files it would lack. */
export async function projectFindings(
  repo: LocalRepository,
  tree: Tree,
  config: Config,
  all: Settings[],
): Promise<Finding[]> {
  const findings = all
    .filter(({ drafted }) => !drafted)
    .flatMap((settings) => adviceOn(settings, [...tree.files.keys()]))
    .map((advice) => warning(AREA, advice));
  try {
    const base = await repo.head();
    await repo.requireFitForTask(base.sha);
    for (const settings of all) await checkPin(repo.git, { base, settings, budget: config.budget });
    findings.push(ok(AREA, `A task can start from ${base.branch}.`));
    const drifted = (await driftAt(repo.git, base.sha, config)) ?? [];
    if (drifted.length > 0) {
      const text = `Behind this version or the configuration, as committed: ${listSome(drifted.map(({ path }) => path))}.`;
      findings.push(warning(AREA, text, "Run loopwright init --refresh, and commit."));
    }
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    findings.push(blocker(AREA, error.message));
  }
  const uncommitted = await repo.uncommitted();
  if (uncommitted.length > 0)
    findings.push(note(AREA, `A task would start without the uncommitted ${listSome(uncommitted)}.`));
  return [...findings, ...(await skillFindings(repo, tree, config))];
}

async function skillFindings(repo: LocalRepository, tree: Tree, config: Config): Promise<Finding[]> {
  const check = await checkSkills(tree, config);
  const problems = describeSkillCheck(check).map((problem) => warning("skills", problem));
  const status = ["--no-optional-locks", "status", "--porcelain", "--", SKILLS_FOLDER];
  if (await repo.inWorkTree(status, []))
    problems.push(warning("skills", `${SKILLS_FOLDER} has changes that no task will see.`, "Commit them."));
  const counts = `${plural(check.skills.length, "skill")}, and ${plural(check.spec.documents.length, "document")} in the spec index.`;
  return problems.length > 0 ? problems : [ok("skills", counts)];
}

const METRIC_AREA = "metric";
const NEWEST_TASKS = 20;
const TRY_AGAIN = "To try it again, run loopwright init --prove.";

/** Whether the metric could be read in the evaluation's latest run, which is init's proof or a task's baseline. */
export async function metricFindings(
  repo: LocalRepository,
  tree: Tree,
  { evaluation, mode }: Settings,
): Promise<Finding[]> {
  if (!evaluation.metric || mode === "build") return [];
  const attempts = [loadProof(repo.remote.cacheDir, evaluation), await baselineAttempt(repo, evaluation)];
  const [latest] = attempts.filter((attempt) => attempt !== null).sort((a, b) => b.at.localeCompare(a.at));
  if (!latest) return [];
  if (!latest.failure) return [ok(METRIC_AREA, `The latest run reported ${evaluation.metric}.`)];
  const { text, fix = "Correct metric, or add read." } = latest.failure;
  return latest.code === (await codeDigest(tree, evaluation))
    ? [blocker(METRIC_AREA, `In the latest run, the ${text}.`, `${fix} ${TRY_AGAIN}`)]
    : [warning(METRIC_AREA, `The code has changed since a run in which the ${text}.`, TRY_AGAIN)];
}

async function baselineAttempt(repo: LocalRepository, evaluation: Evaluation): Promise<ReadingAttempt | null> {
  // A damaged ledger is skipped here, since `storageFindings` reports it.
  for (const { commit } of (await repo.tasks().catch(() => [])).slice(0, NEWEST_TASKS)) {
    const task = await commit.state().catch(() => null);
    if (!task || task.branch.baselines === 0 || readingKey(task.settings.evaluation) !== readingKey(evaluation))
      continue;
    if (task.branch.baseline) return { at: task.lanes.leasedAt, code: "", failure: null };
    // A baseline from before the settings changed says nothing about the current ones.
    const last = (await commit.records().catch(() => [])).findLast(
      ({ type }) => type === "baseline" || type === "repinned",
    );
    if (last?.type !== "baseline") continue;
    const tree = await treeAt(new Project(repo.remote, repo.dir, []), last.commit);
    const attempt = await attemptOf(last.measurement, last.at, evaluation, tree);
    if (attempt) return attempt;
  }
  return null;
}
