import { expect, test } from "vitest";
import type { Json } from "../rig/http.ts";
import { ACTION_PATH, type Rig } from "../rig/index.ts";
import { editWorkflow, openRig, projectOn, workflowPath } from "./doctor-rig.ts";

async function examine(rig: Rig, { token = rig.personalToken("owner"), origin = "", toy = {}, files = {} } = {}) {
  const project = projectOn(rig, toy);
  if (Object.keys(files).length > 0) project.commit(files);
  if (origin) project.git("remote", "set-url", "origin", origin);
  project.env.GH_TOKEN = token;
  const before = rig.requests.length;
  const { code, out } = await project.cli("doctor", "--json");
  const findings: Json[] = JSON.parse(out).findings;
  const said = findings
    .filter(({ area, status }) => area === "github" && status !== "ok")
    .map(({ status, text }) => `${status}: ${text}`);
  const requests = rig.requests
    .slice(before)
    .map(({ method, login, body }) => `${body?.query?.startsWith("query") ? "GET" : method} ${login}`);
  return { code, said, requests: [...new Set(requests)] };
}

const like = (...patterns: string[]) => patterns.map((pattern) => expect.stringMatching(pattern));

test("a repository that is set up passes, by reading alone, also while its sweep is off", async () => {
  const rig = await openRig();
  rig.settings.rulesets = [{ include: ["~ALL"], rules: ["deletion", "non_fast_forward"] }];
  rig.admin.runners = [{ name: "box", labels: ["Self-Hosted"], online: true }];
  rig.disabledWorkflows.set("loopwright-sweep.yml", "disabled_manually");
  expect(await examine(rig)).toEqual({ code: 0, said: [], requests: ["GET owner"] });
});

test("each fault of settings, rulesets and workflows is named", async () => {
  const rig = await openRig();
  Object.assign(rig.admin, { isPrivate: false, hasIssues: false, labels: [] });
  rig.admin.runners = [{ name: "box", labels: ["self-hosted"], online: false }];
  rig.settings.actionsMayCreatePulls = false;
  rig.settings.rulesets = [{ include: ["loopwright/ledger/*"], rules: ["pull_request"] }];
  rig.disabledWorkflows.set("loopwright-dream.yml", "disabled_inactivity");
  rig.as("owner").push({ [workflowPath("control")]: null, [`${ACTION_PATH}/dist/loopwright.mjs`]: null });
  editWorkflow(rig, "round", "checks: write", "checks: read");
  const { code, said } = await examine(rig, { toy: { evaluation: { env: ["WANDB_API_KEY"] } } });
  expect(code).toBe(3);
  expect(said).toEqual(
    like(
      "blocker: Issues are turned off",
      "warning: .* is public",
      "warning: .*dream.yml is disabled: inactivity",
      "note: .*only a hosted app",
      "blocker: .*round.yml lacks checks: write.$",
      "blocker: .*dist/loopwright.mjs",
      "warning: .*not pass on WANDB_API_KEY",
      "warning: Workflows may not create",
      "blocker: A ruleset covers loopwright/ledger/1: pull_request",
      "warning: There is no label",
      "warning: .*offline",
      "warning: .*no secret WANDB_API_KEY",
    ),
  );
});

test("a variable that is unset here is no warning once GitHub has its secret", async () => {
  const rig = await openRig({ secrets: { HF_TOKEN: "a secret" } });
  const project = projectOn(rig, { evaluation: { env: ["HF_TOKEN", "WANDB_API_KEY"] } });
  project.env.GH_TOKEN = rig.personalToken("owner");
  const findings: Json[] = JSON.parse((await project.cli("doctor", "--json")).out).findings;
  expect(findings.filter(({ text }) => text.includes("not set here"))).toMatchObject([
    { status: "note", text: expect.stringContaining("HF_TOKEN") },
    { status: "warning", text: expect.stringContaining("WANDB_API_KEY") },
  ]);
});

const workflowWith = (mode: string, job: string, step = "") =>
  `on: workflow_dispatch\njobs:\n  only:\n    ${job}\n    steps:\n      - uses: ./${ACTION_PATH}\n        with: { mode: ${mode} }\n        ${step}\n`;

test("the control workflow must listen for the configured label", async () => {
  const rig = await openRig();
  rig.admin.labels = ["Bob's runs"];
  const listeningFor = (label: string) => {
    const condition = `if: contains(github.event.issue.labels.*.name, '${label}')`;
    rig.as("owner").push({ [workflowPath("control")]: workflowWith("control", condition) });
    return examine(rig, { toy: { label: "Bob's runs" } });
  };
  expect(await listeningFor("bob''s runs")).toMatchObject({ code: 0, said: [] });
  expect(await listeningFor("research")).toMatchObject({
    code: 3,
    said: like(`blocker: .*listens for the label "research", and the configuration has "Bob's runs"`),
  });
});

test("a secret may reach the job under its own name or with the prefix", async () => {
  const rig = await openRig({ secrets: { A_KEY: "a", B_KEY: "b", C_KEY: "c" } });
  const env = "env: { A_KEY: a, LOOPWRIGHT_SECRET_B_KEY: b, OTHER_C_KEY: c } # C_KEY: c";
  rig.as("owner").push({ [workflowPath("round")]: workflowWith("round", "permissions: write-all", env) });
  const { said } = await examine(rig, { toy: { evaluation: { env: ["A_KEY", "B_KEY", "C_KEY"] } } });
  expect(said).toEqual(like("warning: .*does not pass on C_KEY"));
});

test("what a token may not read is said to be unchecked", async () => {
  const rig = await openRig();
  expect(await examine(rig, { token: rig.personalToken("writer") })).toMatchObject({
    code: 0,
    said: [
      "note: The Actions settings could not be read with this token.",
      "note: The runners could not be read with this token.",
    ],
  });
  expect((await examine(rig, { token: "dummy-token-123" })).said).toEqual(
    like("warning: owner/project could not be read"),
  );
});

test("nothing is sent without a token, or for an origin on another host", async () => {
  const rig = await openRig();
  expect(await examine(rig, { token: "" })).toMatchObject({ requests: [], said: like("No token") });
  expect(await examine(rig, { origin: "https://localhost/owner/repo" })).toMatchObject({
    requests: [],
    said: like("No origin on"),
  });
});

test("an upgrade that has not been pushed is pointed out", async () => {
  const rig = await openRig();
  const path = `${ACTION_PATH}/dist/loopwright.mjs`;
  rig.as("owner").push({ [path]: "// The old one\n" });
  const about = async (text: string) =>
    (await examine(rig, { files: { [path]: text } })).said.filter((it) => /version/.test(it));
  expect(await about("// The new one\n")).toEqual(
    like("warning: The default branch has another version of the action"),
  );
  expect(await about("// The old one\n")).toEqual([]);
});
