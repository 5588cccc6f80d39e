import { expect, test, vi } from "vitest";
import { seedFor } from "../../src/engine/state/seeds.ts";
import { writeFiles } from "../support/project.ts";
import { isFresh } from "../support/seeds.ts";
import { makeTunable } from "../support/sweep.ts";

const SEEDS = [0, 1, 2, 3, 4].map((index) => seedFor("local-1", "claim", index));

/** Its one round gains 3.6. `onFreshSeed` is a part of the runs on the claim's and the ablation's seeds. */
function onTwoSlots(onFreshSeed: string, more = {}) {
  const project = makeTunable({
    agent: "sed -i s/^A=.*/A=0.3/ settings.sh",
    before: `SEED=$LOOPWRIGHT_SEED; OFFSET=0.0$((SEED % 7)); COST=1
if [ $(( ${isFresh("SEED")} )) = 1 ]; then ${onFreshSeed}; fi; echo "cost: $COST"`,
    evaluation: { noise: 0.02, limits: { cost: { max: "150%" } } },
    ...more,
  });
  project.env.LOOPWRIGHT_CPU_SLOTS = "2";
  const runsOn = (seed: number) =>
    project.lines("runs").flatMap((line) => (line.endsWith(` ${seed}`) ? line.split(" ")[0] : []));
  return { ...project, runsOn };
}

test("a claim's pairs run at once on the seeds that they would have had, and a kill costs only the runs in flight", async () => {
  const project = onTwoSlots(`if [ $(grep -c " $SEED$" $LOG/runs) = 2 ]; then
echo $SEED >> $LOG/waits; until [ -e $LOG/open ]; do sleep 0.1; done; fi`);
  const run = project.start("run", "--goal", "Lower the loss", "--rounds", "1");
  await vi.waitUntil(() => project.lines("waits").length === 2, { timeout: 60_000 });
  run.child.kill("SIGKILL");
  await run.done;
  writeFiles(project.log, { open: "" });
  await project.cli("resume");

  const { claim } = await project.status();
  const on = (seed: number, loss: number) => expect.closeTo(loss + (seed % 7) / 100);
  expect(claim.pairs).toEqual(SEEDS.map((seed) => ({ seed, baseline: on(seed, 3.87), result: on(seed, 0.27) })));
  expect(claim.confirmed).toBe(true);
  expect(SEEDS.map((seed) => project.runsOn(seed).join(" "))).toEqual([
    "0.9 0.3 0.3",
    "0.3 0.9 0.9",
    "0.9 0.3",
    "0.3 0.9",
    "0.9 0.3",
  ]);
});

test("a pair that breaks a limit beside another is run again alone", async () => {
  const project = onTwoSlots(`until grep -q " ${SEEDS[1]}$" $LOG/runs; do sleep 0.1; done
if [ $SEED = ${SEEDS[0]} ] && [ $(grep -c " $SEED$" $LOG/runs) = 2 ]; then COST=2; fi`);
  const { claim } = await project.run(1);
  expect(claim).toMatchObject({ confirmed: true, failures: 0, seeds: 5 });
  expect(SEEDS.map((seed) => project.runsOn(seed).length)).toEqual([4, 2, 2, 2, 2]);
});

test("an ablation's runs on one seed go side by side", async () => {
  const project = onTwoSlots(
    `if [ -e $LOG/ablates ]; then until [ $(grep -c " $SEED$" $LOG/runs) = 2 ]; do sleep 0.1; done; fi`,
    { evaluation: {} },
  );
  await project.run(1);
  writeFiles(project.log, { ablates: "" });
  const { out } = await project.cli("ablate", "--json");
  expect(JSON.parse(out.slice(out.search(/^\[$/m)))).toMatchObject([{ round: 1, gain: expect.closeTo(3.6) }]);
});
