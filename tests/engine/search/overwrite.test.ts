import { expect, test } from "vitest";
import { measuredIn, resultsIn, routesIn } from "../../../src/engine/memory/pure/dream/harvest.ts";
import { doubtLines } from "../../../src/engine/report/parts/caveats.ts";
import { changesOf, holdsChange } from "../../../src/engine/report/parts/changes.ts";
import { holdsEdits, replacedByPerson, traceOf } from "../../../src/engine/search/overwrite.ts";
import { overwrittenIn } from "../../../src/engine/state/state.ts";
import { Pages } from "../../support/memory.ts";
import { night } from "../../support/night.ts";

type Files = Record<string, string>;
const editsOf = (from: Files, to: Files) =>
  Object.keys({ ...from, ...to })
    .filter((path) => from[path] !== to[path])
    .map((path) => ({ path, before: from[path] ?? null, after: to[path] ?? null }));

/** Each version after the first is a keep that lowers the loss by 1. A text is train.py. */
async function keeps(versions: (string | Files)[], fields = {}) {
  const trees = versions.map((version) => (typeof version === "string" ? { "train.py": version } : version));
  const tries = [];
  for (let number = 1; number < trees.length; number++) {
    const { task, history } = night(10, tries);
    const edits = editsOf(trees[number - 1], trees[number]);
    const sinceBaseline = async () => edits.map((edit) => ({ ...edit, before: trees[0][edit.path] ?? null }));
    const trace = await traceOf(task, history, [number], edits, sinceBaseline);
    tries.push({ score: 10 - number, idea: ["Widen", "Deepen", "Anneal"][number - 1], trace, ...fields[number] });
  }
  return night(10, tries);
}

const LOOP = "for x in data:\n    loss = f(x)\n    loss.backward()\n    opt.step()\n";
const THREE = ["LR = 0.01\n", "LR = 0.02\n", "LR = 0.04\n", "LR = 0.03\n"];

test.each<[string, (string | Files)[], number[]]>([
  ["one setting in three keeps", THREE, [1, 2]],
  [
    "a setting with comments",
    ["LR = 1e-3\n", "# Tuned.\nLR = 2e-3  # raised\n", "# Tuned.\nLR = 3e-4  # raised\n"],
    [1],
  ],
  ["an optimiser", ["opt = SGD(p, lr=LR)", "opt = Adam(p, lr=LR)", "opt = Lion(p, lr=LR)"], [1]],
  [
    "a choice in YAML",
    ["relu", "gelu", "silu"].map((name) => ({ "a.yml": `model:\n  act: "${name}"\n  width: 64\n` })),
    [1],
  ],
  [
    "one key of one line of JSON",
    ['{"a":1,"b":5}', '{"a":2,"b":5}', '{"a":2,"b":6}', '{"a":3,"b":6}'].map((text) => ({ "p.json": text })),
    [1],
  ],
  ["two settings, by one keep each", ["a = 1\nb = 5", "a = 2\nb = 6", "a = 3\nb = 6", "a = 3\nb = 7"], [1]],
  ["a value that comes back", ["a = 1", "a = 2", "a = 3", "a = 2"], [1, 2]],
  ["a setting put back", ["a = 1", "a = 2", "a = 1"], [1, 2]],
  ["a feature taken out again", [LOOP, LOOP.replace("    opt", "    clip(model, 1.0)\n    opt"), LOOP], [1, 2]],
  ["a feature taken out beside a new one", ["a = 1\n", "a = 1\nx = drop(x)\n", "a = 1\nh = norm(h)\n"], [1]],
  ["a deletion put back beside a change", ["a = 1\nwarm()\n", "a = 1\n", "a = 2\nwarm()\n"], [1]],
  ["a binary file", ["\0a", "\0b", "\0c"].map((text) => ({ "w.bin": text })), [1]],
])("overwritten: %s", async (_, versions, rounds) => {
  expect([...overwrittenIn((await keeps(versions)).task).keys()].sort()).toEqual(rounds);
});

test.each<[string, (string | Files)[]]>([
  ["another setting on its line", ["o = A(lr=0.1, wd=0)", "o = A(lr=0.2, wd=0)", "o = A(lr=0.2, wd=0.01)"]],
  ["its neighbours in a list", ["w = [1, 2, 3]", "w = [1, 5, 3]", "w = [4, 5, 3]", "w = [4, 5, 6]"]],
  ["a part of it", ["a = 1\nb = 5", "a = 2\nb = 6", "a = 3\nb = 6"]],
  ["a setting of the feature that it added", ["x = 1\n", "x = 1\ns = Cos(warm=100)\n", "x = 1\ns = Cos(warm=200)\n"]],
  ["a part of it back", ["a = 1\nb = 5", "a = 2\nb = 6", "a = 2\nb = 5"]],
  ["the setting beside its slice", ["a = 1\ny = x[n:]", "a = 2\ny = x[:n]", "a = 3\ny = x[:n]"]],
  ["the setting beside its comparison", ["a = 1\nok = x > n", "a = 2\nok = x >= n", "a = 3\nok = x >= n"]],
  ["its name", ["lr = 0.1", "lr = 0.2", "rate = 0.2", "rate = 0.2\nx = 1"]],
  ["its layout", ["o = A(lr=0.1)", "o = A(lr=0.2)", "if gpu:\n    o = A(\n        lr=0.2,\n    )"]],
  ["its file", [{ "a.py": "lr = 0.1" }, { "a.py": "lr = 0.2" }, { "b.py": "lr = 0.2" }]],
  ["the same value of another setting", ["a = 0.2\nb = 0.1", "a = 0.2\nb = 0.2", "a = 0.3\nb = 0.2"]],
  ["one of two like lines", ["D(0.1)\nD(0.1)", "D(0.2)\nD(0.1)", "D(0.2)\nD(0.2)", "D(0.3)\nD(0.2)"]],
  ["the setting beside its deletion", ["a = 1\nx = drop(x)\n", "a = 2\n", "a = 3\n"]],
  ["the setting beside its reordering", ["a = 1\nf()\ng()", "a = 2\ng()\nf()", "a = 3\ng()\nf()"]],
  [
    "the setting beside its indenting",
    [`a = 1\n${LOOP}`, ...[2, 3].map((a) => `a = ${a}\n${LOOP.replace("    opt", "opt")}`)],
  ],
])("a keep has its credit though a later one changed %s", async (_, versions) => {
  expect([...overwrittenIn((await keeps(versions)).task).keys()]).toEqual([]);
});

