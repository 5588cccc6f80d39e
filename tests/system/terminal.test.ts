import { spawn } from "node:child_process";
import { once } from "node:events";
import xterm from "@xterm/headless";
import { expect, onTestFinished, test } from "vitest";
import { BUNDLE } from "../support/project.ts";
import { haltingProject } from "./halting-project.ts";

const until = (look) => expect.poll(look, { timeout: 60_000, interval: 100 });

/** Runs Loopwright on a pty, and gives what a terminal of that size shows of it. */
function onScreen({ dir, env }, args: string, cols: number) {
  const terminal = new xterm.Terminal({ cols, rows: 24, allowProposedApi: true });
  const command = `stty cols ${cols} rows 24; exec node ${BUNDLE} ${args}`;
  const child = spawn("script", ["-qc", command, "/dev/null"], { cwd: dir, env: { ...env, TERM: "xterm" } });
  child.stdout.on("data", (bytes) => terminal.write(bytes));
  onTestFinished(() => void child.kill("SIGKILL"));
  const done = once(child, "close").then(() => new Promise((resolve) => terminal.write("", () => resolve(null))));
  const text = () => {
    const { active } = terminal.buffer;
    const rows = Array.from({ length: active.length }, (_, row) => active.getLine(row));
    return rows.map((row) => (row.isWrapped ? "" : "\n") + row.translateToString(true)).join("");
  };
  return { text, done, live: () => text().match(/^[█░].*/gm) ?? [], type: (keys) => child.stdin.write(keys) };
}

function withDefaults(lanes: number) {
  const made = haltingProject(lanes);
  delete made.project.env.LOOPWRIGHT_PROGRESS;
  return made;
}

const stamped = (text: string) => (text.match(/(?<=^\[[\d:]+\] ).*/gm) ?? []).map((line) => line.trim());

test("a terminal has a live line for each lane, and keeps the lines that a log gets", async () => {
  const { project, gate } = withDefaults(2);
  await project.run(3, "--once");
  const screen = onScreen(project, "resume", 100);
  await until(() => screen.live().sort((a, b) => a.slice(26).localeCompare(b.slice(26)))).toEqual([
    expect.stringMatching(/^█+░* .* round 2: evaluating, loss 14 at step 4 of 10$/),
    expect.stringMatching(/^[█░]{12} .* round 3: agent$/),
    expect.stringMatching(/^█+░+ .*s left +task: 1 of 3 rounds, best 9$/),
  ]);
  // The copy that status reads is written once a second.
  await until(async () => (await project.cli("status")).out).toMatch(/^Round 2: evaluating, loss 14 at step 4 of 10/m);
  gate.open();
  await screen.done;
  expect(screen.live()).toEqual([]);
  expect(screen.text()).not.toMatch(/evaluating|: agent/);
  expect(screen.text().match(/round \d\/3 /g)).toHaveLength(2);
  expect(screen.text()).toContain("Task local-1 is done");

  const { out } = await project.run(1);
  expect(stamped(out)).toEqual([
    "baseline: loss 10",
    "round 1/1 kept      loss 9, best 9  Try 9",
    "claim, seed 1: baseline 10, result 9",
  ]);
  expect(out).not.toMatch(/\p{Cc}(?<!\n)/u);
});

test("on a narrow terminal no live line wraps, and Ctrl-C leaves none behind", async () => {
  const { project } = withDefaults(1);
  const screen = onScreen(project, "run --goal Lower --rounds 3", 48);
  await until(screen.live).toEqual([expect.stringMatching(/round 2: evaluating, l?$/), expect.stringMatching(/task:/)]);
  screen.type("\x03");
  await screen.done;
  expect(screen.text()).toMatch(/round 1\/3 kept.*\n+Task local-1 is paused/);
  expect(screen.text()).not.toMatch(/[█░]/);
});
