import { guidanceText } from "../../core/intent.ts";
import type { Cursors, Guidance } from "../../core/records.ts";
import { head } from "../../core/text/cut.ts";
import { isoTime } from "./issues.ts";
import type { Repository } from "./repository.ts";

const MARKER = "<!-- loopwright:";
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
  for await (const page of octokit.paginate.iterator(octokit.rest.issues.listComments, query)) {
    for (const comment of page.data.filter(({ body }) => body?.startsWith(`${MARKER}${key} -->`))) {
      if (ours.includes(comment.user?.login ?? "") || (await repository.isWriter(comment.user))) return comment;
    }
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
  const { octokit, name } = repository;
  const body = fitBody(`${MARKER}${key} -->\n${text}`);
  const existing = await findComment(repository, thread, key, since);
  if (!existing) await octokit.rest.issues.createComment({ ...name, issue_number: thread.issue, body });
  else if (existing.body?.trim() !== body)
    await octokit.rest.issues.updateComment({ ...name, comment_id: existing.id, body });
}

export const fitBody = (text: string): string => head(text.trim(), MAX_BODY_BYTES);

/**
 * Writers' comments past the cursors, on each of `threads`. They are read from the list rather than from events,
 * since events get lost. Only cursors that moved are returned.
 */
export async function readGuidance(
  repository: Repository,
  threads: number[],
  known: Cursors,
): Promise<{ guidance: Guidance[]; cursors: Cursors }> {
  const { octokit, name } = repository;
  const guidance: Guidance[] = [];
  const cursors: Cursors = {};
  for (const thread of threads) {
    const cursor = known[thread];
    // GitHub's times are whole seconds and `since` may be exclusive, so the request starts a second early.
    const since = cursor && new Date(Date.parse(cursor.at) - 1000).toISOString();
    const comments = await octokit.paginate(octokit.rest.issues.listComments, {
      ...name,
      issue_number: thread,
      per_page: 100,
      ...(since && { since }),
    });
    for (const { id, body = "", user, created_at: createdAt } of comments.filter(
      (comment) => comment.id > (cursor?.id ?? 0),
    )) {
      const at = isoTime(createdAt);
      cursors[thread] = { id, at };
      const text = guidanceText(body);
      if (!user || text === "" || body.startsWith(MARKER) || !(await repository.isWriter(user))) continue;
      guidance.push({ id: `comment-${id}`, author: user.login, text, at });
    }
  }
  return { guidance: guidance.sort((a, b) => a.at.localeCompare(b.at)), cursors };
}
