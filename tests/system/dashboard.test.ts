import { once } from "node:events";
import { readdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { night } from "../support/night.ts";
import { byRound, makeProject, openProject, processesWith, uniqueSleep, writeFiles } from "../support/project.ts";
import { AT, round, shaOf, started } from "../support/records.ts";
import { append, startDashboard, until, useBrowser } from "./dashboard-page.ts";

const open = useBrowser();
const LOCAL = { start: { task: "local-1", issue: null } };
const ALLOWANCE = { seconds: 600, usd: null, tokens: null };

/** Every file under `dir`, with its content and the time of its last change. */
const filesIn = (dir: string) =>
  Object.fromEntries(
    readdirSync(dir, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name))
      .map((path) => [path, `${statSync(path).mtimeMs} ${readFileSync(path, "base64")}`]),
  );

test("shows a real task: rounds with diff, brief, report, logs and plots, and writes nothing", async () => {
  const project = makeProject({
    agent: byRound(
      "echo 8 > value.txt; echo Halve the batch",
      "echo 9 > value.txt; echo Widen it",
      "echo x > value.txt; echo Break it",
    ),
    evaluation: { artifacts: ["*.svg"] },
    files: {
      "eval.sh": `echo '<svg xmlns="http://www.w3.org/2000/svg" width="64" height="32"/>' > plot.svg; echo "step 1 loss: 20"; echo "step 2 loss: $(cat value.txt)"`,
    },
  });
  await project.run(3);
  await project.cli("remember", "Never touch the tokenizer");
  const before = filesIn(project.dir);
  const { printed, stop } = await startDashboard(project);
  const { page, text } = await open(printed);

  await text("a.round").toMatch(
    /3\s+crashed\s+–\s+Break it.*2\s+discarded\s+9\s+Widen it.*1\s+kept\s+8\s+2\s+Halve the batch/s,
  );
  await text("main header").toMatch(/Lower the loss\s+done\s+round budget spent/);
  await text(".figures").toMatch(
    /Best loss\s+8\s+from 10\s+Confirmed gain\s+\+2.*Rounds\s+3\s+of 3.*Model cost\s+unknown/s,
  );
  await text(".progress .facts").toMatch(/Mode\s+improve.*Driver\s+command/s);

  await page.locator('.chart [data-round="1"]').click();
  await text(".detail h2").toBe("Round 1");
  await until(() => page.locator(".artifacts img").evaluate((image) => image.naturalWidth)).toBe(64);
  await page.keyboard.press("2");
  await text('.diff [data-kind="removed"], .diff [data-kind="added"]').toMatch(/^-10\s+\+8\s*$/);
  await page.keyboard.press("3");
  await text(".markdown td").toContain("sh eval.sh");
  await page.keyboard.press("4");
  await until(async () => (await page.locator(".detail pre").innerText()).trim()).toBe(
    project.ledger("run-sets/run-001/brief.md"),
  );
  await page.keyboard.press("5");
  await text(".detail .file").toMatch(/agent\.log.*Halve the batch.*evaluation\.log.*loss: 8/s);
  await page.keyboard.press("k");
  await text(".detail .file").toContain("loss: 9");
  await page.reload();
  await text(".detail .file").toContain("loss: 9");
  await page.keyboard.press("6");
  await text(".key li").toMatch(
    /^Round 1, its incumbent\s+Halve the batch\s+8\s+at 2\s+Round 2\s+Widen it\s+9\s+at 2$/,
  );
  await page.keyboard.press("Escape");
  await text(".detail").toBe("");

  await page.getByRole("link", { name: "steps" }).click();
  await page.getByRole("link", { name: "Baseline" }).click();
  await text(".markdown").toContain("loss 10");
  await page.getByRole("link", { name: "Memory" }).click();
  await text("article").toContain("Never touch the tokenizer");

  expect((await stop()).code).toBe(0);
  await text(".notice").toContain("This page no longer updates");
  expect(filesIn(project.dir)).toEqual(before);
});

test("follows a task from before its start, and does not call it running once its process has died", async () => {
  const sleep = uniqueSleep();
  const project = makeProject({ agent: byRound("echo 8 > value.txt; echo First", sleep) });
  const { page, text } = await open((await startDashboard(project)).printed);
  await text("main h1").toBe("No task to show yet");

  const run = project.start("run", "--goal", "Lower the loss", "--rounds", "2");
  onTestFinished(() => void run.child.kill("SIGKILL"));
  await text(".active").toMatch(/^Round 2\s+agent\b.* · on /);
  await text("main header .badge").toBe("running");
  await text("a.round").toContain("First");

  await until(() => processesWith(sleep).length).toBeGreaterThan(0);
  run.child.kill("SIGKILL");
  await text("main .notice").toMatch(/Interrupted\s+Go on with: "loopwright resume --task local-1"/);
  await text("main header .badge").toBe("paused");
  expect(await page.locator(".active").count()).toBe(0);
});

