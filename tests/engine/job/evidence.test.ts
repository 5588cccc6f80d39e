import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LIMITS } from "../../../src/engine/base/limits.ts";
import { Ledger } from "../../../src/engine/ledger/ledger.ts";
import { runSetFolder } from "../../../src/engine/records/refs.ts";
import { layOutFetched } from "../../support/fresh-runner.ts";
import { makeProject, scratchDir } from "../../support/project.ts";
import { baseline, round, started } from "../../support/records.ts";

test("a fresh runner fetches the baseline, the keeps and the newest rounds in one transfer, and its next job the rest", async () => {
  const { dir, env } = makeProject();
  const gitDir = join(dir, ".git");
  const numbers = Array.from({ length: 150 }, (_, index) => index + 1);
  const rounds = numbers.map((number) => round(number, number === 3 ? { verdict: "kept" } : {}));
  const files = Object.fromEntries(
    numbers.map((number) => [`${runSetFolder(number)}/trials.log`, `Trial ${number}\n`]),
  );
  await new Ledger({ url: gitDir, env, cacheDir: scratchDir() }, "7").append({
    records: [started(), baseline(), ...rounds],
    files: { ...files, [`${runSetFolder(150)}/sweep.csv`]: "LR,loss\n" },
  });

  const cache = scratchDir();
  const first = await layOutFetched(gitDir, env, "7", cache);
  expect(first).toMatchObject({ rounds: [0, 3, ...numbers.slice(2 - LIMITS.roundsFetched)], transfers: 1 });
  expect(readFileSync(join(first.dir, "150/sweep.csv"), "utf8")).toBe("LR,loss\n");
  expect(await layOutFetched(gitDir, env, "7", cache)).toMatchObject({ rounds: [0, ...numbers], transfers: 1 });
  expect(readFileSync(join(first.dir, "1/trials.txt"), "utf8")).toBe("Trial 1\n");
  expect((await layOutFetched(gitDir, env, "7", cache)).transfers).toBe(0);
});
