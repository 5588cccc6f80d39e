import { expect, onTestFinished, test } from "vitest";
import { Outstanding } from "../../src/engine/job/outstanding.ts";
import { takeDriverLock } from "../../src/engine/local/driver.ts";
import { LocalRepository } from "../../src/engine/local/repository.ts";
import { sketchesOf } from "../../src/engine/records/sketch.ts";
import { creditOf, formatCredit } from "../../src/engine/search/credit.ts";
import { inLane } from "../../src/engine/state/state.ts";
import { night } from "../support/night.ts";
import { makeGate, makeProject } from "../support/project.ts";
import { AT, measurement, round, shaOf, started } from "../support/records.ts";
import { append, startDashboard, until, useBrowser } from "./dashboard-page.ts";
import { curvesTo, study } from "./dashboard-study.ts";
import { haltingProject } from "./halting-project.ts";

const open = useBrowser();
const TITLE = "Lower the validation loss";
const LONG_IDEA = "Warm up the learning rate over the first two hundred steps";

/** Lanes ended its rounds out of order. Its claim, on one seed, found another baseline than the search had. */
function storedNight() {
  const tries = [
    { number: 3, score: 11, idea: "Add dropout" },
    { number: 1, score: 9, idea: LONG_IDEA },
    { number: 2, score: 6, idea: "Widen the model" },
    ...Array.from({ length: 26 }, (_, at) => ({ score: 7 + at / 10, idea: `Try 7 heads, take ${at}` })),
    { score: 5.5, idea: "Decay the learning rate" },
  ];
  const run = night(10, tries, { start: { title: TITLE } });
  run.finish({ baseline: 10.25, result: 5.5, gain: 4.75, low: 4.75, high: 4.75, confirmed: false, oneSeed: true });
  return run.records;
}

