import { expect, it, onTestFailed, onTestFinished, vi } from "vitest";
import { type RigOptions, type Run, startRig } from "../rig/index.ts";

const ROUND = `
on: { workflow_dispatch: { inputs: { script: {} } } }
jobs:
  round:
    runs-on: [self-hosted]
    steps: [{ run: "\${{ inputs.script }}" }]
  after:
    needs: round
    if: \${{ failure() || cancelled() }}
    runs-on: ubuntu-latest
    permissions: { actions: read }
    steps:
      - run: |
          echo "round was \${{ needs.round.result }}"
          node -e 'fetch(process.argv[1], { headers: { authorization: "token " + process.argv[2] } }).then((r) => r.json()).then((r) => console.log("run is", r.status))' \\
            "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID" \${{ github.token }}
`;
const echoOn = (on: string) =>
  `on: ${on}\njobs: { echo: { runs-on: ubuntu-latest, steps: [{ run: "echo heard $GITHUB_EVENT_NAME" }] } }`;

async function start(hosting: RigOptions["hosting"], workflows: Record<string, string> = {}) {
  const files = Object.entries(workflows).map(([name, text]) => [`.github/workflows/${name}`, text]);
  const rig = await startRig({ hosting, files: { "a.txt": "1\n", ...Object.fromEntries(files) } });
  onTestFailed(() => console.error(rig.report()));
  onTestFinished(async () => {
    await rig.stop();
    expect(rig.violations).toEqual([]);
  });
  const writer = rig.as("writer");
  writer.push({ "a.txt": "1\n2\n3\n" }, { branch: "topic" });
  const { number } = await writer.api("POST", "/pulls", { title: "T", head: "topic", base: "main", draft: true });
  const events = () => rig.deliveries.map(({ event, payload }) => `${event}.${payload.action}`).slice(1);
  return { rig, writer, pull: number, events };
}

it("keeps reviews and their comments", async () => {
  const { rig, writer, pull, events } = await start("app");
  const comments = [2, 3].map((line) => ({ path: "a.txt", line, body: `Line ${line}` }));
  const review = await writer.review(pull, { body: "No", state: "CHANGES_REQUESTED", comments });
  const [first = 0, second = 0] = review.comments;
  await writer.editReviewComment(first, "Edited");
  const edited = await writer.api("GET", `/pulls/comments/${first}`);
  expect(edited).toMatchObject({ path: "a.txt", line: 2, diff_hunk: "@@ -1 +1,3 @@\n 1\n+2" });
  expect(await writer.list(`/pulls/${pull}/comments?since=${edited.updated_at}`)).toMatchObject([{ body: "Edited" }]);
  await expect(rig.as("stranger").deleteReviewComment(second)).rejects.toThrow("403");
  await expect(writer.review(pull, { comments: [{ path: "a.txt", line: 9, body: "?" }] })).rejects.toThrow("422");
  await writer.deleteReviewComment(second);
  await writer.editReview(pull, review.id, "Not yet");
  await writer.dismissReview(pull, review.id);
  await rig.as("owner").review(pull, { body: "Unsent", state: "PENDING" });
  expect(await writer.list(`/pulls/${pull}/reviews`)).toMatchObject([{ body: "Not yet", state: "DISMISSED" }]);
  expect(await writer.api("GET", `/pulls/${pull}`)).toMatchObject({ review_comments: 1, comments: 0 });
  expect(events().map((name) => name.replace("pull_request_", ""))).toEqual([
    ...["review.submitted", "review_comment.created", "review_comment.created", "review_comment.edited"],
    ...["review_comment.deleted", "review.edited", "review.dismissed"],
  ]);
  for (const _ of [1, 2]) await writer.api("POST", `/pulls/comments/${first}/reactions`, { content: "eyes" });
  expect(await rig.reactions(first, "review")).toEqual(["eyes"]);
});