test("at 1,000 rounds it polls one small answer, and an update keeps the selection, the filter and the scroll", async () => {
  const project = makeProject();
  const scores = Array.from({ length: 1001 }, (_, at) => (at % 50 === 0 ? 9 - at / 200 : 11 + (at % 7) / 10));
  const { records } = night(10, scores, LOCAL);
  await append(project, "local-1", records.slice(0, -1), { "run-sets/run-500/brief.md": "A line\n".repeat(500) });
  const { url, printed, ask } = await startDashboard(project);
  const { page, text, requests } = await open(`${printed}#task=local-1&round=500&tab=brief`);
  await until(() => page.locator("a.round").count()).toBe(1000);
  await until(() => page.locator(".chart [data-round]").count()).toBe(1000);
  await text(".detail pre").toContain("A line");

  await page.getByRole("searchbox").fill("idea");
  const row = page.locator('a.round[aria-current="true"]');
  await row.evaluate((element) => element.scrollIntoView({ block: "center" }));
  await page.locator(".detail .body").evaluate((element) => element.scrollTo(0, 700));
  requests.length = 0;
  await until(() => requests.length).toBeGreaterThanOrEqual(2);
  expect(new Set(requests)).toEqual(new Set([`${url}api/overview`]));
  const { headers, body } = await ask(`${url}api/overview`);
  expect(body.length).toBeLessThan(500);
  expect((await ask(`${url}api/overview`, { headers: { "if-none-match": headers.etag } })).status).toBe(304);

  const place = await row.boundingBox();
  await append(project, "local-1", records.slice(-1));
  await until(() => page.locator("a.round").count()).toBe(1001);
  expect(await row.getAttribute("data-number")).toBe("500");
  expect(await row.boundingBox()).toEqual(place);
  expect(await page.locator(".detail .body").evaluate((element) => element.scrollTop)).toBe(700);
  expect(await page.getByRole("searchbox").inputValue()).toBe("idea");

  await page.getByRole("button", { name: "kept" }).click();
  await until(() => page.locator("a.round").count()).toBe(21);
});

test("shows lanes, the ladder, and a round's phases, resources and combination, in a narrow dark window too", async () => {
  const project = makeProject();
  const { records } = night(10, [9, { score: 11, requeued: true }]);
  const measured = records[2].measurement;
  const resources = { devices: ["GPU 1"], peakGpuMib: 45_056, meanGpuPercent: 93 };
  const combined = { rounds: [1, 3], first: { parent: shaOf(1), commit: shaOf(7), metric: 9.5 } };
  const phases = { agent: 95, waiting: 12, evaluation: 300 };
  const lane = (lease: string) => ({ type: "leased", at: AT, lease, allowance: ALLOWANCE });
  const claim = (lease: string, number: number) => ({
    type: "taken",
    at: AT,
    lease,
    runner: `gpu-${lease}`,
    runId: 1,
    todo: null,
    purpose: "round",
    round: number,
    work: `round ${number}`,
  });
  await append(project, "7", [
    ...records,
    round(3, { phases, combined, measurement: { ...measured, resources } }),
    {
      ...round(0),
      type: "refreshed",
      reason: "no keep in 2 rounds",
      summary: "",
      ideas: [],
      guidance: [],
      order: null,
    },
    lane("a"),
  ]);
  const { printed } = await startDashboard(project);
  const { page, text } = await open(`${printed}#round=3`);
  await text("main header .badge").toBe("idle");
  await text(".active").toContain("waits for a runner");
  await append(project, "7", [
    ...[claim("a", 4), lane("b"), claim("b", 5), lane("c"), claim("c", 6)],
    { type: "announced", at: AT, lease: "b", idea: "Tie the embeddings" },
    { ...round(6, { lease: "c" }), type: "won", round: round(6), gain: 1 },
  ]);
  await text(".active").toMatch(
    /^Round 4\s+on gpu-a.*Round 5\s+Tie the embeddings\s+being measured · on gpu-b.*Round 6\s+Idea 6\s+won, waits/s,
  );
  await text("main header .badge").toBe("running");
  await text(".progress .facts").toMatch(
    /Phase\s+experimenting.*Bootstrap\s+not needed.*Cooldown\s+\d+ rounds\s+Last refresh\s+after round 3: no keep in 2 rounds/s,
  );
  await text(".figures").toContain("$0.24");
  await text('a.round[data-number="2"] .badge').toBe("requeued");
  await text(".detail").toMatch(/first measured 9\.5 .* together with round 1.*GPU 1 · peak 44\.0 GiB · 93% busy/s);
  await text(".legend").toMatch(/agent 1m 35s\s+waiting for a device 12s\s+evaluation 5m 0s/);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await background()).not.toBe(light);
  await page.setViewportSize({ width: 380, height: 700 });
  const overflows = await page
    .locator("html, main, .detail .body")
    .evaluateAll((all) => all.map((box) => box.scrollWidth - box.clientWidth));
  expect(overflows).toEqual([0, 0, 0]);
});