// Each part would otherwise pay for a project, a ledger and a server of its own.
test("a researcher's evening with one stored task", async () => {
  const project = makeProject();
  await append(project, "7", storedNight(), { "run-sets/run-030/brief.md": "A line\n".repeat(500) });
  for (const task of ["4", "5"]) await append(project, task, night(10, [], { start: { task } }).records);
  const { url, printed } = await startDashboard(project);
  const { page, text } = await open(`${printed}#task=7`);
  const box = page.getByRole("searchbox");
  const numbers = () =>
    until(() => page.locator("a.round").evaluateAll((rows) => rows.map((row) => +row.dataset.number)));
  const focused = () =>
    until(() => page.evaluate(() => document.activeElement.dataset.number ?? document.activeElement.className));

  // One seed is called one seed, and the screen has one baseline.
  await text(".figures").toMatch(/from 10\.25.*on one seed/s);
  await until(() => page.locator(".chart text").allTextContents()).toEqual(
    expect.arrayContaining(["one seed", "baseline", "10.25"]),
  );
  expect(await page.locator("main").textContent()).not.toContain("fresh seeds");

  // A mark stands above its own number.
  const middle = async (found) => found.boundingBox().then(({ x, width }) => x + width / 2);
  const [ten, twenty] = await Promise.all(
    ["10", "20"].map((name) => middle(page.locator('.chart [text-anchor="middle"]').getByText(name, { exact: true }))),
  );
  for (const round of [1, 2, 3])
    expect(
      Math.abs((await middle(page.locator(`[data-round="${round}"]`))) - ten - ((round - 10) * (twenty - ten)) / 10),
    ).toBeLessThan(2);

  // The box, the list and the address agree.
  await page.keyboard.press("/");
  await page.keyboard.type("rate learning");
  await numbers().toEqual([30, 1]);
  await page.getByRole("button", { name: "kept" }).click();
  await page.reload();
  await numbers().toEqual([30, 1]);
  expect(await box.inputValue()).toBe("rate learning");
  await page.getByRole("button", { name: "kept", pressed: true }).click();
  await box.fill("#7");
  await numbers().toEqual([7]);
  await page.keyboard.press("Escape");
  await numbers().toHaveLength(30);
  expect(await box.inputValue()).toBe("");

  // The round that gained most is one click away.
  await page.getByRole("button", { name: "Gain" }).click();
  await numbers().toSatisfy((order) => order.slice(0, 3).join() === "2,1,30");
  expect((await page.locator("a.round .gain").allTextContents()).slice(0, 4)).toEqual(["3", "1", "0.5", ""]);
  await page.getByRole("button", { name: "loss" }).click();
  await numbers().toSatisfy((order) => order[0] === 30 && order.at(-1) === 3);

  // The keyboard goes into the open round, and comes back to its row.
  await page.locator('a.round[data-number="30"]').press("Enter");
  await focused().toBe("body");
  await page.keyboard.press("4");
  await text(".detail pre").toContain("A line");
  await page.keyboard.press("PageDown");
  await until(() => page.locator(".detail .body").evaluate((body) => body.scrollTop)).toBeGreaterThan(0);
  await page.keyboard.press("Escape");
  await focused().toBe("30");
  await page.keyboard.press("ArrowDown");
  await focused().toBe("2");
  expect(await page.locator('a.round[tabindex="0"]').count()).toBe(1);

  // The pane makes the rows taller, and the one that was clicked stays in view.
  const row = page.locator('a.round[data-number="20"]');
  await row.evaluate((element) => element.scrollIntoView({ block: "end" }));
  await row.click();
  await text(".detail h2").toBe("Round 20");
  await until(() => row.boundingBox().then(({ y }) => y > 0 && y < 880)).toBe(true);

  for (const round of ["abc", "99"]) {
    await page.goto(`${url}#task=7&round=${round}`);
    await text(".detail").toMatch(new RegExp(`^Round ${round}\\s+×\\s+This task has no such round\\.$`));
  }

  // On a phone nothing is shrunk or cut.
  await page.setViewportSize({ width: 390, height: 800 });
  await page.goto(`${url}#task=7&filter=warm`);
  await page.reload();
  await numbers().toEqual([1]);
  await until(() =>
    page
      .locator(".chart text")
      .evaluateAll((all) => all.length > 0 && Math.min(...all.map((it) => it.getBoundingClientRect().height))),
  ).toBeGreaterThanOrEqual(13);
  await page.locator("a.round").scrollIntoViewIfNeeded();
  const cut = await page
    .locator('main, a.round .idea, .tasks [aria-current="true"] strong')
    .evaluateAll((all) =>
      all.map((it) => it.scrollWidth > it.clientWidth || it.getBoundingClientRect().right > innerWidth),
    );
  expect(cut).toEqual([false, false, false]);
});

