import type { Json, Reply } from "../http.ts";
import type { Issues } from "./issues.ts";
import { type Call, checkText, forbidden, page, type Routes, type Site } from "./route.ts";
import { type Access, may } from "./tokens.ts";

/** The conversation on issues and pull requests. */
export function commentRoutes(site: Site, issues: Issues): Routes {
  async function find(call: Call, access: Access): Promise<{ comment: Json; issue: Json }> {
    const comment = await site.emulator.get(call.path);
    return { comment, issue: await issues.open(call, access, Number(comment.issue_url.split("/").pop())) };
  }

  /** The issue as it is after a change to its comments. */
  async function recount({ number, pull_request }: Json): Promise<Json> {
    if (pull_request) {
      const { length } = await site.emulator.all(`/repos/${site.repository.fullName}/issues/${number}/comments`);
      site.pullFields.set(number, { ...site.pullFields.get(number), comments: length });
    }
    return issues.find(number);
  }

  async function list(call: Call): Promise<Reply> {
    await issues.open(call, "read");
    const since = Date.parse(call.params.since ?? "1970-01-01");
    const comments = await site.emulator.all(call.path);
    const recent = comments.filter((comment) => Date.parse(comment.updated_at) >= since);
    return page(call, recent);
  }

  async function create(call: Call): Promise<Reply> {
    const before = await issues.open(call, "write");
    checkText("IssueComment", call.body);
    const reply = await site.emulator.forward(call);
    const issue = await recount(before);
    await site.emit(call.caller, "issue_comment", { action: "created", issue, comment: reply.body });
    return reply;
  }

  async function change(call: Call, action: "edited" | "deleted"): Promise<Reply> {
    const { caller } = call;
    const { comment, issue } = await find(call, "write");
    const isAnothers = caller.kind === "person" && comment.user.login !== caller.login;
    if (isAnothers && !may(caller, "issues", "write")) throw forbidden(caller);
    checkText("IssueComment", call.body ?? {});
    const reply = await site.emulator.forward(call);
    const details =
      action === "edited" ? { comment: reply.body, changes: { body: { from: comment.body } } } : { comment };
    await site.emit(caller, "issue_comment", { action, issue: await recount(issue), ...details });
    return reply;
  }

  return {
    "issues/list-comments": { needs: "own", handle: list },
    "issues/get-comment": {
      needs: "own",
      handle: async (call) => ({ status: 200, body: (await find(call, "read")).comment }),
    },
    "issues/create-comment": { needs: "own", handle: create },
    "issues/update-comment": { needs: "own", handle: (call) => change(call, "edited") },
    "issues/delete-comment": { needs: "own", handle: (call) => change(call, "deleted") },
  };
}
