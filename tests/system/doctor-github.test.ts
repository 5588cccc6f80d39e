import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { describeRequest } from "../rig/github/openapi.ts";
import { type Json, listen } from "../rig/http.ts";
import { makeProject, ROOT } from "../support/project.ts";

const file = (text: string) => ({ type: "file", encoding: "base64", content: Buffer.from(text).toString("base64") });
const workflow = (name: string, state = "active") => ({ path: `.github/workflows/loopwright-${name}.yml`, state });
const list = (key: string, items: Json[]) => ({ total_count: items.length, [key]: items });

/** By operation. A number is a refusal. The rig's GitHub has no settings, so this one stands in for it. */
const READY: Record<string, (params: Json) => Json> = {
  "repos/get": () => ({ default_branch: "trunk", private: true, has_issues: true, archived: false }),
  "repos/get-content": ({ path }) =>
    file(
      path.endsWith("round.yml") ? readFileSync(join(ROOT, "workflows-templates/loopwright-round.yml"), "utf8") : "",
    ),
  "repos/get-branch-rules": () => [{ type: "deletion" }, { type: "non_fast_forward" }],
  "actions/list-repo-workflows": () => list("workflows", [workflow("control"), workflow("round"), workflow("sweep")]),
  "actions/get-github-actions-permissions-repository": () => ({ enabled: true, allowed_actions: "all" }),
  "actions/get-github-actions-default-workflow-permissions-repository": () => ({
    can_approve_pull_request_reviews: true,
  }),
  "actions/list-self-hosted-runners-for-repo": () =>
    list("runners", [{ name: "box", status: "online", labels: [{ name: "Self-Hosted" }] }]),
  "actions/list-repo-secrets": () => list("secrets", []),
  "actions/list-repo-organization-secrets": () => 422,
  "issues/get-label": () => ({ name: "research" }),
};

async function examine(changes: typeof READY, { token = "dummy-token-123", origin = "", env = [] as string[] } = {}) {
  const requests: string[] = [];
  const server = await listen(({ method, url, headers }) => {
    requests.push(`${method} ${headers.authorization}`);
    const { operationId, params } = describeRequest(
      method,
      url.pathname.replace("/api/v3", ""),
      url.searchParams,
      undefined,
    );
    const body = { ...READY, ...changes }[operationId]?.(params) ?? 400;
    return typeof body === "number" ? { status: body, body: { message: "Refused" } } : { status: 200, body };
  });
  onTestFinished(server.close);
  const project = makeProject({ evaluation: { env } });
  project.git("remote", "add", "origin", origin || "git@127.0.0.1:owner/repo.git");
  Object.assign(project.env, { GITHUB_SERVER_URL: server.url, GH_TOKEN: token });
  const { code, out } = await project.cli("doctor", "--json");
  const findings: Json[] = JSON.parse(out).findings;
  const said = findings
    .filter(({ area, status }) => area === "github" && status !== "ok")
    .map(({ status, text }) => `${status}: ${text}`);
  return { code, said, requests: [...new Set(requests)] };
}

test("a repository that is set up passes, by reading alone", async () => {
  expect(await examine({})).toEqual({ code: 0, said: [], requests: ["GET token dummy-token-123"] });
});

test("each fault of settings, rulesets and workflows is named", async () => {
  const { code, said } = await examine(
    {
      "repos/get": () => ({ default_branch: "trunk", private: false, has_issues: false }),
      "repos/get-content": (params) => (params.path.endsWith(".mjs") ? 404 : READY["repos/get-content"]?.(params)),
      "repos/get-branch-rules": ({ branch }) => (branch.includes("ledger") ? [{ type: "pull_request" }] : []),
      "actions/list-repo-workflows": () =>
        list("workflows", [workflow("round"), workflow("sweep", "disabled_inactivity")]),
      "actions/get-github-actions-default-workflow-permissions-repository": () => ({
        can_approve_pull_request_reviews: false,
      }),
      "actions/list-self-hosted-runners-for-repo": () =>
        list("runners", [{ name: "box", status: "offline", labels: [{ name: "self-hosted" }] }]),
      "issues/get-label": () => 404,
    },
    { env: ["WANDB_API_KEY"] },
  );
  expect(code).toBe(3);
  const wanted = [
    ...[
      "blocker: Issues are turned off",
      "warning: .* is public",
      "warning: .*sweep.yml is disabled: inactivity",
      "note: .*only a hosted app",
    ],
    ...["blocker: .*dist/loopwright.mjs", "warning: .*not pass on WANDB_API_KEY", "warning: Workflows may not create"],
    ...[
      "blocker: A ruleset covers loopwright/ledger/1: pull_request",
      "warning: There is no label",
      "warning: .*offline",
      "warning: .*no secret WANDB_API_KEY",
    ],
  ];
  expect(said).toEqual(wanted.map((pattern) => expect.stringMatching(pattern)));
});

test("what a token may not read is said to be unchecked", async () => {
  const { code, said } = await examine({
    "actions/get-github-actions-permissions-repository": () => 403,
    "repos/get-branch-rules": () => 403,
  });
  expect([code, said]).toEqual([
    0,
    [
      "note: The Actions settings could not be read with this token.",
      "note: The rulesets could not be read with this token.",
    ],
  ]);
  expect((await examine({ "repos/get": () => 401 })).said).toEqual([
    expect.stringContaining("warning: owner/repo could not be read"),
  ]);
});

test("nothing is sent without a token, or for an origin on another host", async () => {
  expect(await examine({}, { token: "" })).toMatchObject({ requests: [], said: [expect.stringContaining("No token")] });
  expect(await examine({}, { origin: "https://localhost/owner/repo" })).toMatchObject({
    requests: [],
    said: [expect.stringContaining("No origin on")],
  });
});