test("draws curves against the incumbent's, a sweep, the claim's pairs and the ablation, also on a phone", async () => {
  const project = makeProject();
  const { run, files } = study();
  await append(project, "7", run.records, files);
  const { url, printed } = await startDashboard(project);
  const { page, text } = await open(`${printed}#task=7&list=curves`);
  const key = (within: string) => text(`${within} .curve:first-child .key li`);
  const placesOf = (selector: string) =>
    page
      .locator(selector)
      .evaluateAll((all) =>
        all
          .map((mark) => mark.getBBox())
          .map(({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2, width })),
      );

  await text(".curve h3").toBe("loss\ntrain <b>loss</b>");
  await key("main").toMatch(
    /^Round 3, the incumbent\s+Tune the optimiser\s+6\s+at 2000\s+Baseline\s+10\s.*Round 1.*Round 4/s,
  );
  await page.getByRole("searchbox").fill("4, 1-2 77");
  await page.reload();
  await key("main").toMatch(
    /incumbent.*Round 4\s+Add dropout\s+7\s+at 1000\s+Round 1.*Round 2.*not finite\s+at 2000$/s,
  );
  await until(() => page.locator(".curve:first-child .run").count()).toBe(4);
  const [whole, half, , broken] = await placesOf(".curve:first-child .run");
  expect(half.width / whole.width).toBeCloseTo(990 / 1990, 2);
  expect(broken.width / whole.width).toBeCloseTo(880 / 1990, 2);
  await page
    .locator(".curve .axes")
    .first()
    .hover({ position: { x: 2, y: 100 } });
  await key("main").toMatch(/^Round 3, the incumbent\s+Tune the optimiser\s+25\.9\s+at 10\s/);

  // A round is set against the incumbent of its time.
  await page.goto(`${url}#task=7&round=3&tab=curves`);
  await key(".detail").toMatch(/^Round 1, its incumbent.*\s9\s.*Round 3.*\s6\s/s);
  await page.keyboard.press("7");
  await text(".detail .body").toMatch(/5 runs\. Of those, 1 crashed.*LR \(0\.0001 to 1\) decides which runs fail/s);
  const byRate = '[aria-label="loss against LR"]';
  await until(() => page.locator(`${byRate} [data-look]`).count()).toBe(5);
  const marks = (await placesOf(`${byRate} [data-look]`)).sort((a, b) => a.x - b.x);
  expect(marks[4].x - marks[3].x).toBeCloseTo(marks[1].x - marks[0].x, 0);
  expect((marks[2].y - marks[0].y) / (marks[2].y - marks[1].y)).toBeCloseTo(2.5, 1);
  expect(await placesOf(`${byRate} [data-look="kept"]`)).toEqual([marks[2]]);

  await page.goto(`${url}#task=7&list=claim`);
  await text(".lists tbody tr").toMatch(/^1\s+10\.5\s+5\.5\s+won.*8\.5\s+lost\s+7\s+failed\s+6\s+left out/s);
  await until(() => page.locator(".pair").count()).toBe(4);
  const [from, to] = await placesOf(".pair:first-child [data-look]");
  expect(to.y).toBeGreaterThan(from.y);
  expect(await page.locator('.pair [data-look="crashed"]').count()).toBe(1);

  await page.getByRole("link", { name: "ablation", exact: true }).click();
  const figures = [3, 1].map((round) => formatCredit(creditOf(run.task, round))).join("\n");
  await text(".worths .gain").toBe(figures);
  expect(await page.locator('.worths [data-ablated="true"]').count()).toBe(2);
  await page.getByRole("link", { name: /^rounds/ }).click();
  await until(async () => (await page.locator("a.round .gain").allTextContents()).filter(Boolean).join("\n")).toBe(
    figures,
  );

  await page.setViewportSize({ width: 390, height: 800 });
  for (const [place, part] of Object.entries({
    "list=curves": ".run",
    "list=claim": ".pair",
    "list=ablation": ".worths",
    "round=3&tab=sweep": "[data-look]",
  })) {
    await page.goto(`${url}#task=7&${place}`);
    await page.locator(part).first().waitFor({ state: "attached" });
    await until(() =>
      page
        .locator("main, .lists, .detail .body")
        .evaluateAll((all) => all.some((box) => box.scrollWidth > box.clientWidth)),
    ).toBe(false);
  }

  // After a revert no round's run is the incumbent's. A round that was measured again shows that second run.
  const sketches = sketchesOf({ loss: [30, 8.75].map((value, at) => ({ step: 10 + 1990 * at, seconds: at, value })) });
  const combined = { rounds: [5], first: { parent: shaOf(1), commit: shaOf(8), metric: 5 } };
  const reverted = {
    ...round(3),
    type: "reverted",
    order: 9,
    round: 3,
    commit: shaOf(9),
    measurement: measurement(8.75, { sketches }),
  };
  await append(project, "7", [reverted, round(5, { combined })], {
    "run-sets/run-005/curves.csv": curvesTo(5),
    "run-sets/run-005/combined-curves.csv": curvesTo(11),
  });
  await page.goto(`${url}#task=7&list=curves&overlay=5`);
  await key("main").toMatch(/^The incumbent\s+8\.75\s+at 2000\s+Round 5\s+Idea 5\s+11\s/);
});

