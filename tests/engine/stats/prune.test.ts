import { expect, it } from "vitest";
import type { Belief } from "../../../src/engine/stats/belief.ts";
import { nextPruneStep, type PruneRun } from "../../../src/engine/stats/prune.ts";
import { sum } from "../../../src/engine/stats/sample.ts";
import { weigh } from "../../../src/engine/stats/weigh.ts";
import { believe } from "./beliefs.ts";

/** The steps across "lucky" and "modest" look alike. */
const SEEN = { large: 30, lucky: 32, modest: 34, larger: 70 };
const TRUE: Record<string, number> = { large: 30, lucky: 0, modest: 3, larger: 37 };

const searched = (start: Belief, lessCode = "") =>
  Object.entries(SEEN).reduce(
    (belief, [id, value]) => weigh(belief, value, { id, seed: value, lessCode: id === lessCode }).belief,
    start,
  );
const belief = searched(believe(1, 0));
const truth = (without: string[]) => 70 - sum(without.map((id) => TRUE[id]));

function prune(belief: Belief, run: (without: string[]) => number | null, allowance = 10, skip: string[] = []) {
  const history: PruneRun[] = [];
  for (;;) {
    const step = nextPruneStep({ belief, allowance, history, skip });
    if ("drop" in step) return { drop: step.drop, measured: history.map(({ without }) => without) };
    history.push({ without: step.measure, value: run(step.measure) });
  }
}

it("drops the idle keep, and spends no run on the certain ones", () => {
  const { drop, measured } = prune(belief, truth);
  expect(drop).toEqual(["lucky"]);
  expect(new Set(measured.flat())).toEqual(new Set(["lucky", "modest"]));
});

it.each([0, 1, 2, 3, 6, 20])("drops only a set that it measured, within %i runs", (allowance) => {
  const { drop, measured } = prune(belief, truth, allowance);
  expect(measured.length).toBeLessThanOrEqual(allowance);
  expect([[], ...measured]).toContainEqual(drop);
});

it("leaves a keep alone whose revert conflicts, or that removed code", () => {
  for (const { drop, measured } of [
    prune(belief, truth, 10, ["lucky"]),
    prune(searched(believe(1, 0), "lucky"), truth),
  ]) {
    expect(drop).toEqual([]);
    expect(measured.flat()).not.toContain("lucky");
  }
});

it("keeps what later commits turn out to need", () => {
  for (const without of [null, 20])
    expect(prune(belief, (ids) => (ids.includes("lucky") ? without : truth(ids))).drop).toEqual([]);
});

it("makes no run when evaluations are exact", () => {
  expect(prune(searched(believe("none", 0)), truth)).toEqual({ drop: [], measured: [] });
});
