import { setTimeout as sleep } from "node:timers/promises";
import type { Files } from "./files.ts";
import type { Front } from "./github/front.ts";
import { botCaller, type Caller, LOOP_PERMISSIONS, may, OTHER_APP, PEOPLE } from "./github/tokens.ts";
import type { Json } from "./http.ts";

/** `bot` is an app other than ours. */
export type Who = keyof typeof PEOPLE | "bot";

interface Review {
  body?: string;
  state?: "COMMENTED" | "APPROVED" | "CHANGES_REQUESTED" | "PENDING";
  /** Each line must be in the pull request's diff. */
  comments?: { path: string; line: number; body: string }[];
}

const REVIEW_EVENTS = {
  COMMENTED: "COMMENT",
  APPROVED: "APPROVE",
  CHANGES_REQUESTED: "REQUEST_CHANGES",
  PENDING: undefined,
};

export interface Answer {
  status: number;
  headers: Headers;
  body: Json;
}

export async function apiRequest(url: string, token: string, method: string, body?: Json): Promise<Answer> {
  const response = await fetch(url, {
    method,
    headers: { authorization: `Bearer ${token}` },
    body: body === undefined ? undefined : JSON.stringify(body),
  });
  const text = await response.text();
  return { status: response.status, headers: response.headers, body: text ? JSON.parse(text) : undefined };
}

/** GitHub's times have whole seconds. A person is slower than that, and a test would not be. */
export const nextSecond = () => sleep(1010 - (Date.now() % 1000));

/** Someone who uses the repository through the same API as the product. What GitHub would refuse them throws. */
export function person(front: Front, who: Who) {
  const { apiUrl, repository, tokens } = front.site;
  const caller: Caller =
    who === "bot" ? botCaller(OTHER_APP, LOOP_PERMISSIONS) : { kind: "person", login: who, role: PEOPLE[who] };
  const token = tokens.issue(caller);
  front.unlogged.add(caller);

  /** `path` is relative to the repository: `/issues/1`. */
  async function api(method: string, path: string, body?: Json): Promise<Json> {
    const answer = await apiRequest(`${apiUrl}/repos/${repository.fullName}${path}`, token, method, body);
    if (answer.status < 300) return answer.body;
    throw new Error(`${method} ${path} as ${who}: ${answer.status} ${JSON.stringify(answer.body)}`);
  }

  async function edit(path: string, fields: Json, method = "PATCH"): Promise<void> {
    await nextSecond();
    await api(method, path, fields);
    await nextSecond();
  }

  async function setState(number: number, state: string): Promise<void> {
    const { pull_request } = await api("GET", `/issues/${number}`);
    await api("PATCH", `/${pull_request ? "pulls" : "issues"}/${number}`, { state });
  }

  /** Every page of a list. */
  async function list(path: string): Promise<Json[]> {
    const items: Json[] = [];
    for (let page = 1; items.length === (page - 1) * 100; page++) {
      items.push(...(await api("GET", `${path}${path.includes("?") ? "&" : "?"}per_page=100&page=${page}`)));
    }
    return items;
  }

  return {
    login: caller.login,
    token,
    api,
    list,
    /** Returns the issue's number. Anyone's `labels` stick, as they do through an issue form. */
    openIssue: async (issue: { title: string; body?: string; labels?: string[] }): Promise<number> =>
      (await api("POST", "/issues", issue)).number,
    editIssue: (number: number, fields: { title?: string; body?: string }) => edit(`/issues/${number}`, fields),
    label: (number: number, name: string) => api("POST", `/issues/${number}/labels`, { labels: [name] }),
    unlabel: (number: number, name: string) => api("DELETE", `/issues/${number}/labels/${encodeURIComponent(name)}`),
    /** On an issue or a pull request. Returns the comment's id. */
    comment: async (number: number, body: string): Promise<number> =>
      (await api("POST", `/issues/${number}/comments`, { body })).id,
    editComment: (id: number, body: string) => edit(`/issues/comments/${id}`, { body }),
    deleteComment: (id: number) => api("DELETE", `/issues/comments/${id}`),
    /** Returns the ids of the review and of its comments. */
    async review(
      pull: number,
      { body, state = "COMMENTED", comments }: Review,
    ): Promise<{ id: number; comments: number[] }> {
      const { id } = await api("POST", `/pulls/${pull}/reviews`, { body, event: REVIEW_EVENTS[state], comments });
      const added = (await list(`/pulls/${pull}/comments`)).filter((each) => each.pull_request_review_id === id);
      return { id, comments: added.map((comment) => comment.id) };
    },
    editReview: (pull: number, id: number, body: string) => edit(`/pulls/${pull}/reviews/${id}`, { body }, "PUT"),
    dismissReview: (pull: number, id: number, message = "No longer applies") =>
      api("PUT", `/pulls/${pull}/reviews/${id}/dismissals`, { message }),
    editReviewComment: (id: number, body: string) => edit(`/pulls/comments/${id}`, { body }),
    deleteReviewComment: (id: number) => api("DELETE", `/pulls/comments/${id}`),
    /** Marks a draft ready first, as a person has to. */
    merge(pull: number): Promise<Json> {
      if (may(caller, "contents", "write")) front.site.drafts.set(pull, false);
      return api("PUT", `/pulls/${pull}/merge`);
    },
    /** Commits `files` to `branch` of the person's own fork, and returns the number of a pull request from there. */
    async openForkPull(branch: string, files: Files = { "fork.txt": "From a fork\n" }): Promise<number> {
      repository.commit(caller.login, files, { branch, fork: true });
      const pull = { title: "From a fork", head: `${caller.login}:${branch}`, base: repository.defaultBranch };
      return (await api("POST", "/pulls", pull)).number;
    },
    close: (number: number) => setState(number, "closed"),
    reopen: (number: number) => setState(number, "open"),
    /** Commits files, by default to the default branch, and returns the commit. It raises no `push` event. */
    push(files: Files, options?: { branch?: string; message?: string }): string {
      if (!may(caller, "contents", "write")) throw new Error(`${who} may not push`);
      return repository.commit(caller.login, files, options);
    },
  };
}

export type Person = ReturnType<typeof person>;
