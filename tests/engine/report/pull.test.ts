import { fromMarkdown } from "mdast-util-from-markdown";
import { gfmFromMarkdown } from "mdast-util-gfm";
import { toString as textOf } from "mdast-util-to-string";
import { gfm } from "micromark-extension-gfm";
import { expect, test } from "vitest";
import { byteLength } from "../../../src/engine/base/text/text.ts";
import { roundReport } from "../../../src/engine/report/evaluation.ts";
import { pullBody, wantsHistory, withoutLedgerCommit } from "../../../src/engine/report/pull.ts";
import { statusComment, stopNotice } from "../../../src/engine/report/views.ts";
import { mixedNight, night } from "../../support/night.ts";
import { AT, baseline, measurement, round, shaOf, started, stateOf } from "../../support/records.ts";

const SITE = "https://github.test/lab/model";
const bodyOf = (task, history?, ledger = shaOf(5)) => pullBody(task, { site: SITE, ledger }, history);
const flat = (node) => [node, ...(node.children ?? []).flatMap(flat)];
const nodesOf = (markdown) =>
  flat(fromMarkdown(markdown, { extensions: [gfm()], mdastExtensions: [gfmFromMarkdown()] }));
/** As a reader sees them. */
const blocksOf = (markdown) => nodesOf(markdown)[0].children.map((node) => textOf(node));
const rowsOf = (markdown) =>
  nodesOf(markdown)
    .filter(({ type }) => type === "tableRow")
    .map((row) =>
      row.children.map((cell) =>
        textOf(cell)
          .replace(/(<\/?\w+>)+/g, " ")
          .trim(),
      ),
    );

const CONFIRMED = { gain: 6, low: 5.5, high: 6.5, confirmed: true, baseline: 10, result: 4 };

test("the first screen answers the five questions", () => {
  const run = mixedNight();
  run.finish(CONFIRMED);
  const body = bodyOf(run.task);
  expect(blocksOf(body).slice(0, 6)).toEqual([
    "It worked: loss fell from 10 to 4 (-60%)",
    "Result: Confirmed gain of 6 (95% interval 5.5 to 6.5). Baseline and result were both run again, on 5 seeds that the search never used. The result lost on 0 of 5 seeds.",
    "What changed: 3 changes, in model.py, train.py: Deepen + Normalise (gain 3); Widen (gain 2); Warm up (gain 1).",
    "Cost: 7 of 50 rounds, 38m 31s of 12 hours, 287,000 tokens, $0.84. Stopped: round budget spent.",
    "What now: Review the changes, and merge this pull request. Or, to search on, write /loop budget +20 rounds and /loop resume. That works only once the configuration on the default branch has a higher budget.ceiling.rounds.",
    "Kept changes",
  ]);
  expect(body).toContain(`](${SITE}/blob/${shaOf(5)}/chart.svg?raw=true)`);
  expect(withoutLedgerCommit(bodyOf(run.task, undefined, shaOf(6)))).toBe(withoutLedgerCommit(body));
});

test("what the chart shows is there without it, and a picture that fails to load is a link", () => {
  const { task } = night(10, [9, 11, 12], { evaluation: { noise: 0.1, target: 5 } });
  const nodes = nodesOf(bodyOf(task));
  expect(rowsOf(bodyOf(task))).toEqual(
    expect.arrayContaining([
      ["Baseline", "10"],
      ["Round 1", expect.stringMatching(/^9/)],
    ]),
  );
  expect(blocksOf(bodyOf(task))).toContainEqual(
    expect.stringMatching(
      /^The latest keep is round 1, of 3 rounds\. Lower is better\. The target is 5\. .* about 0\.1 /,
    ),
  );
  expect(nodes.filter(({ children }) => children?.some(({ type }) => type === "image"))).toMatchObject([
    {
      type: "link",
      url: `${SITE}/blob/loopwright/ledger/7/chart.svg`,
      children: [{ alt: "Open the chart of every round" }],
    },
  ]);
});

test("the advice to raise a budget names the ceiling, unless that has room or does not apply", () => {
  const run = mixedNight();
  run.finish(CONFIRMED);
  const withCeiling = (rounds) => ({ ...run.task, budget: { ...run.task.budget, ceiling: { rounds } } });
  const tasks = [run.task, withCeiling(50), withCeiling(80), { ...run.task, issue: null }];
  for (const view of [bodyOf, stopNotice])
    expect(tasks.map((task) => view(task).includes("budget.ceiling.rounds"))).toEqual([true, true, false, false]);
});

