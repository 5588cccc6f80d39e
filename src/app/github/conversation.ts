import type { Conversation } from "../../core/snapshot.ts";
import type { TaskState } from "../../core/state.ts";
import { isNews, type Remark } from "../../core/steering/hear.ts";
import type { Cursors } from "../../core/steering/schema.ts";
import { tail } from "../../core/text/cut.ts";
import { visible } from "../../core/text/inert.ts";
import { unlessMissing } from "./client.ts";
import { MARKER } from "./comments.ts";
import { type Issue, isoTime } from "./issues.ts";
import type { Pull } from "./pulls.ts";
import type { Repository } from "./repository.ts";

// What people write is read from GitHub's lists and never from events, since events get lost.

const HUNK_LINES = 12;
const HUNK_BYTES = 1200;

interface Item extends Pick<Remark, "body" | "at" | "url" | "place"> {
  id: number;
  user: { login: string; type?: string | undefined } | null;
}

/** One of GitHub's lists of comments. */
interface List {
  /** Opens the source of each of its remarks. */
  name: "issue" | "pull" | "inline" | "review";
  thread: number;
  /** Its length, as the issue or pull request gives it. Null for a list that can only be read whole. */
  count: number | null;
  read(since?: string): Promise<Item[]>;
  /** Pages shift when a comment is deleted while they are read, so one that is not listed may still exist. */
  exists(id: number): Promise<boolean>;
}

export async function readConversation(
  repository: Repository,
  task: TaskState,
  issue: Issue,
  pull: Pull | null,
): Promise<Conversation> {
  const all: Conversation = { remarks: [], deleted: [], cursors: {} };
  const lists = [commentsOn(repository, "issue", issue.number, issue.comments)];
  if (pull)
    lists.push(
      commentsOn(repository, "pull", pull.number, pull.comments),
      reviewsOn(repository, pull),
      inlineOn(repository, pull),
    );
  for (const list of lists) {
    const { remarks, deleted, cursors } = await readList(repository, task, list);
    all.remarks.push(...remarks);
    all.deleted.push(...deleted);
    Object.assign(all.cursors, cursors);
  }
  all.remarks.sort((a, b) => a.at.localeCompare(b.at));
  return all;
}

async function readList(repository: Repository, task: TaskState, list: List): Promise<Conversation> {
  const cursor = task.cursors[list.name];
  if (!cursor && list.count === 0) return { remarks: [], deleted: [], cursors: {} };
  // GitHub's times are whole seconds and `since` may be exclusive, so the request starts a second early.
  const since = cursor && new Date(Date.parse(cursor.at) - 1000).toISOString();
  const changed = cursor && list.count !== null ? await list.read(since) : null;
  const expected = (cursor?.count ?? 0) + (changed ?? []).filter(({ id }) => id > (cursor?.id ?? 0)).length;
  // A deletion shows only in the count.
  const whole = !changed || expected !== list.count;
  const items = whole ? await list.read() : changed;

  const remarks: Remark[] = [];
  for (const { id, user, ...item } of items) {
    const remark = { ...item, source: `${list.name}-${id}`, thread: list.thread, author: user?.login ?? "" };
    // An inline comment gets its id and its time while its review is still a private draft.
    const seen = cursor && id <= cursor.id && item.at < (since ?? "") && list.name !== "inline";
    const known = remark.source in task.steering.heard;
    if (known ? !isNews(task, remark) : seen || item.body.trim() === "") continue;
    if (!item.body.startsWith(MARKER) && (await repository.isWriter(user))) remarks.push(remark);
  }

  const deleted: string[] = [];
  const sources = [...task.guidance, task.steering.latest].flatMap((guidance) => guidance?.source ?? []);
  for (const source of new Set(whole ? sources : [])) {
    const [name, id] = partsOf(source);
    if (name === list.name && !items.some((item) => item.id === id) && !(await list.exists(id))) deleted.push(source);
  }

  const next: Cursors[string] = {
    id: items.reduce((most, { id }) => Math.max(most, id), cursor?.id ?? 0),
    at: new Date(
      items.reduce((latest, { at }) => Math.max(latest, Date.parse(at)), cursor ? Date.parse(cursor.at) : 0),
    ).toISOString(),
    count: whole ? items.length : expected,
  };
  const moved =
    next.id !== (cursor?.id ?? 0) || next.count !== (cursor?.count ?? 0) || (cursor && next.at !== cursor.at);
  return { remarks, deleted, cursors: moved ? { [list.name]: next } : {} };
}

function partsOf(source: string): [string, number] {
  const [name = "", id] = source.split("-");
  return [name, Number(id)];
}

function commentsOn({ octokit, name: repo }: Repository, name: "issue" | "pull", thread: number, count: number): List {
  return {
    ...{ name, thread, count },
    async read(since) {
      const query = { ...repo, issue_number: thread, per_page: 100, ...(since && { since }) };
      return (await octokit.paginate(octokit.rest.issues.listComments, query)).map(
        ({ id, user, body = "", updated_at: at, html_url: url }) => ({ id, user, body, at: isoTime(at), url }),
      );
    },
    exists: async (id) => (await unlessMissing(octokit.rest.issues.getComment({ ...repo, comment_id: id }))) !== null,
  };
}

function inlineOn({ octokit, name: repo }: Repository, { number, inlineComments }: Pull): List {
  const read = async (since?: string) =>
    octokit.paginate(octokit.rest.pulls.listReviewComments, {
      ...repo,
      pull_number: number,
      per_page: 100,
      ...(since && { since }),
    });
  return {
    ...{ name: "inline", thread: number, count: inlineComments },
    read: async (since) =>
      (await read(since)).map(
        ({ id, user, body, updated_at: at, html_url: url, path, line, original_line, diff_hunk }) => {
          // The hunk ends at the line that the comment is on.
          const hunk = tail(visible(diff_hunk).split("\n").slice(-HUNK_LINES).join("\n"), HUNK_BYTES);
          return {
            id,
            user,
            body,
            at: isoTime(at),
            url,
            place: { file: path, line: line ?? original_line ?? null, hunk },
          };
        },
      ),
    exists: async (id) => (await read()).some((comment) => comment.id === id),
  };
}

function reviewsOn({ octokit, name: repo }: Repository, { number }: Pull): List {
  return {
    ...{ name: "review", thread: number, count: null },
    async read() {
      const reviews = await octokit.paginate(octokit.rest.pulls.listReviews, {
        ...repo,
        pull_number: number,
        per_page: 100,
      });
      // A review cannot be deleted, but one that is dismissed no longer speaks.
      return reviews.flatMap(({ id, user, body, state, submitted_at: at, html_url: url }) =>
        at ? [{ id, user, body: state === "DISMISSED" ? "" : (body ?? ""), at: isoTime(at), url }] : [],
      );
    },
    exists: async () => true,
  };
}

/** A second reaction of the same kind changes nothing. A review's own text can take none. */
export async function react({ octokit, name: repo }: Repository, source: string, ok: boolean): Promise<void> {
  const [name, id] = partsOf(source);
  const reaction = { ...repo, comment_id: id, content: ok ? ("+1" as const) : ("confused" as const) };
  if (name === "inline") await octokit.rest.reactions.createForPullRequestReviewComment(reaction);
  else if (name !== "review") await octokit.rest.reactions.createForIssueComment(reaction);
}
