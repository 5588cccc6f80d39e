// Copies of one noisy task are killed at random moments, and must end as the undisturbed one does. The disk's cache
// survives these kills, which power-cut.test.ts covers. A plan that follows measured times, as with an hour budget
// that runs out, can differ between any two runs.

import { cpSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { ProcessTree } from "../rig/index.ts";
import { BUNDLE, makeProject, openProject, processesWith, scratchDir, uniqueSleep } from "../support/project.ts";

const KILLS = 100;
const RUN = ["run", "--goal", "Lower the loss", "--rounds", "12"];
const LEDGER = "loopwright/ledger/local-1";
/** Gains, a loss, a crash, and changes that do nothing, some of which the noise lets through. */
const AGENT = `case $LOOPWRIGHT_ROLE-$LOOPWRIGHT_ROUND in
plan-* | repair-*) ;;
*-1) echo 5 > value.txt ;;
*-2) echo 9 > value.txt ;;
*-3) echo crash > value.txt ;;
*-4) echo 0 > value.txt ;;
*) echo 0 >> parts/$LOOPWRIGHT_ROUND ;;
esac`;
const EVALUATION = `grep -q crash value.txt && exit 1
cat value.txt parts/* | awk -v seed=$LOOPWRIGHT_SEED 'BEGIN { srand(seed) } { sum += $1 } END { print "loss:", sum + rand() - 0.5 }'\n`;

type Project = ReturnType<typeof openProject>;

function copyOf({ dir }: Project): Project {
  const root = scratchDir();
  cpSync(dir, join(root, "project"), { recursive: true });
  return openProject(root, join(root, "project"));
}

function launch({ dir, env }: Project, args: string[]): ProcessTree {
  const tree = new ProcessTree(process.execPath, [BUNDLE, ...args], { cwd: dir, env, detached: true });
  onTestFinished(() => tree.kill());
  return tree;
}

function recordsOf(project: Project) {
  if (!project.git("branch", "--list", LEDGER)) return [];
  const files = project.git("ls-tree", "-r", "--name-only", LEDGER, "records").split("\n");
  const text = project.git("show", ...files.map((file) => `${LEDGER}:${file}`));
  return text.split(/^(?=\{)/m).map((record) => JSON.parse(record));
}

/** What a kill must not change. Commits have times in them, so their trees stand for them. */
function resultOf(project: Project) {
  const treeOf = (commit?: string) => commit && project.git("rev-parse", `${commit}^{tree}`);
  const reading = (measurement) => measurement && { seed: measurement.seed, metric: measurement.metric };
  const steps = recordsOf(project)
    .filter(({ type }) => ["baseline", "repeated", "round", "prune-run", "pruned", "claim-run"].includes(type))
    .map(({ type, verdict, commit, measurement, reduction, runs }) => ({
      type,
      verdict,
      tree: treeOf(commit ?? reduction?.commit),
      readings: (runs ?? [reduction ?? { measurement }]).map((run) => reading(run.measurement) ?? run.value),
    }));
  const { status, stop, search } = JSON.parse(project.ledger("state.json"));
  const { gain, confirmed } = search.claim;
  return { steps, status, reason: stop.reason, gain, confirmed, tree: treeOf("loopwright/task-local-1") };
}

function phaseOf(records: { type: string }[]): string {
  const has = (type: string) => records.some((record) => record.type === type);
  if (has("claim-run") || has("pruned")) return "claim";
  if (has("ending")) return "pruning";
  return has("round") ? "search" : "start";
}

/** Lets the process go on in short slices, and leaves it stopped once its search is over. */
async function stopAfterSearch(tree: ProcessTree, project: Project): Promise<void> {
  while (tree.child.kill("SIGSTOP") && phaseOf(recordsOf(project)) === "search") {
    tree.child.kill("SIGCONT");
    await sleep(40);
  }
}

/** Seeded, though where a delay lands also depends on the machine. */
function randomNumbers(seed: number): () => number {
  let state = seed;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

test(`a task killed at ${KILLS} random moments ends as an undisturbed one does`, async () => {
  const toy = { agent: AGENT, evaluation: { noise: "auto", edit: ["value.txt", "parts"] } };
  const original = makeProject({ ...toy, files: { "eval.sh": EVALUATION, "parts/none": "0\n" } });
  const calm = copyOf(original);
  const startMs = Date.now();
  const undisturbed = launch(calm, RUN);
  expect(await undisturbed.exited, undisturbed.output).toBe(0);
  const expected = resultOf(calm);
  const stepMs = (Date.now() - startMs) / expected.steps.length;
  const kinds = expected.steps.map(({ type, verdict }) => verdict ?? type);
  expect(kinds).toEqual(expect.arrayContaining(["kept", "discarded", "crashed", "prune-run", "pruned", "claim-run"]));

  const random = randomNumbers(20_240_229);
  const landed: Record<string, number> = {};
  const count = (what: string) => {
    landed[what] = (landed[what] ?? 0) + 1;
  };
  let kills = 0;
  const everywhere = ["start", "search", "pruning", "claim", "power cut", "process alone", "inside git"];
  while (kills < KILLS || (kills < 5 * KILLS && everywhere.some((where) => !landed[where]))) {
    const project = copyOf(original);
    let previous: ProcessTree | undefined;
    for (let lives = 0; ; lives++) {
      expect(lives, "The task does not get on").toBeLessThan(1000);
      const records = recordsOf(project);
      const tree = launch(project, records.length > 0 ? ["resume"] : RUN);
      // Pruning is over so quickly that chance can need hundreds of kills to hit it, so one more is aimed there.
      const isLate = phaseOf(records) === "search" && records.filter(({ type }) => type === "round").length >= 9;
      const isAimed = isLate && !landed.pruning;
      // Most lives are timed from the first output, or too many kills would hit only Node's own start.
      if (random() > 0.1) while (!tree.output && tree.child.exitCode === null) await sleep(5);
      if (isAimed) await stopAfterSearch(tree, project);
      else await Promise.race([tree.exited, sleep(random() * stepMs * 3)]);
      const powerCut = random() < 0.5;
      // Stopped first, so that no process sees another one die.
      const hit = powerCut ? freeze(tree) : [];
      tree.child.kill("SIGKILL");
      if (powerCut) await tree.kill();
      const code = await tree.exited;
      // What a killed process leaves running has had the whole of the next life to do harm.
      await previous?.kill();
      previous = tree;
      if (code !== null) {
        expect(code, tree.output).toBe(0);
        break;
      }
      if (!isAimed) kills++;
      count(phaseOf(recordsOf(project)));
      count(powerCut ? "power cut" : "process alone");
      if (hit.some((command) => /^\S*git\b/.test(command))) count("inside git");
    }
    await previous?.kill();
    expect(resultOf(project)).toEqual(expected);
    project.git("fsck", "--no-dangling");
    expect(project.git("status", "--porcelain")).toBe("");
  }
  console.log(`${kills} kills:`, JSON.stringify(landed));
  expect(Object.keys(landed).sort()).toEqual(everywhere.sort());
}, 1_500_000);

function freeze(tree: ProcessTree): string[] {
  tree.child.kill("SIGSTOP");
  return tree.alive().map(({ pid, command }) => {
    try {
      process.kill(pid, "SIGSTOP");
    } catch {
      // It has ended by itself.
    }
    return command;
  });
}

test.each([
  ["before", true],
  ["after", false],
])("a push that was cut off %s it moved the ledger is undone or completed", async (_, ledgerLocked) => {
  const project = makeProject({ agent: "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt" });
  await project.run(2, "--once");
  const branch = "refs/heads/loopwright/task-local-1";
  const [kept, base] = [project.git("rev-parse", branch), project.git("rev-parse", `${branch}^`)];
  // What git leaves behind: a lock holds its ref's new value.
  const locks = ledgerLocked ? { [`refs/heads/${LEDGER}`]: base, [branch]: base } : { [branch]: kept };
  if (!ledgerLocked) project.git("update-ref", branch, base);
  for (const [ref, sha] of Object.entries(locks)) {
    writeFileSync(join(project.dir, ".git", `${ref}.lock`), `${sha}\n`);
    utimesSync(join(project.dir, ".git", `${ref}.lock`), 1, 1);
  }
  const { code, out } = await project.cli("resume");
  expect(code, out).toBe(0);
  expect(project.git("rev-parse", `${branch}^`)).toBe(kept);
  expect(recordsOf(project).filter(({ type }) => type === "baseline")).toHaveLength(1);
});

test("a git that writes in the workspace dies with the process", async () => {
  const waiting = uniqueSleep();
  const project = makeProject({ files: { ".gitattributes": "value.txt filter=slow\n" } });
  project.git("config", "--global", "filter.slow.smudge", waiting);
  const tree = launch(project, RUN);
  const checkouts = () => tree.alive().filter(({ command }) => command.startsWith("git read-tree"));
  await vi.waitFor(() => expect(processesWith(waiting)).not.toEqual([]), 120_000);
  expect(checkouts()).toHaveLength(1);
  tree.child.kill("SIGKILL");
  await vi.waitFor(() => expect(checkouts()).toEqual([]), 30_000);
});

test("while one process drives a task no other can, and Ctrl-C leaves it paused with nothing running", async () => {
  const waiting = uniqueSleep();
  const project = makeProject({ agent: waiting });
  await project.cli(...RUN, "--no-run");
  const rivals = [launch(project, ["resume"]), launch(project, ["resume"])];
  const loser = await Promise.race(rivals.map((tree) => tree.exited.then(() => tree)));
  expect(await loser.exited).toBe(2);
  expect(loser.output).toContain("Another process is running task local-1");

  const [driver] = rivals.filter((tree) => tree !== loser);
  await vi.waitFor(() => expect(processesWith(waiting).some((line) => line.startsWith("sleep"))).toBe(true), 120_000);
  // A terminal signals the whole group.
  process.kill(-Number(driver.child.pid), "SIGINT");
  expect(await driver.exited).toBe(130);
  expect(JSON.parse(project.ledger("state.json"))).toMatchObject({ status: "paused", stop: { reason: "interrupted" } });
  await vi.waitFor(() => expect(driver.alive()).toEqual([]), 30_000);
});
