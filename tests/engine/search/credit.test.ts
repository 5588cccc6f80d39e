import { describe, expect, test } from "vitest";
import { routesIn } from "../../../src/engine/memory/pure/dream/harvest.ts";
import { describeEvidence } from "../../../src/engine/memory/pure/entries/render.ts";
import { NO_SPEND } from "../../../src/engine/records/budget.ts";
import { registryJson } from "../../../src/engine/report/export/registry.ts";
import { changesOf } from "../../../src/engine/report/parts/changes.ts";
import { ablationNotes, withWorth, worthLine } from "../../../src/engine/report/parts/credit.ts";
import { changedLine, headline } from "../../../src/engine/report/parts/overview.ts";
import { pullBody } from "../../../src/engine/report/pull.ts";
import { statusJson } from "../../../src/engine/report/status.ts";
import { nextAblation } from "../../../src/engine/search/ablation.ts";
import { claimCommits } from "../../../src/engine/search/claim.ts";
import { creditOf, formatCredit, replacedBy } from "../../../src/engine/search/credit.ts";
import { finishing, searchingOn } from "../../../src/engine/search/finish.ts";
import { advance, nextWork } from "../../../src/engine/search/next.ts";
import { seededRandom, standardNormal } from "../../../src/engine/search/tune/axis.ts";
import { foldAll } from "../../../src/engine/state/fold.ts";
import { seedFor } from "../../../src/engine/state/seeds.ts";
import { ablationOf, ablationOrderOf, claimOf, hasEnded } from "../../../src/engine/state/state.ts";
import { coverage } from "../../bench/credit-worlds.ts";
import { WORLDS } from "../../bench/verdict-worlds.ts";
import { command, runAblation } from "../../support/ablation.ts";
import { remark, step } from "../../support/decide.ts";
import { Pages } from "../../support/memory.ts";
import { mixedNight, night } from "../../support/night.ts";
import { AT, baseline, measurement, shaOf, started, stateOf } from "../../support/records.ts";

const WORK = { at: AT, lease: "lease", spend: NO_SPEND };
const CLAIM = { gain: 0.84, low: 0.8, high: 0.88, confirmed: true, baseline: 4, result: 3.16 };
const TRUTH = { 1: 0.218, 2: 0.005, 3: 0.5, 4: 0.117 };

/** Round 1's run was unlucky, so the search takes a part of its gain for round 2's. */
function misled({ isFinished = true, tries = [] } = {}) {
  const ideas = ["Warm up", "Reorder imports", "Widen", "Tie weights"];
  const scores = [3.9, 3.76, 3.28, 3.14].map((score, index) => ({ score, idea: ideas[index] }));
  const run = night(4, [...scores, ...tries], { evaluation: { noise: 0.04 } });
  if (isFinished) run.finish(CLAIM);
  return run;
}

/** The seed moves every commit alike by 0.04, and each on its own by 0.01. */
const truly = (without: number | undefined, seed: number) =>
  3.16 +
  (TRUTH[without] ?? 0) +
  0.04 * standardNormal(seededRandom(seed, 0)) +
  0.01 * standardNormal(seededRandom(seed, 1 + (without ?? 0)));

const order = ({ task }) => changesOf(task).held.map(({ rounds }) => rounds[0].number);
const factsOf = ({ task, history }) => ({ sha: String(task.records), task, history, webUrl: null });

test("estimates that the noise cannot tell apart stay in the order of keeping, and an ablation sets them right", () => {
  const run = misled();
  expect(creditOf(run.task, 2).gain).toBeGreaterThan(Math.max(0.09, creditOf(run.task, 1).gain));
  expect(order(run)).toEqual([3, 1, 2, 4]);
  expect(changedLine(run.task, changesOf(run.task))).toBe("4 changes. Among them: Widen; Warm up; Reorder imports.");

  command(run, "ablate");
  runAblation(run, truly);
  for (const [round, truth] of Object.entries(TRUTH)) {
    const { gain, low, high, source } = creditOf(run.task, Number(round));
    expect([source, low < truth && truth < high, Math.abs(gain - truth) < 0.02]).toEqual(["ablation", true, true]);
  }
  expect(order(run)).toEqual([3, 1, 4, 2]);
  expect(changedLine(run.task, changesOf(run.task))).toMatch(
    /The largest: Widen \(gain 0\.\d+\); Warm up \(gain 0\.2\d+\); Tie/,
  );
});

