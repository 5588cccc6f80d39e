import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ArtifactStore, type Standing } from "../../../src/engine/evaluation/artifacts/store.ts";
import { placeArtifacts, placeByDefault } from "../../../src/engine/records/artifacts.ts";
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

test("by default checkpoints get room first, the newest of them before the older", () => {
  const newestFirst = { "samples.png": 30, "epoch-3.ckpt": 40, "epoch-2.ckpt": 40, "epoch-1.ckpt": 40, "log.txt": 5 };
  const found = Object.entries(newestFirst).map(([path, bytes]) => ({ path, bytes }));
  const keptIn = (room: { cap: number; disk: number }) =>
    placeByDefault(found, room).flatMap(({ path, place }) => (place === "runner" ? path : []));
  expect(keptIn({ cap: 90, disk: 1000 })).toEqual(["epoch-3.ckpt", "epoch-2.ckpt", "log.txt"]);
  expect(keptIn({ cap: 1000, disk: 40 })).toEqual(["epoch-3.ckpt"]);
});

function openStore(byDefault = false) {
  const cacheDir = join(scratchDir(), "repo");
  const store = new ArtifactStore(cacheDir);
  const add = (task: string, name: string, passed = true) =>
    store.add({ task, passed, byDefault }, name, async (dir) => {
      writeFiles(dir, { model: name });
      return 10;
    });
  let records = 0;
  const settle = (task: string, name: string, delivered?: string, more: Partial<Standing> = {}) => {
    const asOf = { startedAt: "today", records: ++records };
    const incumbent = `repo/artifacts/${task}/${name}`;
    return store.settle({ task, asOf, incumbent, delivered, contenders: [], judgedUntilMs: 0, ...more }, 30);
  };
  const left = (task: string) =>
    readdirSync(join(cacheDir, "artifacts", task)).filter((name) => !name.endsWith(".json"));
  return { cacheDir, store, add, settle, left };
}

test("losers go before former incumbents, and each task's incumbent is spared", async () => {
  const { add, settle, left } = openStore();
  for (const [name, incumbent] of ["aa", "bb", "cb", "db", "eb"])
    await settle("1", incumbent ?? "", await add("1", name ?? ""));
  expect(left("1")).toEqual(["a", "b", "e"]);
  for (const name of "fgh") await settle("2", name, await add("2", name));
  expect([left("1"), left("2")]).toEqual([["b"], ["g", "h"]]);
});

test("what waits for its push or for a prune is spared, and a failed run is not", async () => {
  const { add, settle, left, cacheDir } = openStore();
  await settle("1", "a", await add("1", "a"));
  await add("1", "waits");
  const contenders = [await add("1", "trial")];
  await settle("1", "a", contenders[0], { contenders });
  writeFiles(cacheDir, { "artifacts/1/killed/half": "" });
  await add("1", "failed", false);
  await settle("1", "a", undefined, { contenders });
  expect(left("1")).toEqual(["a", "trial", "waits"]);
  await settle("1", "trial");
  await settle("2", "z", await add("2", "z"));
  expect(left("1")).toEqual(["trial", "waits"]);
  expect(existsSync(join(cacheDir, "artifacts/1/a.json"))).toBe(false);
});

test("a lane that comes late with an older state does not delete the newer incumbent's files", async () => {
  const { add, settle, left } = openStore(true);
  await settle("1", "a", await add("1", "a"));
  const loser = await add("1", "loser");
  await settle("1", "b", await add("1", "b"));
  await settle("1", "a", loser, { asOf: { startedAt: "today", records: 1 } });
  expect(left("1")).toEqual(["b"]);
});

test("files that a kill left without a verdict go when the search has ended", async () => {
  const { add, settle, left } = openStore(true);
  await add("1", "orphan");
  await settle("1", "a", await add("1", "a"));
  expect(left("1")).toEqual(["a", "orphan"]);
  await settle("1", "a", undefined, { judgedUntilMs: Date.now() + 1 });
  expect(left("1")).toEqual(["a"]);
});

test("results that are kept by default stay under the cap, and only a newer result displaces the oldest", async () => {
  const { add, settle, left } = openStore(true);
  for (const task of "123") await settle(task, "a", await add(task, "a"));
  await add("3", "waits");
  expect(await settle("3", "a")).toMatchObject({ displaced: [] });
  expect(await settle("4", "a", await add("4", "a"))).toMatchObject({ displaced: ["1"] });
  expect([..."124"].map(left)).toEqual([[], ["a"], ["a"]]);
});

test("a small file that is gone by the push is listed as lost", () => {
  const files = [{ path: "a.png", bytes: 1, place: "ledger" as const }];
  expect(openStore().store.forLedger({ runner: "r", folder: "repo/gone", files, more: 0 })).toMatchObject({
    files: {},
    artifacts: { files: [{ place: "nowhere" }] },
  });
});
