import { expect, test } from "vitest";
import { NO_SPEND } from "../../../src/engine/records/budget.ts";
import { nextWork } from "../../../src/engine/search/next.ts";
import { inOrder } from "../../../src/engine/state/parts/queue.ts";
import { cooldownOf, phaseOf, startsPivot } from "../../../src/engine/state/state.ts";
import { remark, step } from "../../support/decide.ts";
import { AT, baseline, round, started, stateOf } from "../../support/records.ts";

const refreshed = (ideas: string[] = []) => ({
  type: "refreshed",
  at: AT,
  lease: "lease",
  spend: NO_SPEND,
  order: null,
  reason: "",
  summary: "",
  ideas,
});

/** Plays rounds with these verdicts, with a new plan whenever one is due, and notes what came before each. */
function play(verdicts: string[], toy = {}) {
  const records = [started({ budget: { rounds: 500 }, ...toy }), baseline()];
  const seen = verdicts.map((verdict, index) => {
    const plans = nextWork(stateOf(...records)).purpose === "refresh";
    if (plans) records.push(refreshed());
    const task = stateOf(...records);
    records.push(round(index + 1, { verdict }));
    return plans ? "N" : startsPivot(task) ? "P" : phaseOf(task)[0];
  });
  return { records, phases: seen.join("") };
}
const dry = (count: number) => Array(count).fill("discarded");

test("it refines after 3, pivots after 5, plans anew after two pivots, and then waits out the cooldown", () => {
  expect(play(dry(27)).phases).toBe("eeerrPppppPppppNeerrPppppNe");
  expect(play([...dry(6), "kept", ...dry(4)]).phases).toBe("eeerrPpeeer");
  expect(cooldownOf(stateOf(...play(dry(18)).records))).toBe(7);
  expect(play(dry(9), { stuck: { refine: 1, pivot: 2, pivots: 1, cooldown: 4 } }).phases).toBe("erPpNrPpN");
});

test("25 dry rounds are no reason to give up, the patience is, and a resume renews it", () => {
  expect(step(play(dry(59)).records).after.status).toBe("running");
  const { records } = play(dry(60));
  const converged = step(records);
  expect(converged.reason).toBe("converged, with no keep in 60 rounds");
  expect(step(records, { github: { remarks: [remark(1, "One more idea")] } }).kinds).toContain("dispatch");
  const resumed = step(converged.all, { github: { remarks: [remark(1, "/loop resume")] } });
  expect(step([...resumed.all, { type: "pin-checked", at: AT }]).kinds).toContain("dispatch");
});

test("five crashes in a row block, and four do not", () => {
  const crashes = (count: number) => Array(count).fill("crashed");
  expect(step(play([...crashes(4), "discarded", ...crashes(4)]).records).after.status).toBe("running");
  expect(step(play(crashes(5)).records).reason).toMatch(/^5 candidates in a row crashed/);
});

test("a new plan replaces the old one and rounds' suggestions, and comes after people's ideas", () => {
  const asked = { type: "queued", at: AT, text: "Mine", source: "person" };
  const { queue } = stateOf(
    started(),
    baseline(),
    refreshed(["Old"]),
    round(1, { followUps: ["Stale"] }),
    refreshed(["A", "B"]),
    asked,
    refreshed(),
  );
  expect(inOrder(queue.todos).map(({ text }) => text)).toEqual(["Mine", "A", "B"]);
});
