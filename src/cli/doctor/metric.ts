import { Project } from "../../engine/checkout/project.ts";
import { type Tree, treeAt } from "../../engine/checkout/tree.ts";
import type { Evaluation } from "../../engine/config/schema.ts";
import type { Settings } from "../../engine/config/settings.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import { blocker, type Finding, ok, warning } from "../../engine/setup/doctor/pure/finding.ts";
import { attemptOf, codeDigest, loadProof, type ReadingAttempt, readingKey } from "../../engine/setup/last-reading.ts";

const AREA = "metric";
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
  if (!latest.failure) return [ok(AREA, `The latest run reported ${evaluation.metric}.`)];
  const { text, fix = "Correct metric, or add read." } = latest.failure;
  return latest.code === (await codeDigest(tree, evaluation))
    ? [blocker(AREA, `In the latest run, the ${text}.`, `${fix} ${TRY_AGAIN}`)]
    : [warning(AREA, `The code has changed since a run in which the ${text}.`, TRY_AGAIN)];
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
