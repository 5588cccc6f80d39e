import { renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { DreamTimer } from "../../src/app/dream.ts";
import { publishReport } from "../../src/app/github/dream-report.ts";
import { remoteAt } from "../../src/engine/base/git/git.ts";
import { ALL_CLEAR } from "../../src/engine/memory/pure/dream/report.ts";
import { MemoryBranch } from "../../src/engine/memory/store/branch.ts";
import { dream, noStudy } from "../../src/engine/memory/store/dream.ts";
import { dayAt } from "../support/memory.ts";
import { makeProject } from "../support/project.ts";

vi.mock("../../src/app/github/dream-report.ts");

/** A memory with news from day 0, in a repository that has no ledger. */
async function setUp(attachments = {}) {
  const project = makeProject();
  const branch = new MemoryBranch(remoteAt(join(project.dir, ".git"), join(project.root, "cache"), project.env));
  await branch.update(dayAt(0), "Begin", (draft) => {
    Object.assign(draft.books, { unstudied: true, learnt: draft.today });
    Object.assign(draft.attachments, attachments);
  });
  return branch;
}

test("a repository with no ledger lists none", async () => {
  expect(await (await setUp()).store.fetchLedgers()).toEqual([]);
});

test("a page that could not be fetched is not taken for an empty one", async () => {
  const project = makeProject();
  project.git("config", "uploadpack.allowFilter", "true");
  const open = (machine: string) =>
    new MemoryBranch(remoteAt(`file://${project.dir}`, join(project.root, machine), project.env));
  await open("a").update(dayAt(0), "Begin", (draft) => Object.assign(draft.attachments, { "page.md": "Text" }));
  const branch = open("b");
  branch.tip = await branch.store.fetch("refs/heads/loopwright/memory");
  renameSync(project.dir, `${project.dir}.away`);
  await expect(branch.file("page.md")).rejects.toThrow("git cat-file failed");
});

test("an agent that never answers is started on three nights, and one that fails is no all-clear", async () => {
  const fine = { checked: "Checked.", problems: [] };
  const input = { branch: await setUp(), webUrl: null, dryRun: false, pulls: new Map(), skills: fine, drift: fine };
  const night = (day: number, study: Parameters<typeof dream>[0]["study"]) =>
    dream({ ...input, at: dayAt(day), study });
  expect(await night(2, { workflow: "dream.yml" })).toEqual({
    wantsStudy: true,
    problems: 0,
    report: expect.stringContaining(ALL_CLEAR),
  });
  expect(await night(3, { workflow: "dream.yml" })).toEqual({
    wantsStudy: false,
    problems: 1,
    report: expect.stringContaining("No run of dream.yml got an answer"),
  });
  const failed = await night(4, async () => ({ ...noStudy(""), problems: ["No key."], refusals: ["Refused."] }));
  expect(failed?.report).toContain("1 thing for a person");
});

test("the app reports a memory that it cannot read, once a night", async () => {
  const { remote } = await setUp({ "memory.json": "<<<<<<<" });
  const timer = new DreamTimer();
  vi.setSystemTime(dayAt(1));
  try {
    await expect(timer.tick("lab/net", { remote } as never)).rejects.toThrow("is damaged");
    expect(vi.mocked(publishReport).mock.calls[0]?.[2]).toMatch(/could not run[\s\S]*memory.json is damaged/);
    expect(timer.isDue("lab/net")).toBe(false);
  } finally {
    vi.useRealTimers();
  }
});