test("what an agent or an evaluation wrote stays text, and an artifact runs nothing", async () => {
  const hostile = `</title></svg><img src=x onerror="document.title='ran'"><script>document.title='ran'</script> ![a](/leak) [b](javascript:1)`;
  const script = "<script>document.documentElement.setAttribute('ran', '1')</script>";
  const project = makeProject({
    agent: "cat note.txt; cat note.txt >> value.txt",
    evaluation: { artifacts: ["out.*"] },
    files: {
      "note.txt": `${hostile}\u202e\n`,
      "page.txt": `<svg xmlns="http://www.w3.org/2000/svg">${script}</svg>`,
      "eval.sh": 'cat note.txt; cp page.txt out.svg; cp page.txt out.html; echo "loss: 1"',
    },
  });
  await project.run(1);
  const { records } = night(10, [{ score: 9, idea: hostile, hypothesis: hostile }], { start: { title: hostile } });
  await append(project, "7", records, {
    "run-sets/run-001/report.md": `${hostile}\n\nSee ![a](/leak) and [b](javascript:1).`,
  });
  const { url, printed, ask } = await startDashboard(project);
  const { page, text, requests } = await open(printed);

  const shown = [
    ...["summary", "diff", "report", "logs"].map((tab) => `local-1&tab=${tab}`),
    "7&tab=summary",
    "7&tab=report",
  ];
  for (const place of shown) {
    await page.goto(`${url}#round=1&task=${place}`);
    await text('.detail [aria-current="true"]').toMatch(new RegExp(place.split("=")[1], "i"));
    await text(place.endsWith("summary") ? ".detail" : ".detail .body").toContain(
      "<script>document.title='ran'</script>",
    );
    await text("a.round").toContain("<img src=x");
    if (place.endsWith("diff")) await text(".diff").toContain("<U+202E>");
    expect(
      await page.locator('#app script, [onerror], parsererror, a[href^="javascript"], .markdown img').count(),
    ).toBe(0);
  }
  await until(() => page.locator(".chart title").textContent()).toContain("</title></svg><img");
  expect(requests.filter((made) => /\/(leak|x)$/.test(made))).toEqual([]);

  const artifact = (name: string) => `${url}file?task=local-1&path=run-sets/run-001/artifacts/${name}`;
  expect((await ask(artifact("out.html"))).headers["content-type"]).toMatch(/^text\/plain/);
  const tab = await page.context().newPage();
  await tab.goto(artifact("out.svg"));
  expect(await tab.content()).toMatch(/^<svg xmlns="[^"]+"><script>/);
});

test("answers only reads, on loopback, under its own name; a bad or busy port gets a clear error", async () => {
  const project = makeProject();
  await append(project, "7", night(10, [9]).records, { "measurements/0001-claim-run/evaluation.log": "holdout: 3" });
  const { url, ask } = await startDashboard(project);
  const { port } = new URL(url);
  const status = async (path: string, options = {}) => (await ask(url + path, options)).status;

  for (const host of [`localhost:${port}`, "localhost:9000", "[::1]:9000"])
    expect(await status("", { headers: { host } })).toBe(200);
  for (const host of [`other.test:${port}`, "localhost.other.test", `127.0.0.1.other.test:${port}`])
    for (const path of ["", "api/overview"]) expect(await status(path, { headers: { host } })).toBe(403);
  expect(await status("api/overview", { headers: { "sec-fetch-site": "cross-site" } })).toBe(403);
  for (const method of ["POST", "PUT", "DELETE"]) expect(await status("api/overview", { method })).toBe(405);
  expect((await ask(url)).headers["content-security-policy"]).toMatch(
    /^default-src 'none'; script-src 'self'; style-src 'self';/,
  );
  await expect(once(connect(Number(port), "127.0.0.2"), "connect")).rejects.toThrow("ECONNREFUSED");

  expect(await status("file?task=7&path=run-sets/run-001/record.json")).toBe(200);
  for (const path of ["measurements/0001-claim-run/evaluation.log", "claim/../state.json", "claim/%0AHEAD:value.txt"])
    expect(await status(`file?task=7&path=${path}`)).toBe(404);
  for (const path of ["api/task?task=--all", "api/diff?task=7&round=x", "api/task", "api/constructor", "/%"])
    expect(await status(path)).toBe(404);

  expect(await project.cli("dashboard", "--port", port)).toMatchObject({
    code: 2,
    out: expect.stringMatching(/already in use.*Choose another --port\./),
  });
  expect(await project.cli("dashboard", "--port", "70000")).toMatchObject({
    code: 2,
    out: expect.stringContaining("Write a port from 0 to 65535"),
  });
});

