import type { Obstacle } from "../../engine/base/errors.ts";
import { inline } from "../../engine/base/text/text.ts";
import type { Review } from "../../engine/records/measurement.ts";
import type { UnpostedCheck } from "../../engine/state/parts/publishing.ts";
import { leaseOf, type TaskState } from "../../engine/state/state.ts";
import type { Repository } from "./client.ts";
import { fitBody } from "./comments.ts";

const REFUSAL_NAME = "Loopwright cannot push";

async function findCheck({ octokit, name }: Repository, ref: string, checkName: string) {
  const { data } = await octokit.rest.checks.listForRef({ ...name, ref, check_name: checkName });
  return data.check_runs.toSorted((a, b) => b.id - a.id)[0];
}

const urlOf = ({ webUrl }: Repository, run: { id: number; html_url: string | null }): string =>
  run.html_url ?? `${webUrl}/runs/${run.id}`;

export async function findCheckUrl(repository: Repository, check: UnpostedCheck): Promise<string | null> {
  const run = await findCheck(repository, check.head, check.name);
  return run ? urlOf(repository, run) : null;
}

/** Returns the check run's address. It is made once and complete, since a job's token cannot count on updating one. */
export async function createCheck(
  repository: Repository,
  check: UnpostedCheck,
  report: string,
  findings: Review["findings"],
): Promise<string> {
  const annotations = findings.flatMap(({ file, line, message }) => {
    const lines = { start_line: line ?? 1, end_line: line ?? 1 };
    return file ? { path: file.replace(/^\.\//, ""), ...lines, annotation_level: "warning" as const, message } : [];
  });
  const { data } = await repository.octokit.rest.checks.create({
    ...repository.name,
    name: check.name,
    head_sha: check.head,
    status: "completed",
    // An idea that did not help is no failure of the pull request.
    conclusion: check.good ? "success" : "neutral",
    output: { title: check.title, summary: fitBody(report), ...(annotations.length > 0 && { annotations }) },
  });
  return urlOf(repository, data);
}

/** Reports through a check run that every push was refused, since the job cannot record that in the ledger. */
export async function postRefusal(
  { octokit, name }: Repository,
  task: TaskState,
  lease: string,
  obstacle: Obstacle,
): Promise<void> {
  await octokit.rest.checks.create({
    ...name,
    name: REFUSAL_NAME,
    head_sha: task.branch.head,
    status: "completed",
    conclusion: "action_required",
    completed_at: new Date().toISOString(),
    external_id: lease,
    output: {
      title: "Loopwright cannot push its record",
      summary: `${inline(obstacle.reason, 1000)}\n\n${inline(obstacle.fix, 1000)}`,
    },
  });
}

/** What the job for one of the task's leases left, if it could not push. */
export async function readRefusal(repository: Repository, task: TaskState): Promise<Obstacle | null> {
  const run = await findCheck(repository, task.branch.head, REFUSAL_NAME);
  if (!run || !leaseOf(task, run.external_id ?? "")) return null;
  const [reason = "", fix = ""] = (run.output.summary ?? "").replace(/\\(.)/g, "$1").split("\n\n");
  return { reason, fix };
}