const heldIn = ({ task, history }) =>
  changesOf(task, history).held.map(({ rounds, credit }) => [rounds[0].number, credit?.gain]);

test("the keep that stands has the whole gain, and reverting it brings the one before back", async () => {
  const run = await keeps(THREE);
  expect(heldIn(run)).toEqual([[3, 3]]);
  run.revert(3);
  expect(heldIn(run)).toEqual([[2, 2]]);
});

test("a keep is back when one of the two that overwrote it is reverted", async () => {
  const run = await keeps(["a = 1\nb = 5", "a = 2\nb = 6", "a = 3\nb = 6", "a = 3\nb = 7"]);
  run.revert(2);
  expect(heldIn(run).map(([round]) => round)).toEqual([1, 3]);
});

test("the gain of a keep that two others each replaced a part of goes to neither", async () => {
  expect(heldIn(await keeps(["a = 1\nb = 5", "a = 2\nb = 6", "a = 3\nb = 6", "a = 3\nb = 7"]))).toEqual([
    [2, 1],
    [3, 1],
  ]);
});

test("a keep that puts a setting back and moves a bracket is a change", async () => {
  const run = await keeps(["a = 1\ny = p + q / r", "a = 2\ny = p + q / r", "a = 1\ny = (p + q) / r"]);
  expect([heldIn(run).map(([round]) => round), holdsChange(run.task)]).toEqual([[2], true]);
});

test("keeps that cancel out leave nothing to merge", async () => {
  const run = await keeps(["a = 1", "a = 2", "a = 1"]);
  expect([heldIn(run), holdsChange(run.task)]).toEqual([[], false]);
});

test("memory learns only of the keep that stands, and the claim vouches for no other", async () => {
  const using = (id) => ({ memory: { given: [id], used: [id], lessons: [], level: null } });
  const run = await keeps(THREE, { 1: using("first"), 3: using("last") });
  run.finish({ gain: 3, low: 3, high: 3, confirmed: true, baseline: 10, result: 7 });
  const facts = { sha: "", task: run.task, history: run.history, webUrl: null };
  expect(routesIn(facts).map(({ entry }) => [entry.text, entry.evidence[0].gain])).toEqual([["Anneal", 3]]);
  expect(measuredIn(facts).map(({ evidence }) => evidence.claim)).toEqual([3]);
  expect([...resultsIn(facts)]).toEqual([["last", "won"]]);
});

test("a route that was learnt before its keep was overwritten goes", async () => {
  const pages = new Pages();
  const routesAfter = async (versions: string[], day: number) => {
    const run = await keeps(versions);
    run.finish();
    pages.dream(day, { sha: String(day), task: run.task, history: run.history, webUrl: null });
    return pages.read().entries.map(({ text }) => text);
  };
  expect(await routesAfter(THREE.slice(0, 2), 0)).toEqual(["Widen"]);
  expect(await routesAfter(THREE, 1)).toEqual(["Anneal"]);
});

test.each<[string, string, number[]]>([
  ["sets another value", "a = 9\nb = 6", [1, 2]],
  ["puts the first keep's value back", "a = 2\nb = 6", [2]],
  ["replaces everything", "c = 1", [1, 2, 3]],
  ["adds a line", "a = 3\nb = 6\nc = 1", []],
])("a person's commit that %s", async (_, pushed, gone) => {
  const { task, history } = await keeps(["a = 1\nb = 5", "a = 2\nb = 5", "a = 3\nb = 5", "a = 3\nb = 6"]);
  const edits = editsOf({ "train.py": "a = 3\nb = 6" }, { "train.py": pushed });
  expect(replacedByPerson(task, history, edits)).toEqual(gone);
});

test("the warning of a leak names the keep that has the jump's gain now, and none if nothing of it is left", async () => {
  const warned = async (versions: string[]) => {
    const { task } = await keeps(versions);
    return doubtLines({ ...task, search: { ...task.search, jumps: [1] } }).map(
      (line) => /round ([\d, ]*\d)/.exec(line)[1],
    );
  };
  expect([await warned(THREE), await warned(["a = 1", "a = 2", "a = 1"])]).toEqual([["3"], []]);
});

test.each<[string, string | null, boolean]>([
  ["as it was made", "lr = 0.2\nwd = 0\n", true],
  ["beside changes to the next line", "import os\nlr = 0.2\nwd = 0.1\n", true],
  ["with another value", "lr = 0.3\nwd = 0\n", false],
  ["not at all", "lr = 0.1\nwd = 0.2\n", false],
  ["in a file that is gone", null, false],
])("code that has a change %s", (_, now, isHeld) => {
  const edits = editsOf({ "train.py": "lr = 0.1\nwd = 0\n" }, { "train.py": "lr = 0.2\nwd = 0\n" });
  expect(holdsEdits(edits, new Map([["train.py", now]]))).toBe(isHeld);
});
