import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeProject, scratchDir } from "../support/project.ts";

test("each run has a name of its own, a claim's is named as the search's are, and old events make room", async () => {
  const seen = scratchDir();
  const project = makeProject({
    agent: "echo 5 > value.txt; echo Lower it",
    evaluation: {
      run: `env > ${seen}/$LOOPWRIGHT_RUN; mkdir logs; head -c 400 /dev/zero > logs/events.out.tfevents.1; touch logs/${"a".repeat(200)}.tfevents; sh eval.sh`,
      vars: { WANDB_RUN_GROUP: "mine" },
    },
    sandbox: { write: [seen] },
    "artifact-caps": { "runner-gb": 1e-6 },
  });
  const { claim, out } = await project.run(1);
  expect(out).toMatch(/Left out 1 TensorBoard event file.*name is too long/s);
  const runs = readdirSync(seen).map((name) =>
    Object.fromEntries(
      readFileSync(join(seen, name), "utf8")
        .split("\n")
        .map((line) => line.split(/=(.*)/)),
    ),
  );
  const isClaim = (run) => claim.pairs.some(({ seed }) => String(seed) === run.LOOPWRIGHT_SEED);
  const [claims, searches] = [runs.filter(isClaim), runs.filter((run) => !isClaim(run))];
  expect(claims).toHaveLength(2 * claim.pairs.length);

  // The kept commit has the files of the one that was measured, under another id.
  const lookOf = ({ LOOPWRIGHT_SEED: _, LOOPWRIGHT_STEP: __, LOOPWRIGHT_COMMIT: commit, ...run }) =>
    JSON.stringify(Object.entries(run).sort()).replaceAll(run.LOOPWRIGHT_RUN.slice(-10), "") + commit.length;
  expect(new Set(claims.map(lookOf))).toEqual(new Set(searches.map(lookOf)));
  expect(new Set(claims.map((run) => `${run.WANDB_JOB_TYPE} ${run.LOOPWRIGHT_COMMIT}`))).toEqual(
    new Set([
      `round-0 ${project.git("rev-parse", "loopwright/task-local-1^")}`,
      `round-1 ${project.git("rev-parse", "loopwright/task-local-1")}`,
    ]),
  );
  for (const run of runs) expect(run).toMatchObject({ LOOPWRIGHT_TASK: "local-1", WANDB_RUN_GROUP: "mine" });

  const cache = join(project.home, ".cache/loopwright");
  const [events] = readdirSync(cache)
    .map((name) => join(cache, name, "tensorboard/task-local-1"))
    .filter(existsSync);
  const kept = readdirSync(events).map((name) => runs.find((run) => run.LOOPWRIGHT_RUN.endsWith(name)));
  expect(kept.map(isClaim)).toEqual([true, true]);
});
