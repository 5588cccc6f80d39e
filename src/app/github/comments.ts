import { head } from "../../engine/base/text/cut.ts";
import { unlessMissing } from "./client.ts";
import { readSteadily } from "./pages.ts";
import type { Repository } from "./repository.ts";

export const MARKER = "<!-- loopwright:";
const WORKFLOW_BOT = "github-actions[bot]";
export const MAX_BODY_BYTES = 65_000;

/** Where we comment, and the other login, beside the workflow's, that our comments may carry. */
export interface Thread {
  issue: number;
  bot: string | null;
}

interface Comment {
  id: number;
  body?: string | undefined;
}

/** Our comment with this key. A marker counts only on a comment that we, or a writer's own token, wrote. */
export async function findComment(
  repository: Repository,
  { issue, bot }: Thread,
  key: string,
  since?: string,
): Promise<Comment | null> {
  const { octokit, name } = repository;
  const ours = [WORKFLOW_BOT, bot, repository.bot];
  const query = { ...name, issue_number: issue, per_page: 100, ...(since && { since }) };
  const comments = await readSteadily(() => octokit.paginate.iterator(octokit.rest.issues.listComments, query));
  for (const comment of comments.filter(({ body }) => body?.startsWith(`${MARKER}${key} -->`))) {
    if (ours.includes(comment.user?.login ?? "") || (await repository.isWriter(comment.user))) return comment;
  }
  return null;
}

/** Creates the comment with this key, or brings it up to date. `since` spares reading older pages. */
export async function ensureComment(
  repository: Repository,
  thread: Thread,
  key: string,
  text: string,
  since?: string,
): Promise<void> {
  const existing = await findComment(repository, thread, key, since);
  if (existing) await updateComment(repository, existing, key, text);
  else await createComment(repository, thread.issue, key, text);
}

/** Null if it has been deleted. */
export async function readComment({ octokit, name }: Repository, id: number): Promise<Comment | null> {
  return (await unlessMissing(octokit.rest.issues.getComment({ ...name, comment_id: id })))?.data ?? null;
}

/** Returns its id. */
export async function createComment(
  { octokit, name }: Repository,
  issue: number,
  key: string,
  text: string,
): Promise<number> {
  return (await octokit.rest.issues.createComment({ ...name, issue_number: issue, body: marked(key, text) })).data.id;
}

export async function updateComment(
  { octokit, name }: Repository,
  comment: Comment,
  key: string,
  text: string,
): Promise<void> {
  const body = marked(key, text);
  if (comment.body?.trim() !== body) await octokit.rest.issues.updateComment({ ...name, comment_id: comment.id, body });
}

const marked = (key: string, text: string): string => fitBody(`${MARKER}${key} -->\n${text}`);

export const fitBody = (text: string): string => head(text.trim(), MAX_BODY_BYTES);
