import { join } from "node:path";
import { expect, test } from "vitest";
import { remoteAt } from "../../src/engine/base/git/git.ts";
import { readBytes, readStep, readStored } from "../../src/engine/dashboard/ledger-files.ts";
import { taskView } from "../../src/engine/dashboard/task-view.ts";
import { Ledger } from "../../src/engine/ledger/ledger.ts";
import { stuckOn } from "../../src/engine/search/stuck.ts";
import { foldAll } from "../../src/engine/state/fold.ts";
import { makeProject } from "../support/project.ts";
import { AT, baseline, measurement, started, stateOf } from "../support/records.ts";

const viewOf = (task) => taskView(task, { history: [], steps: [], intent: "", driver: null });
const factsOf = (task) => Object.fromEntries(viewOf(task).facts.map(({ label, value }) => [label, value]));

test("a task that drafts its evaluator shows the stage, and its questions once", () => {
  const task = stateOf({ ...started(), settings: { ...started().settings, drafted: true } });
  expect(factsOf(task)).toMatchObject({ Phase: "drafting", Bootstrap: "writing the intent" });

  const asking = { ...task, draft: { ...task.draft, stage: "questions", questions: ["Which data?"] } } as typeof task;
  const blocked = foldAll(asking, [{ type: "blocked", at: AT, ...stuckOn(asking) } as never]);
  expect(factsOf(blocked).Bootstrap).toBe("waiting for answers");
  expect(JSON.stringify(viewOf(blocked).halt).match(/Which data/g)).toHaveLength(1);
});

test("a task that builds first shows the stage and the checks", () => {
  expect(factsOf(stateOf(started({ mode: "build" }))).Bootstrap).toBe("a build, if the evaluation fails");
  const failing = measurement(null, { checks: [{ ...measurement(0).checks[0], status: "failed" }] });
  const task = stateOf(started({ mode: "build" }), { ...baseline(), belief: undefined, measurement: failing });
  expect(factsOf(task)).toMatchObject({ Phase: "building", Bootstrap: "planning the build" });
  expect(viewOf(task).figures[0]).toMatchObject({ label: "Checks that pass", value: "0 of 1" });
});

test("a reviewer's log, which may quote the rubric, is neither listed nor served", async () => {
  const { dir, root, env } = makeProject();
  const ledger = new Ledger(remoteAt(join(dir, ".git"), join(root, "cache"), env), "7");
  const hidden = ["run-sets/run-001/review.log", "drafts/001/good-review.log"];
  const files = Object.fromEntries([...hidden, "run-sets/run-001/agent.log"].map((path) => [path, "text"]));
  await ledger.append({ records: [started()], files });
  const source = { git: ledger.git, commit: ledger.commit } as never;
  expect((await readStep(source, "run-sets/run-001")).files.map(({ path }) => path)).toEqual(["agent.log"]);
  for (const path of hidden) await expect(readBytes(source, path)).rejects.toThrow("rubric");
});

test("every folder that may be read is listed, and that of the holdout's logs is neither", async () => {
  const { dir, root, env } = makeProject();
  const ledger = new Ledger(remoteAt(join(dir, ".git"), join(root, "cache"), env), "7");
  const folders = ["ablations/001", "claim", "plans/001"];
  const files = Object.fromEntries(
    [...folders, "measurements/0001-claim-run"].map((it) => [`${it}/report.md`, "text"]),
  );
  await ledger.append({ records: [started()], files: { ...files, "INTENT.md": "Go" } });
  const source = { git: ledger.git, commit: ledger.commit } as never;
  expect((await readStored(source, ledger.state)).steps).toEqual(folders);
  for (const folder of folders) expect(String(await readBytes(source, `${folder}/report.md`))).toBe("text");
  await expect(readBytes(source, "measurements/0001-claim-run/report.md")).rejects.toThrow("not in the folder");
});