test("a tuned task shows its settings against its results, and a run elsewhere says what it waits for", async () => {
  const project = makeProject();
  const tune = { file: "value.txt", parameters: { width: { min: 1, max: 9 } } };
  const start = { task: "local-1", issue: null, settings: started({ agent: { driver: "tune", tune } }).settings };
  const run = night(
    10,
    [9, 11, 8].map((score, at) => ({ score, parameters: { width: 2 * at + 2 } })),
    { start },
  );
  run.add(
    { type: "leased", at: AT, lease: "a", allowance: { seconds: 600, usd: null, tokens: null } },
    {
      type: "taken",
      at: AT,
      lease: "a",
      runner: "desk",
      runId: null,
      todo: null,
      purpose: "round",
      round: 4,
      work: "round 4",
    },
  );
  await append(project, "local-1", run.records);
  const { remote } = await LocalRepository.open(project.dir, project.env);
  const note = (doing: string) => new Outstanding(remote, "local-1").note(inLane(run.task, "a"), { id: "run" }, doing);
  note("queued on Slurm");
  const { page, text } = await open(`${(await startDashboard(project)).printed}#list=settings`);
  await text(".active").toMatch(/^Round 4\s+queued on Slurm, when last heard of$/);

  const unlock = await takeDriverLock(await LocalRepository.open(project.dir, project.env), "local-1");
  onTestFinished(() => unlock());
  note("running on node7");
  await text(".active").toMatch(/^Round 4\s+running on node7 · on desk · \d/);

  await until(() => page.locator('.lists [data-look="kept"]').count()).toBe(2);
  await page.locator('.lists [data-round="2"]').click();
  await text(".detail h2").toBe("Round 2");
});

test("draws the run in flight against the incumbent's, as it grows", async () => {
  const { project, gate } = haltingProject(1);
  const { page, text } = await open((await startDashboard(project)).printed);
  const run = project.start("run", "--goal", TITLE, "--rounds", "2");
  onTestFinished(() => void run.child.kill("SIGKILL"));
  const live = '[aria-label="Curves in flight"]';
  await text(".active").toMatch(/^Round 2\s+evaluating, loss 14 at step 4 of 10/);
  await text(`${live} .key li`).toMatch(/^Round 1, the incumbent\s+Try 9\s+9\s+at 10\s+Round 2\s+14\s+at 4$/);
  const widths = () => page.locator(`${live} .run`).evaluateAll((all) => all.map((line) => line.getBBox().width));
  const [whole, part] = await widths();
  expect(part / whole).toBeCloseTo(3 / 9, 2);

  const shapeOf = () => page.locator(`${live} .run`).first().getAttribute("d");
  const linear = await shapeOf();
  await page.getByRole("button", { name: "log scale" }).click();
  await until(shapeOf).not.toBe(linear);
  await page.getByRole("button", { name: "by time" }).click();
  await text(`${live} .key li`).not.toMatch(/at 4$/);

  await page.setViewportSize({ width: 390, height: 800 });
  await until(() => page.locator("main").evaluate((box) => box.scrollWidth > box.clientWidth)).toBe(false);
  gate.open();
  await run.done;
  await until(() => page.locator(live).count()).toBe(0);
});

test("lanes stay on the page through a pause until they end, and a server that hangs is called out", async () => {
  const gate = makeGate();
  const project = makeProject({
    agent: `if [ $LOOPWRIGHT_ROUND = 2 ]; then ${gate.wait}; fi; echo $LOOPWRIGHT_ROUND > value.txt; echo Try $LOOPWRIGHT_ROUND`,
    files: { "eval.sh": `if [ $(cat value.txt) != 10 ]; then ${gate.wait}; fi; echo "loss: $(cat value.txt)"` },
    lanes: 2,
    sandbox: { read: [gate.dir] },
  });
  const run = project.start("run", "--goal", TITLE, "--rounds", "4");
  onTestFinished(() => void run.child.kill("SIGKILL"));
  const { printed, child } = await startDashboard(project);
  const { page, text } = await open(printed);
  const atWork = async () => {
    await text(".active").toMatch(/Round 1\s+Try 1\s+evaluating/);
    await text(".active").toMatch(/Round 2\s+agent/);
  };
  await atWork();

  child.kill("SIGSTOP");
  try {
    await text(".stage > .notice").toContain("is not answering");
    await text("main header .badge").toBe("unknown");
    expect(await page.locator(".active time").count()).toBe(0);
  } finally {
    child.kill("SIGCONT");
  }
  await text("main header .badge").toBe("running");
  await text(".stage > .notice").toBe("");

  await project.cli("pause");
  await text("main header .badge").toBe("paused");
  await atWork();
  gate.open();
  await run.done;
  await text(".active time").toBe("");
  await text("a.round").toContain("Try");
});
