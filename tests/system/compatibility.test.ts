import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Git } from "../../src/engine/base/git/git.ts";
import { LedgerCommit } from "../../src/engine/ledger/layout.ts";
import { foldAll } from "../../src/engine/state/fold.ts";
import { killedProject, STORED_VERSIONS, storedProject } from "../support/stored.ts";

describe.each(STORED_VERSIONS)("what version %s stored", (version) => {
  test("shows as it did then, and its records alone give the same state", async () => {
    const project = storedProject(version);
    const { finished, unfinished, lanes, memory } = project.shown;
    expect(finished).toMatchObject({ state: "done", claim: { gain: 5 } });
    expect(await project.status("--task", "local-1")).toMatchObject(finished);
    expect(await project.status("--task", "local-2")).toMatchObject(unfinished);
    const { rounds } = await project.status("--task", "local-1");
    expect(rounds.filter(({ metric, runs }) => metric !== null && runs === 0)).toEqual([]);
    // The hours of lanes are counted from each lane's own seconds, where 0.1.0 took the records' times.
    const spent = { ...lanes.spent, hours: expect.closeTo(lanes.spent.hours, 4) };
    expect(await project.status()).toMatchObject({ ...lanes, spent });
    expect(project.git("log", "--format=%s", "loopwright/ledger/local-3")).toContain("Record combined");
    expect(JSON.parse((await project.cli("memory", "list", "--json")).out)).toMatchObject(memory);

    for (const task of ["local-1", "local-2", "local-3"]) {
      const git = new Git(join(project.dir, ".git"), project.env);
      const ledger = new LedgerCommit(git, project.git("rev-parse", `loopwright/ledger/${task}`));
      expect(foldAll(null, await ledger.records())).toEqual(await ledger.state());
    }
  });

  test("resumes with its guidance, its queue and the memory, and is dreamt of", async () => {
    const project = storedProject(version);
    const before = project.git("rev-parse", "loopwright/ledger/local-2");
    const { code, out } = await project.cli("resume", "--task", "local-2");
    expect(code, out).toBe(0);

    const task = await project.status("--task", "local-2");
    expect(task).toMatchObject({ state: "done", baseline: 10, best: 2, claim: { gain: 8 } });
    // The stored agent words its note otherwise, so nothing shows that it tried the queued idea.
    expect(task.todos).toMatchObject([{ text: "Try a value of 2", setAside: false }]);
    expect(task.rounds.map(({ verdict }) => verdict).join(" ")).toBe("kept discarded crashed rejected unchanged kept");
    const brief = project.ledger("run-sets/run-006/brief.md", "local-2");
    for (const text of ["Go below 3", "Change only the value", "Try a value of 2", "Keep the value a whole number"])
      expect(brief).toContain(text);
    expect(brief).not.toContain("Try a larger value");
    const changes = project.git("diff", "--name-status", before, "loopwright/ledger/local-2", "--", "records");
    expect(changes).toMatch(/^(A\t.*\n?)+$/);

    const dream = await project.cli("dream");
    expect(dream.code, dream.out).toBe(0);
    expect(project.git("show", "loopwright/memory:memory.json")).toContain("Lower the value to 2");
  });
});

test("a task that 0.1.0 left in mid-round resumes, and has each round once", async () => {
  const project = killedProject();
  expect(await project.status()).toMatchObject({ state: "paused", reason: "interrupted", best: 9 });
  const { code, out } = await project.cli("resume");
  expect(code, out).toBe(0);
  const task = await project.status();
  expect(task).toMatchObject({ state: "done", reason: "round budget spent", claim: { gain: 3 } });
  expect(task.rounds.map(({ number, metric }) => [number, metric])).toEqual([
    [1, 9],
    [2, 8],
    [3, 7],
  ]);
  expect(project.git("fsck", "--no-dangling")).toBe("");
});
