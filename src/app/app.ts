import type { Probot, ProbotOctokit } from "probot";
import { z } from "zod";
import { taskOfBranch } from "../core/refs.ts";
import { taskOfPull } from "./github/pulls.ts";
import { Repository, type Site } from "./github/repository.ts";
import { reconcile } from "./reconcile.ts";

/** How the app is hosted. The handlers are the same either way. */
export interface Hosting {
  site: Site;
  /** The hosted app's login. Null in a workflow. */
  bot: string | null;
  /** Runs `work`, never two for one key at once. A server returns before it is done, and a workflow does not. */
  schedule(key: string, work: () => Promise<void>): Promise<void>;
}

const credentialsSchema = z.object({ token: z.string() });

/** Probot knows the credentials: an installation's token, which it renews, or the workflow's. */
export async function openRepository(
  { site, bot }: Hosting,
  octokit: ProbotOctokit,
  fullName: string,
): Promise<Repository> {
  const { token } = credentialsSchema.parse(await octokit.auth({ type: "installation" }));
  return new Repository(site, fullName, token, bot);
}

export function wake(hosting: Hosting, octokit: ProbotOctokit, fullName: string, issue: number): Promise<void> {
  return hosting.schedule(`${fullName}#${issue}`, async () =>
    reconcile(await openRepository(hosting, octokit, fullName), issue),
  );
}

/** An event only says which task to look at. What to do is read from GitHub and the ledger. */
export function loopwrightApp(hosting: Hosting): (app: Probot) => void {
  return (app) => {
    app.on(["issues.labeled", "issues.unlabeled", "issues.closed"], ({ octokit, payload }) =>
      wake(hosting, octokit, payload.repository.full_name, payload.issue.number),
    );

    app.on("issue_comment.created", async ({ octokit, payload: { repository, issue, comment } }) => {
      if (comment.user?.type === "Bot") return;
      const task = issue.pull_request
        ? await taskOfPull(await openRepository(hosting, octokit, repository.full_name), issue.number)
        : issue.number;
      if (task !== null) await wake(hosting, octokit, repository.full_name, task);
    });

    app.on("pull_request.closed", async ({ octokit, payload: { repository, pull_request: pull } }) => {
      const task = pull.head.repo?.id === repository.id ? taskOfBranch(pull.head.ref) : undefined;
      if (task) await wake(hosting, octokit, repository.full_name, Number(task));
    });
  };
}
