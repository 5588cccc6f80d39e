import type { Json, Reply } from "../http.ts";
import type { Issues } from "./issues.ts";
import { type Call, forbidden, notFound, page, type Routes, type Site, timestamp } from "./route.ts";
import { type Access, may } from "./tokens.ts";

/** Reactions to comments. They raise no event, and leave a comment's `updated_at` alone. */
export function reactionRoutes(site: Site, issues: Issues): Routes {
  const byPath = new Map<string, Json[]>();
  let reactionId = 300_000_000;

  async function open(call: Call, access: Access): Promise<Json[]> {
    const { caller, path, params } = call;
    if (path.includes("/pulls/comments/")) {
      if (caller.kind !== "person" && !may(caller, "pull_requests", access)) throw forbidden(caller);
      if (!site.reviewComments.some(({ id }) => id === params.comment_id)) throw notFound();
    } else {
      const comment = await site.emulator.get(path.replace(/\/reactions$/, ""));
      await issues.open(call, access, Number(comment.issue_url.split("/").pop()));
    }
    const reactions = byPath.get(path) ?? [];
    byPath.set(path, reactions);
    return reactions;
  }

  async function create(call: Call): Promise<Reply> {
    const reactions = await open(call, "write");
    const { content } = call.body;
    const known = reactions.find((each) => each.content === content && each.user.login === call.caller.login);
    if (known) return { status: 200, body: known };
    const user = await site.emulator.get(`/users/${call.caller.login}`);
    reactions.push({ id: ++reactionId, node_id: `REA_${reactionId}`, user, content, created_at: timestamp() });
    return { status: 201, body: reactions.at(-1) };
  }

  async function list(call: Call): Promise<Reply> {
    const wanted = ({ content }: Json) => content === (call.params.content ?? content);
    return page(call, (await open(call, "read")).filter(wanted));
  }

  return {
    "reactions/create-for-issue-comment": { needs: "own", handle: create },
    "reactions/list-for-issue-comment": { needs: "own", handle: list },
    "reactions/create-for-pull-request-review-comment": { needs: "own", handle: create },
    "reactions/list-for-pull-request-review-comment": { needs: "own", handle: list },
  };
}