test("rounds kept together are one change, a reverted keep is none, and a requeued round has not failed", () => {
  const run = mixedNight();
  run.revert(2);
  const body = bodyOf(run.task);
  expect(rowsOf(body)).toEqual([
    ["Change and hypothesis", "Gain"],
    ["Round 6, 7, measured and kept together, loss 4 Deepen Depth helps Normalise Scales drift", "3"],
    ["Round 1, loss 9 Warm up Early steps diverge", "1"],
    ["At", "loss"],
    ["Baseline", "10"],
    ["Round 1", "9"],
    ["Round 2", "7"],
    ["Round 6", "4"],
    ["Now", "4"],
    ["Idea", "loss"],
    ["Round 4, discarded Add dropout", "8"],
    ['Round 3, crashed Double the batch The run "sh eval.sh" exited with 1.', ""],
  ]);
  expect(blocksOf(body)).toEqual(
    expect.arrayContaining([
      "Reverted by a person, and so not in the result: round 2.",
      "Of 7 rounds: 1 discarded, 1 crashed. These are the latest.",
      expect.stringMatching(/^Not failures: 1 round /),
    ]),
  );
  expect(body).not.toMatch(/Widen|model\.py/);

  const pruned = {
    ...run.task,
    search: { ...run.task.search, undone: [6, 7].map((round) => ({ round, why: { code: "idle" } })) },
  };
  expect(bodyOf(pruned)).not.toMatch(/Deepen|Normalise/);
  run.revert(6);
  expect(rowsOf(bodyOf(run.task))[2]).toEqual(["Round 7, loss 4 Normalise Scales drift", ""]);
});

test("once every keep is reverted, nothing says to merge or to reproduce it", () => {
  const run = night(10, [9]);
  run.revert(1);
  run.finish();
  expect(bodyOf(run.task)).toContain("There is nothing to merge");
  expect(bodyOf(run.task)).not.toContain("Reproduce it");
  expect(stopNotice(run.task)).toContain("To try again");
});

const CHECKS_ONLY = { metric: undefined, direction: undefined, noise: undefined };
const failing = measurement(null, {
  checks: [{ ...measurement(0).checks[0], status: "failed", detail: "exited with 1" }],
});
const failed = { ...baseline(), belief: undefined, measurement: failing };
const after = (run, ...records) => {
  run.add(...records.map((record) => ({ at: AT, ...record })));
  return run.task;
};
const ended = (run, claim?) => {
  run.finish(claim);
  return run.task;
};
const drafting = () => ({ ...started(), settings: { ...started().settings, drafted: true } });

test.each([
  ["new", () => stateOf(started()), "Running: there is no baseline yet", "Nothing is needed."],
  ["running", () => mixedNight().task, "Running: no gain is confirmed yet", "To steer it, comment here."],
  [
    "paused",
    () => after(mixedNight(), { type: "paused", cause: { code: "asked", by: "writer", note: "" } }),
    "Paused: no gain is confirmed yet",
    "write /loop resume. Why it paused: writer asked.",
  ],
  [
    "blocked",
    () => after(mixedNight(), { type: "blocked", reason: "The key was refused.", fix: "Set it again." }),
    "Needs you: the task is blocked",
    "The key was refused. Set it again. Then write /loop resume.",
  ],
  [
    "unconfirmed",
    () => ended(mixedNight(), { ...CONFIRMED, low: -1, confirmed: false }),
    "No gain was confirmed",
    "failed their claim, so there is nothing to merge",
  ],
  [
    "short of its target",
    () => ended(mixedNight({ evaluation: { target: 1 } }), CONFIRMED),
    "Better, but short of the target: loss fell from 10 to 4 (-60%)",
    "merge this pull request",
  ],
  [
    "past its target on average only",
    () => ended(mixedNight({ evaluation: { target: 4.1 } }), CONFIRMED),
    "Better, but the target is not confirmed: loss fell from 10 to 4 (-60%)",
    "merge this pull request",
  ],
  ["empty-handed", () => ended(night(10, [11])), "No gain was confirmed", "There is nothing to merge"],
  [
    "unsolved",
    () =>
      stateOf(started({ evaluation: CHECKS_ONLY }), failed, {
        type: "finished",
        at: AT,
        cause: { code: "budget", budget: "round" },
      }),
    "Not solved: 0 of 1 checks pass",
    "There is nothing to merge",
  ],
  [
    "solved",
    () =>
      stateOf(
        started({ evaluation: CHECKS_ONLY }),
        failed,
        round(1, { verdict: "kept", measurement: measurement(null) }),
        { type: "finished", at: AT, cause: { code: "solved" } },
      ),
    "It worked: all checks pass",
    "merge this pull request",
  ],
  ["drafting", () => stateOf(drafting()), "Running: an evaluator is being drafted", "Nothing is needed."],
  [
    "building",
    () => stateOf(started({ mode: "build" }), failed),
    "Running: the project is being built",
    "Nothing is needed.",
  ],
])("a task that is %s says so, and what to do", (_, task, headline, next) => {
  const blocks = blocksOf(bodyOf(task()));
  expect(blocks[0]).toBe(headline);
  expect(blocks.slice(0, 6).find((block) => block.startsWith("What now:"))).toContain(next);
});

const HOSTILE = ["@a ", "|", "<img src=x> closes #1 ![](http://a.test) ", "🙂", "`", "\\"];

