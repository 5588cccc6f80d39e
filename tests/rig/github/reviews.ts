import type { Json, Reply } from "../http.ts";
import type { Pulls } from "./pulls.ts";
import {
  type Call,
  checkText,
  forbidden,
  invalid,
  notFound,
  page,
  Refusal,
  type Routes,
  type Site,
  timestamp,
} from "./route.ts";
import { may } from "./tokens.ts";

const STATES: Record<string, string> = {
  APPROVE: "APPROVED",
  REQUEST_CHANGES: "CHANGES_REQUESTED",
  COMMENT: "COMMENTED",
};

/** Reviews and their inline comments. The emulator knows no diffs, so they are kept here. */
export function reviewRoutes(site: Site, pulls: Pulls): Routes {
  const { reviewComments } = site;
  const reviews: Json[] = [];
  // Reviews and their comments are numbered apart, as on GitHub, where an id says nothing across kinds.
  let reviewId = 3_000_000_000;
  let commentId = 2_000_000_000;

  const pullOf = (item: Json) => pulls.find(Number(item.pull_request_url.split("/").pop()));
  const on = (pull: Json, items: Json[]) => items.filter((item) => item.pull_request_url === pull.url);

  async function announce({ caller }: Call, item: Json, action: string, more = {}): Promise<void> {
    const details = { action, pull_request: await pullOf(item), ...more };
    if (item.diff_hunk) return site.emit(caller, "pull_request_review_comment", { ...details, comment: { ...item } });
    // A webhook spells the state in lower case, and the API in upper.
    const review = { ...item, body: item.body || null, state: item.state.toLowerCase() };
    return site.emit(caller, "pull_request_review", { ...details, review });
  }

  function checkMayChange({ caller }: Call, item: Json): void {
    const isOwn = caller.kind === "person" && caller.login === item.user.login;
    if (!isOwn && !may(caller, "pull_requests", "write")) throw forbidden(caller);
  }

  async function findReview({ params }: Call): Promise<Json> {
    const review = on(await pulls.find(params.pull_number), reviews).find(({ id }) => id === params.review_id);
    if (!review) throw notFound();
    return review;
  }

  function findComment({ params }: Call): Json {
    const comment = reviewComments.find(({ id }) => id === params.comment_id);
    if (!comment) throw notFound();
    return comment;
  }

  async function create(call: Call): Promise<Reply> {
    const { caller } = call;
    const { body = "", event, comments = [] } = call.body ?? {};
    if (caller.kind !== "person" && !may(caller, "pull_requests", "write")) throw forbidden(caller);
    const pull = await pulls.find(call.params.pull_number);
    for (const text of [{ body }, ...comments]) checkText("PullRequestReview", text);
    if (event && event !== "APPROVE" && !body && comments.length === 0) throw invalid("PullRequestReview", "No body");
    const hunks = comments.map(({ path, line }: Json) => hunkUpTo(pulls.patch(pull, path), line));
    const shared = {
      user: await site.emulator.get(`/users/${caller.login}`),
      author_association: may(caller, "contents", "write") ? "COLLABORATOR" : "NONE",
      commit_id: pull.head.sha,
      pull_request_url: pull.url,
    };
    const now = timestamp();
    const review = {
      ...shared,
      id: ++reviewId,
      node_id: `PRR_${reviewId}`,
      body,
      state: STATES[event] ?? "PENDING",
      html_url: `${pull.html_url}#pullrequestreview-${reviewId}`,
      ...(event && { submitted_at: now }),
    };
    reviews.push(review);
    if (!event) return { status: 200, body: review };

    const added = comments.map(({ path, line, body }: Json, index: number) => ({
      ...shared,
      path,
      line,
      body,
      id: ++commentId,
      node_id: `PRRC_${commentId}`,
      pull_request_review_id: review.id,
      diff_hunk: hunks[index],
      original_line: line,
      original_commit_id: pull.head.sha,
      side: "RIGHT",
      subject_type: "line",
      url: `${site.apiUrl}/repos/${site.repository.fullName}/pulls/comments/${commentId}`,
      html_url: `${pull.html_url}#discussion_r${commentId}`,
      created_at: now,
      updated_at: now,
    }));
    reviewComments.push(...added);
    await announce(call, review, "submitted");
    for (const comment of added) await announce(call, comment, "created");
    return { status: 200, body: review };
  }

  async function edit(call: Call, item: Json): Promise<Reply> {
    checkMayChange(call, item);
    checkText("PullRequestReview", call.body);
    const changes = { body: { from: item.body } };
    item.body = call.body.body;
    // A review has no such field, so nothing in it tells that it was edited.
    if (item.updated_at) item.updated_at = timestamp();
    await announce(call, item, "edited", { changes });
    return { status: 200, body: item };
  }

  async function dismiss(call: Call): Promise<Reply> {
    const review = await findReview(call);
    if (!["APPROVED", "CHANGES_REQUESTED"].includes(review.state)) {
      throw invalid("PullRequestReview", `Can not dismiss a ${review.state.toLowerCase()} pull request review`);
    }
    review.state = "DISMISSED";
    await announce(call, review, "dismissed");
    return { status: 200, body: review };
  }

  async function remove(call: Call): Promise<Reply> {
    const comment = findComment(call);
    checkMayChange(call, comment);
    reviewComments.splice(reviewComments.indexOf(comment), 1);
    await announce(call, comment, "deleted");
    return { status: 204 };
  }

  async function listReviews(call: Call): Promise<Reply> {
    const all = on(await pulls.find(call.params.pull_number), reviews);
    return page(
      call,
      all.filter(({ state, user }) => state !== "PENDING" || user.login === call.caller.login),
    );
  }

  async function listComments(call: Call): Promise<Reply> {
    const { since = "1970-01-01", sort, direction, pull_number } = call.params;
    const rank = (comment: Json) => (sort === "updated" ? Date.parse(comment.updated_at) : comment.id);
    const recent = on(await pulls.find(pull_number), reviewComments)
      .filter((comment) => Date.parse(comment.updated_at) >= Date.parse(since))
      .sort((a, b) => (rank(a) - rank(b)) * (sort && direction === "desc" ? -1 : 1));
    return page(call, recent);
  }

  const read = "pull_requests:read";
  return {
    "pulls/list-reviews": { needs: read, handle: listReviews },
    "pulls/get-review": { needs: read, handle: async (call) => ({ status: 200, body: await findReview(call) }) },
    "pulls/create-review": { needs: "own", handle: create },
    "pulls/update-review": { needs: "own", handle: async (call) => edit(call, await findReview(call)) },
    "pulls/dismiss-review": { needs: "pull_requests:write", handle: dismiss },
    "pulls/list-review-comments": { needs: read, handle: listComments },
    "pulls/get-review-comment": { needs: read, handle: (call) => ({ status: 200, body: findComment(call) }) },
    "pulls/update-review-comment": { needs: "own", handle: (call) => edit(call, findComment(call)) },
    "pulls/delete-review-comment": { needs: "own", handle: remove },
  };
}

/** GitHub's `diff_hunk` ends at the line that is commented on, which must be in the diff. */
function hunkUpTo(patch: string | undefined, line: number): string {
  for (const hunk of patch?.split(/^(?=@@)/m) ?? []) {
    const rows = hunk.split("\n");
    let next = Number(/ \+(\d+)/.exec(hunk)?.[1]);
    const last = rows.findIndex((row) => /^[ +]/.test(row) && next++ === line);
    if (last > 0) return rows.slice(0, last + 1).join("\n");
  }
  throw new Refusal(422, "Unprocessable Entity", [`${patch ? "Line" : "Path"} could not be resolved`]);
}
