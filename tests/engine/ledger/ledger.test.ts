import { chmodSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { remoteAt } from "../../../src/engine/base/git/git.ts";
import { intentOfText } from "../../../src/engine/config/intent/intent.ts";
import { Ledger } from "../../../src/engine/ledger/ledger.ts";
import { startTask } from "../../../src/engine/ledger/start.ts";
import { NO_SPEND } from "../../../src/engine/records/budget.ts";
import { foldAll } from "../../../src/engine/state/fold.ts";
import { makeProject, writeFiles } from "../../support/project.ts";
import { AT, measurement, round, started } from "../../support/records.ts";

/** A path is read in place. An address goes through git's fetch and push, as GitHub's does. */
async function setUp(scheme = "") {
  const project = makeProject();
  project.git("config", "uploadpack.allowFilter", "true");
  const open = async (machine: string, task = "7") => {
    const ledger = new Ledger(
      remoteAt(scheme + join(project.dir, ".git"), join(project.root, machine), project.env),
      task,
    );
    if (!(await ledger.refresh())) {
      const base = { branch: "trunk", sha: await ledger.fetch("refs/heads/trunk") };
      const { settings, budget } = started();
      await startTask(
        ledger,
        intentOfText("Go"),
        { base, settings, budget },
        { by: "writer", issue: null, bot: null },
        AT,
      );
    }
    return ledger;
  };
  const edit = (files: Record<string, string>) => {
    project.git("checkout", "--quiet", "loopwright/ledger/7");
    project.commit(files);
    project.git("checkout", "--quiet", "trunk");
  };
  return { project, open, edit };
}

const says = (id: string) => ({
  records: [{ type: "guided", at: AT, cursors: {}, guidance: [{ id, author: "writer", text: id, at: AT }] }],
});

test.each(["", "file://"])(
  "two machines write one ledger and a third another at once, and nothing is lost (%s)",
  async (scheme) => {
    const { open } = await setUp(scheme);
    const ledgers = [await open("a"), await open("b"), await open("a", "8")];
    await Promise.all(
      ledgers.map(async (ledger, writer) => {
        for (let entry = 0; entry < 4; entry++) await ledger.update(() => says(`${writer}.${entry}`));
      }),
    );
    const ids = async (task: string) => (await open("c", task)).state.steering.guidance.map(({ id }) => id).sort();
    expect(await ids("7")).toEqual(["0.0", "0.1", "0.2", "0.3", "1.0", "1.1", "1.2", "1.3"]);
    expect(await ids("8")).toHaveLength(4);
  },
);

test.each([
  ["", 16],
  ["file://", 4],
])("the lanes of one machine take turns, and none loses a race (%s)", async (scheme, lanes) => {
  const { open } = await setUp(scheme);
  const ledgers = [];
  while (ledgers.length < lanes) ledgers.push(await open("a"));
  let builds = 0;
  await Promise.all(ledgers.map((ledger) => ledger.update(() => says(String(builds++)))));
  expect([builds, (await open("b")).state.steering.guidance.length]).toEqual([lanes, lanes]);
});

test("a stale ledger refuses the whole push", async () => {
  const { project, open } = await setUp();
  const [stale, other] = [await open("a"), await open("b")];
  await other.append(says("first"));
  const { head } = stale.state.branch;
  const commit = await stale.git.commitTree(`${head}^{tree}`, [head], "candidate");
  expect(
    await stale.append({ ...says("second"), head: commit, candidate: { ref: "refs/loopwright/7/1", commit } }),
  ).toBe(false);
  expect(project.git("rev-parse", "loopwright/task-7")).toBe(head);
  expect(project.git("for-each-ref", "refs/loopwright")).toBe("");
});

test("a refusal is told apart from a lost race, and names the rule", async () => {
  const { project, open } = await setUp();
  const ledger = await open("a");
  writeFiles(project.dir, {
    ".git/hooks/pre-receive": "#!/bin/sh\necho 'error: GH013: Commits must be signed.'; exit 1\n",
  });
  chmodSync(join(project.dir, ".git/hooks/pre-receive"), 0o755);
  await expect(ledger.append(says("x"))).rejects.toThrow("GH013: Commits must be signed.");
});

test("the caches equal the fold of the records across pages, and are rebuilt when damaged", async () => {
  const { project, open, edit } = await setUp();
  const ledger = await open("a");
  await ledger.append({ records: Array.from({ length: 99 }, (_, index) => round(index + 1)) });
  await ledger.append({ records: [round(100), round(101)] });
  await ledger.append({ records: [round(102)] });
  const history = await ledger.commit.history(102);
  expect(history.map(({ number }) => number)).toEqual(Array.from({ length: 102 }, (_, index) => index + 1));
  expect(await ledger.commit.state()).toEqual(foldAll(null, await ledger.commit.records()));

  edit({ "history/0001.jsonl": project.ledger("history/0001.jsonl", "7").replace('"idea":"', '"idea":"Edited ') });
  await ledger.refresh();
  expect((await ledger.commit.history(102))[100].idea).toMatch(/^Edited/);

  edit({ "state.json": "{ damaged", "history/0000.jsonl": "" });
  const fresh = await open("b");
  expect(fresh.state).toEqual(ledger.state);
  expect(await fresh.commit.history(102)).toEqual(history);
});

test("a ledger from a newer version is refused", async () => {
  const { open, edit } = await setUp();
  await open("a");
  edit({ "state.json": '{ "format": 99 }' });
  await expect(open("b")).rejects.toThrow("format 99");
});

test("a record of an unknown type asks for an update, also behind a damaged one", async () => {
  const { open, edit } = await setUp();
  await (await open("a")).append(says("first"));
  edit({
    "state.json": "",
    "records/0000/000001.json": "",
    "records/0000/000002.json": JSON.stringify({ format: 1, type: "teleported", at: AT }),
  });
  await expect(open("b")).rejects.toThrow(/type "teleported".*Update Loopwright/);
});

test.each([
  ["another version", { foldedBy: "0123456789abcdef" }, "Update Loopwright"],
  ["a version that did not read its records back", {}, "doctor --fix"],
])("a record with an unknown value, in a ledger of %s", async (_, cache, advice) => {
  const { open, edit } = await setUp();
  await open("a");
  edit({
    "state.json": JSON.stringify(cache),
    "records/0000/000001.json": JSON.stringify(round(1, { verdict: "postponed" })),
  });
  await expect(open("b")).rejects.toThrow(advice);
});

test("a state that other code folded is folded again, with the records fetched in one transfer", async () => {
  const { project, open, edit } = await setUp("file://");
  const ledger = await open("a");
  await ledger.append({ records: Array.from({ length: 20 }, (_, index) => round(index + 1)) });
  const cache = project.ledger("state.json", "7").replace('"Go"', '"Cached"');
  edit({ "state.json": cache });
  expect(JSON.stringify((await open("b")).state)).toContain('"Cached"');

  edit({ "state.json": JSON.stringify({ ...JSON.parse(cache), foldedBy: "0123456789abcdef" }) });
  const fresh = await open("c");
  expect(fresh.state).toEqual(ledger.state);
  const packs = readdirSync(join(fresh.git.dir, "objects/pack")).filter((name) => name.endsWith(".pack"));
  // One for the commit, one for the state and one for the records.
  expect(packs).toHaveLength(3);
});

test.each([
  ["measurement.metric", { measurement: measurement(Number.POSITIVE_INFINITY) }],
  ["spend.seconds", { spend: { ...NO_SPEND, seconds: Number.NaN } }],
  ["commit", { commit: "HEAD" }],
])("a record whose %s could not be read back is not written", async (field, fields) => {
  const { project, open } = await setUp();
  const ledger = await open("a");
  await expect(ledger.append({ records: [round(1, fields)] })).rejects.toThrow(`its ${field} could not be read back`);
  expect(project.git("rev-list", "--count", "loopwright/ledger/7")).toBe("1");
});