it("counts, dates and reacts to the comments of issues and pull requests", async () => {
  const { rig, writer, pull } = await start("app");
  for (const number of [await writer.openIssue({ title: "I" }), pull]) {
    const [first = 0, , third = 0] = [
      await writer.comment(number, "a"),
      await writer.comment(number, "b"),
      await writer.comment(number, "c"),
    ];
    await writer.editComment(first, "Edited");
    const { updated_at } = await writer.api("GET", `/issues/comments/${first}`);
    expect(await writer.list(`/issues/${number}/comments?since=${updated_at}`)).toMatchObject([{ id: first }]);
    await writer.deleteComment(third);
    expect((await rig.issue(number)).comments).toBe(2);
    await writer.api("POST", `/issues/comments/${first}/reactions`, { content: "+1" });
    expect(await rig.reactions(first)).toEqual(["+1"]);
    await expect(rig.reactions(third)).rejects.toThrow("404");
  }
  expect(await writer.api("GET", `/pulls/${pull}`)).toMatchObject({ comments: 2, review_comments: 0 });
});

it("merges, and tells a fork's branch from ours of the same name", async () => {
  const { rig, writer, pull } = await start("app");
  const fork = await writer.api("GET", `/pulls/${await rig.as("stranger").openForkPull("topic")}`);
  expect(fork.head).toMatchObject({ ref: "topic", label: "stranger:topic", repo: { full_name: "stranger/project" } });
  expect(fork.head.repo.id).not.toBe(fork.base.repo.id);
  expect(await writer.list("/pulls?head=owner:topic")).toMatchObject([{ number: pull }]);
  await writer.merge(pull);
  expect(rig.deliveries.at(-1)?.payload).toMatchObject({ action: "closed", pull_request: { merged: true } });
  expect(rig.git("show", "main:a.txt")).toBe("1\n2\n3");
});

it("starts workflows for reviews, a merge and one schedule", async () => {
  const { rig, writer, pull } = await start("workflow", {
    "pulls.yml": echoOn("{ pull_request_review: , pull_request_review_comment: , pull_request: { types: [closed] } }"),
    "daily.yml": echoOn('{ schedule: [{ cron: "0 1 * * *" }] }'),
    "weekly.yml": echoOn('{ schedule: [{ cron: "0 1 * * 1" }] }'),
  });
  await writer.review(pull, { comments: [{ path: "a.txt", line: 2, body: "Why?" }] });
  await writer.merge(pull);
  await rig.schedule("daily.yml");
  await rig.idle();
  const heard = rig.runs.map(({ log }) => /^heard (\w+)/m.exec(log)?.[1]);
  expect(heard).toEqual(["pull_request_review", "pull_request_review_comment", "pull_request", "schedule"]);
});

it("runs a second job after a first that fails, is cancelled or is killed", async () => {
  const { rig, writer } = await start("workflow", { "round.yml": ROUND });
  async function dispatch(script: string) {
    await writer.api("POST", "/actions/workflows/round.yml/dispatches", { ref: "main", inputs: { script } });
    return rig.runs.at(-1) as Run;
  }
  const passed = await dispatch("true");
  const failed = await dispatch("false");
  const killed = await dispatch("echo begun; sleep 600");
  const queued = await dispatch("true");
  await writer.api("POST", `/actions/runs/${queued.id}/cancel`);
  await vi.waitFor(() => expect(killed.log).toMatch(/^begun/m), 120_000);
  await killed.kill();
  await rig.idle();
  expect(passed.jobs).toEqual({ round: "success" });
  expect(failed.log).toMatch(/^round was failure\nrun is in_progress/m);
  for (const run of [killed, queued]) expect(run.jobs).toEqual({ round: "cancelled", after: "success" });
  await expect(writer.api("POST", `/actions/runs/${failed.id}/cancel`)).rejects.toThrow("409");

  rig.settings.followUpJobs = false;
  const alone = await dispatch("sleep 600");
  await writer.api("POST", `/actions/runs/${alone.id}/cancel`);
  await alone.done;
  expect(alone.jobs).toEqual({ round: "cancelled" });
});
