import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ArtifactStore } from "../../../src/engine/evaluation/artifacts/store.ts";
import { placeArtifacts } from "../../../src/engine/records/artifacts.ts";
import { scratchDir, writeFiles } from "../../support/project.ts";

test("the smallest go in the ledger, unless git might refuse the name", () => {
  const sizes = { "big.pt": 900, "huge.pt": 5000, "plots/a b.png": 60, "b.png": 50, "GIT~1/x": 1, 'q"\n': 1 };
  const placed = placeArtifacts(
    Object.entries(sizes).map(([path, bytes]) => ({ path, bytes })),
    { ledger: 200, runner: 1000 },
  );
  expect(Object.fromEntries(placed.map(({ path, place }) => [path, place]))).toEqual({
    "b.png": "ledger",
    "plots/a b.png": "ledger",
    "huge.pt": "nowhere",
    "big.pt": "runner",
    "GIT~1/x": "runner",
    'q"\n': "runner",
  });
});

function openStore() {
  const cacheDir = join(scratchDir(), "repo");
  const store = new ArtifactStore(cacheDir);
  const add = (task: string, tree: string, passed = true) =>
    store.add({ task, tree, passed }, tree, async (dir) => {
      writeFiles(dir, { model: tree });
      return 10;
    });
  const settle = (task: string, tree: string, delivered?: string, contenders: string[] = []) =>
    store.settle({ task, tree, delivered, contenders }, 30);
  const left = (task: string) =>
    readdirSync(join(cacheDir, "artifacts", task)).filter((name) => !name.endsWith(".json"));
  return { cacheDir, store, add, settle, left };
}

test("losers go before former incumbents, so a revert finds its files, and they are spared again", async () => {
  const { add, settle, left } = openStore();
  for (const [tree, incumbent] of ["aa", "bb", "cb", "db", "eb"])
    await settle("1", incumbent ?? "", await add("1", tree ?? ""));
  expect(left("1")).toEqual(["a", "b", "e"]);
  await settle("1", "a");
  for (const tree of "fgh") await settle("2", tree, await add("2", tree));
  expect([left("1"), left("2")]).toEqual([["a"], ["g", "h"]]);
});

test("what waits for its push or for a prune is spared, and a failed run does not displace the incumbent's", async () => {
  const { add, settle, left, cacheDir } = openStore();
  await settle("1", "a", await add("1", "a"));
  await add("1", "waits");
  const trial = await add("1", "trial");
  await settle("1", "a", trial, [trial]);
  writeFiles(cacheDir, { "artifacts/1/killed/half": "" });
  await settle("1", "a", await add("1", "a", false), [trial]);
  expect(left("1")).toEqual(["a", "trial", "waits"]);
  await settle("1", "trial");
  await settle("2", "z", await add("2", "z"));
  expect(left("1")).toEqual(["trial", "waits"]);
  expect(existsSync(join(cacheDir, "artifacts/1/a.json"))).toBe(false);
});

test("a small file that is gone by the push is listed as lost", () => {
  const files = [{ path: "a.png", bytes: 1, place: "ledger" as const }];
  expect(openStore().store.forLedger({ runner: "r", folder: "repo/gone", files, more: 0 })).toMatchObject({
    files: {},
    artifacts: { files: [{ place: "nowhere" }] },
  });
});
