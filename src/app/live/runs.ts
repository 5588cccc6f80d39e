import { oneLine } from "../../engine/base/text/text.ts";
import { CONTROL_PATH, ROUND_PATH } from "../github/audit-workflows.ts";
import { type Repository, unlessRefused } from "../github/client.ts";
import { dispatchOf } from "../github/runs.ts";
import type { CheckIssue } from "./issue.ts";

/** A workflow run that the live check caused. */
export interface CheckRun {
  id: number;
  workflow: "control" | "round";
  event: string;
  status: "queued" | "running" | "ended";
  conclusion: string | null;
  url: string;
}

/** Oldest first. */
export async function runsOf({ octokit, name }: Repository, issue: CheckIssue): Promise<CheckRun[]> {
  const query = { ...name, created: `>=${issue.createdAt}`, per_page: 100 };
  const runs = await octokit.paginate(octokit.rest.actions.listWorkflowRunsForRepo, query);
  return runs.toReversed().flatMap((run) => {
    const { id, path, display_title: title, event, status, conclusion, html_url: url } = run;
    const isRound = path.startsWith(ROUND_PATH) && dispatchOf(run).task === String(issue.number);
    // GitHub names such a run after the issue or the pull request, whose title holds the issue's.
    const isControl = path.startsWith(CONTROL_PATH) && title.includes(issue.title);
    if (!isRound && !isControl) return [];
    const stage = status === "completed" ? "ended" : status === "in_progress" ? "running" : "queued";
    return [{ id, workflow: isRound ? "round" : "control", event, status: stage, conclusion, url }];
  });
}

export const isUnfinished = ({ status }: CheckRun): boolean => status !== "ended";

/** GitHub cancels a waiting control run when a newer one comes, which loses nothing. */
export const hasFailed = ({ workflow, conclusion }: CheckRun): boolean =>
  conclusion !== null && !["success", "skipped", ...(workflow === "control" ? ["cancelled"] : [])].includes(conclusion);

/** The errors of the run's first failed job, which hold the action's own message or why GitHub did not start it. */
export async function errorsOf({ octokit, name }: Repository, run: CheckRun): Promise<string> {
  const { data } = await octokit.rest.actions.listJobsForWorkflowRun({ ...name, run_id: run.id });
  const job = data.jobs.find(({ conclusion }) => conclusion === "failure");
  if (!job) return "";
  const id = Number(job.check_run_url.split("/").at(-1));
  // Not every token may read checks.
  const notes = await unlessRefused(octokit.rest.checks.listAnnotations({ ...name, check_run_id: id }));
  const errors = (notes?.data ?? []).filter(({ annotation_level: level }) => level === "failure");
  return oneLine(errors.map(({ message }) => message).join(" "), 700);
}
