import type { OpenTask } from "../../engine/memory/pure/dream/audit.ts";
import { summaryOf } from "../../engine/memory/pure/dream/report.ts";
import { createCheck, findCheckUrl } from "./checks.ts";
import type { Repository } from "./client.ts";
import { fitBody } from "./comments.ts";
import { taskOf } from "./pulls.ts";

const NAME = "Loopwright dream";
const LABEL = "loopwright-dream";
const MARKER = "<!-- loopwright:dream -->";

/** The open pull requests of tasks. Only a request for each one says whether it conflicts. */
export async function openPulls({ octokit, name }: Repository): Promise<Map<string, OpenTask["pull"]>> {
  const pulls = new Map<string, OpenTask["pull"]>();
  for (const { number, head, base } of await octokit.paginate(octokit.rest.pulls.list, {
    ...name,
    state: "open",
    per_page: 100,
  })) {
    const task = taskOf({ head, base });
    if (!task) continue;
    const { mergeable } = (await octokit.rest.pulls.get({ ...name, pull_number: number })).data;
    pulls.set(task, { number, conflicts: mergeable === null ? null : !mergeable });
  }
  return pulls;
}

/**
 * One issue, edited in place even if somebody has closed it, and a check run on the memory's commit. `problems`
 * counts what the report asks a person to look at, and is null if that is not known.
 */
export async function publishReport(
  repository: Repository,
  commit: string,
  report: string,
  problems: number | null,
): Promise<void> {
  const { octokit, name } = repository;
  const body = fitBody(`${MARKER}\n${report}`);
  // Only people with rights can add a label, and the app and the workflow write under different logins.
  const labelled = await octokit.paginate(octokit.rest.issues.listForRepo, {
    ...name,
    labels: LABEL,
    state: "all",
    per_page: 100,
  });
  const [issue] = labelled
    .filter((issue) => issue.user?.type === "Bot" && issue.body?.startsWith(MARKER))
    .sort((a, b) => a.number - b.number);
  if (!issue) await octokit.rest.issues.create({ ...name, title: NAME, body, labels: [LABEL] });
  else if (issue.body?.trim() !== body) await octokit.rest.issues.update({ ...name, issue_number: issue.number, body });

  const title = problems === null ? "The dream needs a look." : summaryOf(problems);
  const check = { folder: "", name: NAME, title, head: commit, good: problems === 0 };
  if (!(await findCheckUrl(repository, check))) await createCheck(repository, check, report, []);
}