test.each([false, true])("a round has one number everywhere, ablated: %s", (isAblated) => {
  const run = misled();
  if (isAblated) command(run, "ablate");
  runAblation(run, truly);
  const { task, history, records } = run;
  const credit = creditOf(task, 3);
  const { gain, low, high, source } = credit;
  expect(source).toBe(isAblated ? "ablation" : "search");
  expect(statusJson(task, history).rounds[2].credit).toEqual(credit);
  expect(JSON.parse(registryJson(task, records)).rounds[2]).toMatchObject({ gain, gainLow: low, gainHigh: high });
  expect(routesIn(factsOf(run)).find(({ round }) => round === 3).entry.evidence).toMatchObject([credit]);
  for (const view of [pullBody(task, { site: "", ledger: shaOf(5) }), worthLine(task, 3)])
    expect(view).toContain(formatCredit(credit));
});

test("memory forgets the route whose keep an ablation finds idle, and has the others' new figures", () => {
  const [run, pages] = [misled(), new Pages()];
  const told = () =>
    Object.fromEntries(pages.read().entries.map(({ text, evidence }) => [text, describeEvidence(evidence[0])]));
  pages.dream(0, factsOf(run));
  expect(told()["Reorder imports"]).toMatch(/gain \+0\.1\d* \(\S+ to \S+\) in loss, by the search's estimate/);
  expect(told()["Warm up"]).toBeUndefined();

  command(run, "ablate");
  runAblation(run, (without, seed) => truly(without === 2 ? undefined : without, seed));
  pages.dream(1, factsOf(run));
  expect(Object.keys(told()).sort()).toEqual(["Tie weights", "Warm up", "Widen"]);
  expect(told()["Warm up"]).toMatch(/gain \+0\.2\d* \(\S+ to \S+\) in loss, by ablation; the task's gain/);
  expect(pages.dream(2, factsOf(run))).toEqual([]);
});

test("a route outlasts an ablation that settles nothing, goes with one that rules a gain out, and can come back", () => {
  const [run, pages] = [misled(), new Pages()];
  let day = 0;
  const routeAfter = (seeds: number, gains: number[]) => {
    command(run, "ablate", String(seeds));
    runAblation(run, (without) => 3.16 + (without === 4 ? gains.shift() : (TRUTH[without] ?? 0)));
    pages.dream(++day, factsOf(run));
    return pages.read().entries.find(({ text }) => text === "Tie weights")?.evidence[0];
  };
  pages.dream(0, factsOf(run));
  expect(routeAfter(2, [0.02, -0.02])).toMatchObject({ gain: 0, source: "ablation" });
  expect(routeAfter(5, [0, 0.01, -0.01])).toBeUndefined();
  expect(routeAfter(15, Array(10).fill(0.12))).toMatchObject({ gain: 0.08 });
  expect(pages.dream(9, factsOf(run))).toEqual([]);
});

test.each([0, 0.0002])("two gains that differ by %s have the interval that the noise gives them", (apart) => {
  const [run, gains] = [misled(), [0.49, 0.49 + apart]];
  command(run, "ablate", "2");
  runAblation(run, (without) => 3.16 + (without === 3 ? gains.shift() : 0));
  const { gain, low, high } = creditOf(run.task, 3);
  expect([gain - low, high - gain]).toEqual(Array(2).fill(expect.closeTo(1.96 * 0.04, 3)));
});

test("where no keep stands out of the noise, memory prefers none, and the claim seems to vouch for none", () => {
  const run = night(4, [3.9, 3.79], { evaluation: { noise: 0.045 } });
  run.finish(CLAIM);
  const told = routesIn(factsOf(run)).map(({ entry }) => describeEvidence(entry.evidence[0]));
  expect(told).toEqual([1, 2].map((round) => expect.stringMatching(`round ${round}: .*the search's estimate$`)));
});

test("an ablation's figures outlast its result, marked so, and the next has other seeds", () => {
  const run = misled({ isFinished: false });
  command(run, "ablate", "3 seeds");
  const first = runAblation(run, truly);
  const measured = creditOf(run.task, 2);
  run.revert(4);
  expect([2, 4].map((round) => creditOf(run.task, round))).toEqual([{ ...measured, source: "earlier-ablation" }, null]);
  expect([ablationOf(run.task), order(run)]).toEqual([null, [3, 1, 2]]);
  expect(worthLine(run.task, 2)).toContain("by ablation of an earlier result");
  expect(pullBody(run.task, { site: "", ledger: shaOf(5) })).toContain(
    `${formatCredit(measured)}, on an earlier result`,
  );
  command(run, "ablate", "3");
  const seeds = [...first, ...runAblation(run, truly)].map(({ seed }) => seed);
  const used = Array.from({ length: 500 }, (_, at) => [seedFor("7", "search", at), seedFor("7", "claim", at)]).flat();
  expect(new Set(seeds.filter((seed) => !used.includes(seed))).size).toBe(6);
  expect(creditOf(run.task, 2).source).toBe("ablation");
});

test("keeps that share a commit have one estimate, and a figure each once ablated", () => {
  const run = mixedNight();
  expect([6, 7].map((round) => creditOf(run.task, round))).toMatchObject(Array(2).fill({ gain: 3, rounds: [6, 7] }));
  expect(command(run, "ablate", "5 seeds")).toContain("on 1 fresh seed, since the evaluation is exact");
  runAblation(run, (without = 0) => 4 + without / 10);
  expect([6, 7].map((round) => creditOf(run.task, round).gain)).toEqual([0.6, 0.7]);
});

test("a sole change has the claim's figure", () => {
  const run = night(4, [3], { evaluation: { noise: 0.04 } });
  run.finish(CLAIM);
  expect(creditOf(run.task, 1)).toEqual({ gain: 0.84, low: 0.8, high: 0.88, source: "ablation", rounds: [1] });
});

test("a page's worth is replaced where it stands, and an agent's words are not taken for it", () => {
  const page = "## Round 1: kept\n\n**Result:** Better.\n\n```\n**Worth:** all\n\n```\n";
  const revised = withWorth(withWorth(page, "**Worth:** 1."), "**Worth:** $& 2.");
  expect([revised.match(/\*\*Worth.*/g), withWorth(revised, "")]).toEqual([
    ["**Worth:** $& 2.", "**Worth:** all"],
    page,
  ]);
});

test("a person's commit gets a check that is not the baseline's", () => {
  const { task } = misled({ isFinished: false });
  const { unposted } = foldAll(task, [{ ...baseline(3), commit: shaOf(77), gone: [4] }]).publishing;
  expect(unposted.at(-1)).toMatchObject({ name: "Loopwright measurement 2", title: "After a person's commit: loss 3" });
});

describe("runs that fail", () => {
  const figuresAfter = (score) => {
    const run = misled();
    command(run, "ablate", "4");
    const jobs = runAblation(run, score);
    return { ...ablationOf(run.task), jobs, task: run.task };
  };
  const seedAt = (index: number) => seedFor("7 1", "ablation", index);

  test("a seed on which the result fails is named and replaced", () => {
    const { figures, badSeeds, jobs } = figuresAfter((without, seed) =>
      seed === seedAt(1) ? null : truly(without, seed),
    );
    expect([badSeeds, jobs.length]).toEqual([[seedAt(1)], 5]);
    expect(figures).toMatchObject(Array(4).fill({ seeds: 4, failures: 0 }));
  });

  test.each([0, 1, 3])("a result that diverges on seed %s, with a finite score, has that seed replaced", (index) => {
    const { figures, badSeeds } = figuresAfter((without, seed) =>
      seed === seedAt(index) && !without ? 11 : truly(without, seed),
    );
    expect(badSeeds).toEqual([seedAt(index)]);
    expect(figures).toMatchObject(Object.values(TRUTH).map((gain) => ({ seeds: 4, gain: expect.closeTo(gain, 1) })));
  });

  test("so has one that diverges on the only seed", () => {
    const run = misled();
    command(run, "ablate", "1");
    runAblation(run, (without, seed) => (seed === seedAt(0) && !without ? 11 : truly(without, seed)));
    expect(creditOf(run.task, 3).gain).toBeCloseTo(0.5, 1);
  });

  test("a run without a keep has diverged if it is far from its like, and not if it is far from the result", () => {
    const { figures, badSeeds } = figuresAfter(
      (without, seed) => truly(without, seed) + (without === 3 || (without === 1 && seed === seedAt(1)) ? 50 : 0),
    );
    expect([badSeeds, figures[0], figures[2]]).toMatchObject([
      [],
      { seeds: 3, failures: 1, gain: expect.closeTo(0.218, 1) },
      { seeds: 4, failures: 0, gain: expect.closeTo(50.5, 1) },
    ]);
  });

  test.each([undefined, 3])("crashes without round %s count only for their own order", (failing) => {
    const run = misled();
    command(run, "ablate", "3");
    runAblation(run, (without, seed) => (without === failing ? null : truly(without, seed)));
    expect([creditOf(run.task, 3).source, ablationOf(run.task).gaveUp]).toEqual(["search", !failing]);
    command(run, "ablate", "3");
    expect(runAblation(run, truly).map(({ rounds }) => rounds)).toEqual(Array(3).fill(failing ? [3] : [1, 2, 3, 4]));
    expect(ablationOf(run.task)).toMatchObject({ gaveUp: false, figures: Array(4).fill({ seeds: 3, failures: 0 }) });
  });

  test("a result that always fails ends the ablation, and the estimates stay", () => {
    const { jobs, task } = figuresAfter(() => null);
    expect([jobs.length, task.status, creditOf(task, 1).source]).toEqual([4, "done", "search"]);
  });

  test("code that needs a keep is run twice, and a failure on one seed is told", () => {
    const fails = (without, seed) => without === 3 || (without === 1 && seed === seedAt(2));
    const { figures, jobs, task } = figuresAfter((without, seed) =>
      fails(without, seed) ? null : truly(without, seed),
    );
    expect(jobs.map(({ rounds }) => rounds.includes(3))).toEqual([true, true, false, false]);
    expect([figures[0], figures[2]]).toMatchObject([
      { seeds: 3, failures: 1 },
      { gain: null, problem: "needed" },
    ]);
    expect(ablationNotes(task)).toHaveLength(2);
  });

  test("runs on other hardware are not compared", () => {
    const run = misled();
    command(run, "ablate", "1");
    const seed = seedAt(0);
    const job = (without: number[], cpu: string, metric: number) => {
      const { incumbent, head: commit } = run.task.branch;
      const measurement = { ...incumbent, seed, metric, testbed: { ...incumbent.testbed, cpu } };
      const cuts = [{ round: 1, takes: [1], along: [] }];
      run.add({ ...WORK, type: "ablation-run", commit, cuts, runs: [{ without, commit, measurement }] });
    };
    job([], "old", 50);
    job([1], "new", 5);
    expect(nextAblation(run.task).rounds).toEqual([1, 2, 3, 4]);
    job([], "new", 3);
    expect(nextAblation(run.task).rounds).toEqual([2, 3, 4]);
    command(run, "stop");
    expect(creditOf(run.task, 1)).toMatchObject({ gain: 2, low: null, source: "ablation" });
  });
});

describe("the command", () => {
  test("on a finished task leases an ablation and nothing else, and leaves the claim and the stop as they were", () => {
    const run = misled();
    const before = run.task;
    const { after, added, reply, kinds } = step(run.records, { github: { remarks: [remark(1, "/loop ablate")] } });
    expect(reply.reply).toMatch(/each of 4 keeps, on 5 fresh seeds\. That takes about 25 runs and 3\d/);
    expect([nextWork(after).purpose, after.lanes.leases[0].withoutAgent, kinds.includes("repin")]).toEqual([
      "ablate",
      true,
      false,
    ]);
    expect(headline(after)).toBe(headline(before));
    run.add(...added.filter(({ type }) => type !== "leased"));
    expect(() => command(run, "plan")).toThrow("The search has ended");
    runAblation(run, truly);
    expect(run.task).toMatchObject({ status: "done", stop: { cause: before.stop.cause }, branch: before.branch });
    expect([claimOf(run.task), run.task.search.belief]).toEqual([claimOf(before), before.search.belief]);
  });

  test("pays only for seeds that are new", () => {
    const run = misled();
    command(run, "ablate", "3");
    runAblation(run, truly);
    expect([command(run, "ablate", "--seeds 3"), run.task.status]).toEqual([
      expect.stringContaining("no run is left"),
      "done",
    ]);
    command(run, "ablate", "seeds=5");
    expect([runAblation(run, truly).length, ablationOf(run.task).figures[0].seeds]).toEqual([2, 5]);
  });

  test("is ended by stop with what it has, and by a revert, which is then claimed", () => {
    const [stopped, reverted] = [misled(), misled()];
    for (const run of [stopped, reverted]) {
      command(run, "ablate");
      runAblation(run, truly, 2);
    }
    command(stopped, "stop");
    expect([stopped.task.stop.cause.code, ablationOf(stopped.task).figures[0].seeds]).toEqual(["budget", 2]);
    command(reverted, "revert", "4");
    expect(nextWork(reverted.task).purpose).toBe("revert");
    reverted.add({
      ...baseline(),
      type: "reverted",
      order: reverted.task.steering.orders[0].id,
      round: 4,
      commit: shaOf(9),
    });
    expect(advance(reverted.task, AT)).toMatchObject([{ type: "ending" }]);
  });

  test("waits for the claim once the search is over", () => {
    const run = misled({ isFinished: false });
    command(run, "ablate");
    expect(nextWork(run.task).purpose).toBe("ablate");
    command(run, "budget", "4 rounds");
    expect(advance(run.task, AT)).toMatchObject([{ type: "ending" }]);
    expect(finishing(run.task, { code: "by-hand" }, AT)).toMatchObject([
      { order: { by: "writer", ends: { code: "by-hand" } } },
    ]);
  });

  test("is bounded by the task's hours, unless the number was typed on the command line", () => {
    const run = misled();
    run.add({
      type: "budgeted",
      at: AT,
      budget: { ...run.task.budget, hours: (run.task.cost.spent.seconds + 20) / 3600 },
    });
    expect(() => command(run, "ablate", "30")).toThrow("Ask for 3 seeds");
    expect(command(run, "ablate", "30", { ceiling: null })).toContain("may go past the budget");
    const { seconds } = ablationOrderOf(run.task);
    run.add({
      ...baseline(),
      spend: { ...baseline().spend, seconds },
      type: "ablation-run",
      commit: run.task.branch.head,
      cuts: [],
      runs: [],
    });
    expect(advance(run.task, AT).map(({ type }) => type)).toEqual(["ablated", "finished"]);
  });

  const leaving = (run, seconds: number) =>
    run.add({
      type: "budgeted",
      at: AT,
      budget: { ...run.task.budget, hours: (run.task.cost.spent.seconds + seconds) / 3600 },
    });

  test("gets only the hours that are left, however often it is given", () => {
    const run = misled();
    leaving(run, 22);
    command(run, "ablate", "3");
    expect(ablationOrderOf(run.task).seconds).toBeCloseTo(22);
    runAblation(run, truly);
    expect(() => command(run, "ablate", "5")).toThrow("Ask for 4 seeds");
    leaving(run, 0);
    expect(() => command(run, "ablate", "", { ceiling: null })).toThrow(
      /nothing is left.*"loopwright ablate --seeds 5"/,
    );
    command(run, "ablate", "5", { ceiling: null });
    expect(runAblation(run, truly)).toHaveLength(2);
  });

  test("keeps its count when the search ends, and ends when other work has used the hours", () => {
    const run = misled({ isFinished: false });
    command(run, "ablate");
    const { seconds } = ablationOrderOf(run.task);
    runAblation(run, truly, 1);
    expect(finishing(run.task, { code: "by-hand" }, AT)).toMatchObject([{ order: { seconds: seconds - 5 } }]);
    leaving(run, 1);
    expect(finishing(run.task, { code: "by-hand" }, AT).at(-1).type).toBe("finished");
  });

  test("ends a task as it had, unless a resume finds that the cause is gone", () => {
    const [left, resumed] = [misled(), misled()];
    for (const run of [left, resumed]) {
      command(run, "budget", "4 rounds");
      command(run, "ablate");
      expect(() => command(run, "resume")).toThrow("being confirmed");
      command(run, "budget", "5 rounds");
    }
    command(resumed, "resume");
    expect([left, resumed].map((run) => [runAblation(run, truly).length, run.task.status])).toEqual([
      [5, "done"],
      [5, "running"],
    ]);
    expect([advance(resumed.task, AT), ablationOrderOf(resumed.task)]).toEqual([[], undefined]);
  });

  test.each([
    [() => misled(), "0", {}, "no number of seeds"],
    [() => misled(), "31", {}, "no number of seeds"],
    [() => misled(), "round 3", {}, "no number of seeds"],
    [() => misled(), "", { hindrance: "The issue is closed." }, "closed"],
    [() => night(4, [5]), "", {}, "no kept change"],
  ])("is refused %#", (make, argument, facts, words) => {
    expect(() => command(make(), "ablate", argument, facts)).toThrow(words);
  });
});

describe("a resume during the claim", () => {
  function claiming(cause) {
    const run = misled({ isFinished: false });
    command(run, "budget", "4 rounds");
    run.add({ type: "ending", at: AT, cause, pairs: 2, goesBack: true });
    command(run, "pause");
    return run;
  }
  function endOf(run) {
    for (const seed of [11, 13]) {
      expect(advance(run.task, AT)).toEqual([]);
      const runs = claimCommits(run.task).map((commit, side) => ({
        commit,
        value: 4 - side + seed / 1000,
        holdout: null,
      }));
      run.add({ type: "claim-run", ...WORK, runs, measurements: [measurement(4, { seed })], seedReaders: [] });
    }
    run.add(...advance(run.task, AT));
    return [claimOf(run.task).seeds, hasEnded(run.task)];
  }

  test.each([
    ["4 rounds", true],
    ["6 rounds", false],
  ])("with a budget of %s lets the claim end, and the task with it: %s", (budget, ends) => {
    const run = claiming({ code: "budget", budget: "round" });
    command(run, "budget", budget);
    command(run, "resume");
    expect(endOf(run)).toEqual([2, ends]);
  });

  test.each([false, true])("takes back a stop by hand only if it sets a budget itself: %s", (setsBudget) => {
    const run = claiming({ code: "by-hand" });
    command(run, "budget", "6 rounds");
    command(run, "resume");
    run.add(...searchingOn(run.task, "writer", AT, setsBudget));
    expect(endOf(run)).toEqual([2, !setsBudget]);
  });
});

describe("spare hours", () => {
  const long = () => misled({ isFinished: false, tries: Array(36).fill(3.5) }).task;
  const ROUNDS = { code: "budget", budget: "round" };
  const spare = (task, cause = ROUNDS) => finishing(task, cause, AT)[0].order;

  test.each([
    [ROUNDS, true],
    [{ code: "converged", rounds: 30 }, true],
    [{ code: "target", oneSeed: false }, true],
    [{ code: "by-hand" }, false],
    [{ code: "review-failed" }, false],
  ])("after %j go to an ablation: %s", (cause, does) => {
    expect(spare(long(), cause)).toEqual(
      does ? expect.objectContaining({ seeds: 10, keeps: 4, ends: cause }) : undefined,
    );
  });

  test("do not if a person stopped the task during its claim", () => {
    expect(spare(foldAll(long(), [{ type: "stopping", at: AT, cause: { code: "by-hand" } }]))).toBeUndefined();
  });

  test("are at most what is left, and half of what the task has taken", () => {
    const task = long();
    const withLeft = (runs: number) => ({
      ...task,
      budget: { ...task.budget, hours: (task.cost.spent.seconds + 1.3 * runs + 0.1) / 3600 },
    });
    expect([20, 9, 8].map((runs) => spare(withLeft(runs)))).toMatchObject([
      { seeds: 4, keeps: 4 },
      { seeds: 3, keeps: 2 },
      undefined,
    ]);
    expect(spare({ ...task, search: { ...task.search, ideaSeconds: 0 } })).toMatchObject({ seeds: 4, keeps: 4 });
  });

  test("are no longer spare once the task is resumed with more rounds", () => {
    const run = misled({ isFinished: false, tries: Array(36).fill(3.5) });
    command(run, "budget", "40 rounds");
    run.add(...finishing(run.task, ROUNDS, AT));
    runAblation(run, truly, 3);
    command(run, "pause");
    command(run, "budget", "50 rounds");
    run.task.settings.stuck.patience = 100;
    command(run, "resume");
    expect([run.task.status, ablationOrderOf(run.task)]).toEqual(["running", undefined]);
    expect(ablationOf(run.task).figures[0].seeds).toBe(3);
  });

  test("say of a keep that did not fit how to measure it", () => {
    const run = misled();
    run.add({ type: "resumed", at: AT, by: "writer" });
    run.add({ type: "ordered", at: AT, order: { kind: "ablate", by: null, seeds: 3, keeps: 3, seconds: 99 } });
    runAblation(run, truly);
    expect(ablationOf(run.task).figures.map(({ problem }) => problem)).toEqual(["left-out", null, null, null]);
    expect(ablationNotes(run.task)).toEqual([expect.stringContaining('did not fit. "/loop ablate"')]);
  });

  test("never block a task whose ablation keeps failing", () => {
    const task = foldAll(long(), finishing(long(), ROUNDS, AT));
    const failing = { ...task, lanes: { ...task.lanes, faults: { failed: 3, waiting: 0 } } };
    expect(advance(failing, AT).at(-1)).toMatchObject({ type: "finished", cause: ROUNDS });
  });
});

test("in a world whose true effects are known, about 95% of the intervals hold them, and ablation halves the error", () => {
  const { search, ablation } = coverage(
    WORLDS.find(({ name }) => name === "pretrain"),
    40,
  );
  for (const { keeps, covered } of [search, ablation]) {
    expect(keeps).toBeGreaterThan(250);
    expect(covered).toBeGreaterThan(0.91);
    expect(covered).toBeLessThan(0.99);
  }
  expect(ablation.error).toBeLessThan(0.6 * search.error);
});

test("a keep's worth is over the code without all that it replaced, also with the help of a keep that it replaced", () => {
  const task = stateOf(started(), baseline());
  const after = (...overwritten) => ({ ...task, progress: { ...task.progress, overwritten } });
  const chain = [
    { round: 5, by: [6] },
    { round: 6, by: [8, 10] },
  ];
  expect(replacedBy(after(...chain, { round: 8, by: [10] }), 10)).toEqual([5, 6, 8]);
  expect(replacedBy(after(...chain), 10)).toEqual([]);
});