test("a damaged ledger and one of a newer format say so, and the other tasks open", async () => {
  const project = makeProject();
  const broken = { 8: { "state.json": "{", "records/0000/000000.json": "{" }, 9: { "state.json": '{"format":99}' } };
  await append(project, "7", night(10, [9]).records);
  for (const [task, files] of Object.entries(broken)) {
    await append(project, task, [started({}, { task })]);
    project.git("checkout", "--quiet", `loopwright/ledger/${task}`);
    project.commit(files);
  }
  const { printed } = await startDashboard(project);
  const { page, text } = await open(printed);
  await text("a.round").toContain("Idea 1");
  await page.getByRole("link", { name: "Task 8" }).click();
  await text("main").toContain("records/0000/000000.json is missing or damaged");
  await page.getByRole("link", { name: "Task 9" }).click();
  await text("main").toMatch(/format 99.*Update Loopwright/);
});

test("fetches a remote's tasks, opens them offline, and --clear-offline removes that copy alone", async () => {
  const remote = makeProject({ agent: byRound("echo 8 > value.txt; echo First", "echo 9 > value.txt; echo Second") });
  remote.git("config", "uploadpack.allowFilter", "true");
  const clone = openProject(remote.root, join(remote.root, "clone"));
  remote.git("clone", "--quiet", "--filter=blob:none", `file://${remote.dir}`, clone.dir);
  await remote.run(2);
  await remote.cli("remember", "Mind the cache");
  await clone.run(1, "--goal", "My own task");
  const cache = join(clone.home, ".cache/loopwright");
  const own = join(
    cache,
    readdirSync(cache).find((name) => name.startsWith("clone-")),
  );
  writeFiles(own, { "outbox/local-1.json": "{}", "receipts/local-1/a.json": "{}", "journal/local-1/entry.json": "{}" });
  const everything = () => ({ ...filesIn(clone.dir), ...filesIn(cache), ...filesIn(remote.dir) });

  const before = filesIn(clone.dir);
  const online = await startDashboard(clone);
  const first = await open(`${online.printed}#task=origin/local-1&round=1&tab=diff`);
  await first.text(".diff").toContain("+8");
  await append(remote, "local-1", [round(3, { idea: "Third" })]);
  await first.text("a.round").toContain("Third");
  await online.stop();

  const away = `${remote.dir}.away`;
  renameSync(remote.dir, away);
  const offline = await startDashboard(clone);
  const { page, text } = await open(`${offline.printed}#task=origin/local-1&round=2&tab=logs`);
  await text(".stage > .notice").toMatch(
    /^Offline\. origin cannot be reached, so this is what was fetched (just now|1 min ago)/,
  );
  await text(".detail .file").toContain("loss: 9");
  await page.keyboard.press("2");
  await text(".detail .body").toContain("This diff is not on this machine");
  await page.keyboard.press("j");
  await text(".diff").toContain("+8");
  await page.getByRole("link", { name: "Memory" }).click();
  await text("article").toContain("Mind the cache");
  renameSync(away, remote.dir);
  const entries = Object.entries(everything());
  const kept = Object.fromEntries(
    entries.filter(([path]) => !path.startsWith(join(own, "dashboard/")) || path.endsWith(".flock")),
  );
  renameSync(remote.dir, away);

  expect(await clone.cli("dashboard", "--clear-offline")).toMatchObject({
    code: 0,
    out: expect.stringContaining("Removed"),
  });
  await text(".tasks").toMatch(/^local-1\s+done\s+My own task[^\n]*\n[^\n]*$/);
  await offline.stop();
  await clone.cli("dashboard", "--clear-offline");
  renameSync(away, remote.dir);
  expect(entries.length).toBeGreaterThan(Object.keys(kept).length);
  expect(everything()).toEqual(kept);
  // Though it is a partial clone, in which git fetches whatever is asked for.
  expect(filesIn(clone.dir)).toEqual(before);
});

test("a remote that never answers holds up neither the page nor Ctrl-C", async () => {
  const project = makeProject();
  const silent = createServer((socket) => socket.resume()).listen(0, "127.0.0.1");
  onTestFinished(() => void silent.close());
  await once(silent, "listening");
  project.git("remote", "add", "origin", `http://127.0.0.1:${silent.address().port}/project.git`);
  await append(project, "7", night(10, [9]).records);
  const { url, ask, stop } = await startDashboard(project);
  const connected = once(silent, "connection");
  expect(JSON.parse((await ask(`${url}api/overview`)).body)).toMatchObject({
    tasks: [{ key: "7" }],
    remotes: [{ state: "connecting" }],
  });
  const closed = once((await connected)[0], "close");
  expect((await stop()).code).toBe(0);
  await closed;
});