test("at 1,000 rounds of hostile text the body fits, stays whole, and ends on the largest gains", () => {
  const hostile = (index) => HOSTILE[index % HOSTILE.length].repeat(320).slice(0, 320);
  const run = night(
    5000,
    Array.from({ length: 1000 }, (_, index) => ({
      score: index % 2 ? null : 4000 - index,
      idea: hostile(index >> 1),
      hypothesis: hostile(index),
      reason: hostile(index),
      files: [hostile(index >> 1)],
    })),
  );
  const running = run.task;
  run.finish(CONFIRMED);
  expect([running, run.task].map(wantsHistory)).toEqual([false, true]);
  const [during, final] = [bodyOf(running), bodyOf(run.task, run.history)];
  expect(during).toContain("50 recent changes and 450 earlier kept rounds");
  expect(rowsOf(during)[1][1]).toBe("2");
  expect(rowsOf(final)[1]).toEqual([expect.stringMatching(/^Round 1,/), "1000"]);
  for (const view of [during, final]) {
    expect(blocksOf(view)).toEqual(expect.arrayContaining(["Kept changes", "What failed", "Reproduce it"]));
    expect(nodesOf(view).filter(({ type }) => type === "image")).toHaveLength(1);
  }
  for (const view of [during, final, statusComment(running, SITE, null)]) {
    expect(byteLength(view)).toBeLessThan(60_000);
    expect(view).not.toMatch(/@a|#1\b/);
    expect(
      nodesOf(view).filter(
        ({ type, value, url }) => (type === "html" && /img/.test(value)) || (url && !url.startsWith(SITE)),
      ),
    ).toEqual([]);
  }
});

test("a check has its verdict and number in the title, and only a keep is green", () => {
  expect(mixedNight().task.publishing.unposted.map(({ title, good }) => [title, good])).toEqual([
    ["Baseline: loss 10", true],
    ["Round 1: kept, loss 9 (was 10)", true],
    ["Round 2: kept, loss 7 (was 9)", true],
    ["Round 3: crashed", false],
    ["Round 4: discarded, loss 8 (incumbent 7)", false],
    ["Round 5: requeued, loss 6 (incumbent 7)", false],
    ["Round 6: kept with round 7, loss 4 (was 7)", true],
    ["Round 7: kept with round 6, loss 4", true],
  ]);
});

test("a check shows the layers, the diff, other metrics, resources, cost and the log's end", () => {
  const task = stateOf(started(), { ...baseline(), measurement: measurement(10, { metrics: { vram: 100 } }) });
  const resources = { devices: ["GPU 1"], peakGpuMib: 2048, meanGpuPercent: 96.6 };
  const report = roundReport(
    task,
    round(1, {
      measurement: measurement(11, { seed: 77, metrics: { vram: 125, seed: 77 }, resources }),
      diff: { files: 1, added: 3, removed: 1, largest: [{ path: "train.py", added: 3, removed: 1 }] },
      phases: { agent: 40, waiting: 5, evaluation: 30 },
      spend: { ...task.cost.spent, seconds: 70, usd: 0.25, tokens: 1200 },
    }),
    `${"step\n".repeat(5000)}the last line`,
  );
  expect(rowsOf(report)).toEqual(
    expect.arrayContaining([
      ["L0", "preconditions", "none ran", ""],
      ["L1", "run sh eval.sh", "passed", "1s"],
      ["L2", "review", "none ran", ""],
      ["train.py", "+3", "−1"],
      ["vram", "125", "100", "+25%"],
    ]),
  );
  const text = blocksOf(report).join("\n");
  expect(text).toContain("1m 10s (agent 40s, evaluation 30s)");
  expect(text).toContain("Waiting for a device: 5s, which is not counted");
  expect(rowsOf(report).map(([name]) => name)).not.toContain("seed");
  expect(text).toContain("1,200 tokens, $0.25");
  expect(text).toContain("GPU 1, 2.0 GiB of GPU memory at the peak, 97% busy");
  expect(text).toMatch(/the last line$/);
});

test.each(["@a ", "|", "`"])("a check full of %j keeps the end of its log within GitHub's limit", (piece) => {
  const text = piece.repeat(1200).slice(0, 1200);
  const many = (make) => Array.from({ length: 30 }, (_, index) => make(index));
  const checks = many(() => ({ ...measurement(0).checks[0], name: text, detail: text }));
  const report = roundReport(
    stateOf(started(), baseline()),
    round(1, {
      reason: text,
      idea: text,
      hypothesis: text,
      note: `${text}.`,
      todo: { text },
      leftOut: many(() => text),
      measurement: measurement(1, { checks, metrics: Object.fromEntries(many((index) => [index + text, 1])) }),
      diff: { files: 60, added: 1, removed: 1, largest: many(() => ({ path: text, added: 1, removed: 1 })) },
      review: { findings: many(() => ({ message: text })) },
      trials: many(() => ({ command: text, ending: text, seconds: 1 })),
      rulings: many(() => ({ action: "edit", paths: many(() => text), decision: "allow", why: text })),
      repairs: many(() => ({ crash: text, note: text })),
      responses: many(() => ({ author: "writer", text, response: text })),
    }),
    `${text.repeat(6)}\nthe last line`,
  );
  expect(byteLength(report)).toBeLessThan(60_000);
  expect(nodesOf(report).at(-1)).toMatchObject({ type: "code", value: expect.stringMatching(/the last line$/) });
});
