// What happens to a local task overnight: the terminal closes, the machine sleeps, and its owner looks at the branch.
import { execFileSync, spawn } from "node:child_process";
import { existsSync, readFileSync, renameSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { kill, processIds, statOf } from "../../src/engine/base/system/process.ts";
import { BUNDLE, makeGate, makeProject, processesWith, uniqueSleep, writeFiles } from "../support/project.ts";

type Project = ReturnType<typeof makeProject>;

const COUNT_DOWN = "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt";
const BRANCH = "loopwright/task-local-1";
const RUN = ["run", "--goal", "Lower the loss"];

const until = (holds: () => unknown) => vi.waitUntil(holds, { timeout: 60_000, interval: 50 });
const textOf = (file: string) => (existsSync(file) ? readFileSync(file, "utf8") : "");
const verdictsOf = ({ rounds }) => rounds.map(({ verdict }) => verdict);
const isAlive = (pid: number) => !["Z", undefined].includes(statOf(String(pid))[0]);

function treeOf(pid: number): number[] {
  const children = processIds().filter((id) => statOf(id)[1] === String(pid));
  return [pid, ...children.map(Number).flatMap(treeOf)];
}

/** A project whose agent waits at a gate in the rounds that `rounds`, a pattern of the shell, matches. */
function gated(rounds = "*", toy = {}) {
  const gate = makeGate();
  const agent = `case $LOOPWRIGHT_ROUND in ${rounds}) ${gate.wait};; esac; ${COUNT_DOWN}`;
  return { gate, project: makeProject({ agent, sandbox: { read: [gate.dir] }, ...toy }) };
}

/** Types a command into an interactive shell on a real terminal. `$LW` is Loopwright, and tells its process id. */
function inTerminal({ dir, env, root }: Project, command: string) {
  const [pidFile, program] = [join(root, "pid"), join(root, "loopwright")];
  writeFileSync(program, `#!/bin/sh\necho $$ > ${pidFile}\nexec node ${BUNDLE} "$@"\n`, { mode: 0o755 });
  const child = spawn("script", ["-qc", "stty cols 200; exec bash --norc -i", "/dev/null"], {
    cwd: dir,
    env: { ...env, LW: program, HISTFILE: "" },
  });
  let shown = "";
  child.stdout.on("data", (text) => {
    shown += text;
  });
  child.stdin.write(`${command}\n`);
  const pid = () => Number(textOf(pidFile));
  onTestFinished(() => {
    child.kill("SIGKILL");
    if (pid() && isAlive(pid())) kill(pid());
  });
  return {
    shown: () => shown,
    type: (keys: string) => child.stdin.write(keys),
    pid,
    async close() {
      const shell = treeOf(child.pid)[1];
      child.kill("SIGKILL");
      await until(() => !isAlive(shell));
    },
  };
}

/** The process that `--detach` named. */
function detachedIn(output: string) {
  const pid = Number(/as process (\d+)/.exec(output)?.[1]);
  expect(pid, output).toBeGreaterThan(0);
  onTestFinished(() => void (isAlive(pid) && kill(pid)));
  return pid;
}

test.each([
  ["run", 1],
  ["resume", 2],
])("under nohup, %s with %i lanes goes on when its terminal closes", async (verb, lanes) => {
  const { project, gate } = gated();
  if (verb === "resume") await project.cli(...RUN, "--no-run");
  const goal = verb === "run" ? "--goal Lower" : "";
  const terminal = inTerminal(project, `nohup $LW ${verb} ${goal} --rounds ${lanes} --lanes ${lanes} &`);
  await until(() => textOf(join(project.dir, "nohup.out")).includes(`round ${lanes}: agent`));
  await terminal.close();
  gate.open();
  await until(() => !isAlive(terminal.pid()));
  expect(await project.status()).toMatchObject({ state: "done", rounds: { length: lanes } });
  expect(textOf(join(project.dir, "nohup.out"))).not.toContain("uncommitted");
});

test.each([
  ["in the foreground", ""],
  ["into a pipe", "2>&1 | cat"],
])("a run %s records a pause when its terminal closes, and leaves no process", async (_, pipe) => {
  const agent = uniqueSleep();
  const project = makeProject({ agent });
  const terminal = inTerminal(project, `$LW run --goal Lower ${pipe}`);
  await until(() => processesWith(agent).length > 0);
  await terminal.close();
  await until(() => !isAlive(terminal.pid()));
  expect(JSON.parse(project.ledger("state.json"))).toMatchObject({ status: "paused", lanes: { leases: [] } });
  expect(processesWith(agent)).toEqual([]);
});

test("a disowned run goes on, though all that it writes to its dead terminal fails", async () => {
  const { project, gate } = gated();
  const terminal = inTerminal(project, "$LW run --goal Lower --rounds 1 & disown");
  await until(() => terminal.shown().includes("round 1: agent"));
  await terminal.close();
  gate.open();
  await until(() => !isAlive(terminal.pid()));
  expect(await project.status()).toMatchObject({ state: "done", best: 9 });
});

test("run --detach returns, outlives its terminal, bounds its log, and obeys status, pause, resume and stop", async () => {
  const gates = [makeGate(), makeGate()];
  const project = makeProject({
    agent: `if [ $LOOPWRIGHT_ROUND = 1 ]; then ${gates[0].wait}; else ${gates[1].wait}; fi; ${COUNT_DOWN}`,
    evaluation: { run: "echo weights > model.pt; sh eval.sh" },
    sandbox: { read: gates.map(({ dir }) => dir) },
  });
  const log = join(project.dir, ".git/loopwright/local-1.log");
  const terminal = inTerminal(project, "$LW run --intent <(echo Lower the loss) --detach; echo code $?");
  await until(() => /code \d/.test(terminal.shown()));
  const first = detachedIn(terminal.shown());
  for (const text of ["code 0", log, "loopwright pause", "loopwright stop"]) expect(terminal.shown()).toContain(text);
  await terminal.close();

  await until(() => textOf(log).includes("round 1: agent"));
  expect((await project.cli("status")).out).toMatch(new RegExp(`is running[^]*${log}`));
  expect(await project.cli("resume", "--detach")).toMatchObject({
    code: 2,
    out: expect.stringContaining("Another process is running"),
  });
  await project.cli("pause");
  gates[0].open();
  await until(() => !isAlive(first));
  expect(await project.status()).toMatchObject({ state: "paused", best: 9 });

  expect(textOf(log)).toMatch(/is paused[\s\S]*Files: model.pt .*, in \//);

  truncateSync(log, 4_999_990);
  const second = detachedIn((await project.cli("resume", "--detach")).out);
  await until(() => textOf(log).includes("round 2: agent"));
  await project.cli("stop");
  gates[1].open();
  await until(() => !isAlive(second));
  expect(await project.status()).toMatchObject({ state: "done", best: 8, claim: { confirmed: true } });
  expect(textOf(log)).toMatch(/^[^\0]*is done/);
  expect(statSync(`${log}.1`).size).toBe(4_999_990);
});

test.each([
  ["a bad configuration", { evaluation: { direction: "sideways" } }, 2, "sideways"],
  ["a machine that lacks the GPUs", { evaluation: { gpus: 64 }, lanes: 2 }, 3, "GPU"],
])("with --detach, %s is still told, with its exit code", async (_, toy, code, text) => {
  expect(await makeProject(toy).cli(...RUN, "--detach")).toMatchObject({ code, out: expect.stringContaining(text) });
});

/** Returns what sets the wall clock of the project's harness, in hours from the true one. Its monotonic clock stays. */
function fakeClock({ root, env }: Project) {
  const file = join(root, "faketime");
  const files = execFileSync("dpkg", ["-L", "libfaketime"], { encoding: "utf8" }).split("\n");
  Object.assign(env, {
    LD_PRELOAD: files.find((path) => path.endsWith("/libfaketimeMT.so.1")),
    FAKETIME_TIMESTAMP_FILE: file,
    FAKETIME_NO_CACHE: "1",
    FAKETIME_DONT_FAKE_MONOTONIC: "1",
    NO_FAKE_STAT: "1",
  });
  const set = (hours: number) => {
    writeFileSync(`${file}.new`, `${hours < 0 ? "" : "+"}${hours}h\n`);
    renameSync(`${file}.new`, file);
  };
  set(0);
  return set;
}

test.each([
  ["the machine is suspended for 14 hours", 14, true],
  ["the clock is set back by 14 hours", -14, false],
])("when %s with 3 lanes, no budget is spent on it and no lease is lost", async (_, hours, freezes) => {
  const { project, gate } = gated();
  const setClock = fakeClock(project);
  const running = project.start(...RUN, "--rounds", "4", "--lanes", "3", "--hours", "12");
  await until(() => [1, 2, 3].every((round) => running.output().includes(`round ${round}: agent`)));
  const frozen = freezes ? treeOf(running.child.pid) : [];
  for (const pid of frozen) kill(pid, "SIGSTOP");
  setClock(hours);
  for (const pid of frozen) kill(pid, "SIGCONT");
  gate.open();
  await running.done;

  const task = await project.status();
  expect(task).toMatchObject({ state: "done", rounds: { length: 4 }, claim: { confirmed: true } });
  expect(task.spent.hours).toBeGreaterThan(0);
  expect(task.spent.hours).toBeLessThan(1);
  expect(project.git("log", "--format=%s", "loopwright/ledger/local-1")).not.toMatch(/lost|released/);
});

/** A project in which a candidate's run waits at a gate. `runs` counts the starts of such runs. */
function gatedRun(evaluation: object) {
  const gate = makeGate();
  const project = makeProject({
    agent: COUNT_DOWN,
    files: {
      "eval.sh": `grep -q 10 value.txt || { echo >> ${gate.dir}/runs; ${gate.wait}; }\necho "loss: $(cat value.txt)"\n`,
    },
    evaluation,
    sandbox: { write: [gate.dir] },
  });
  return { project, gate, runs: () => textOf(join(gate.dir, "runs")).length };
}

test("a run that finishes while Ctrl-Z holds the harness past its time-out is not timed out", async () => {
  const { project, gate, runs } = gatedRun({ timeout: "3s" });
  const terminal = inTerminal(project, "$LW run --goal Lower --once");
  await until(runs);
  terminal.type("\x1a");
  await until(() => statOf(String(terminal.pid()))[0] === "T");
  gate.open();
  await sleep(3500);
  terminal.type("fg\n");
  await until(() => !isAlive(terminal.pid()));
  expect(verdictsOf(await project.status())).toEqual(["kept"]);
  expect(runs()).toBe(1);
});

test("an agent that finishes while the harness is stopped past its time-out is not timed out", async () => {
  const [gate, mark] = [makeGate(), uniqueSleep().replace(" ", "-")];
  const project = makeProject({
    agent: { driver: "command", command: `: ${mark}; ${gate.wait}; ${COUNT_DOWN}`, timeout: "3s" },
    sandbox: { read: [gate.dir] },
  });
  const running = project.start(...RUN, "--once");
  await until(() => processesWith(mark).length > 0);
  running.child.kill("SIGSTOP");
  gate.open();
  await sleep(3500);
  running.child.kill("SIGCONT");
  expect((await running.done).out).not.toContain("timed out");
  expect(verdictsOf(await project.status())).toEqual(["kept"]);
});

test("the time of a run that ended while the harness was stopped is measured again, not judged", async () => {
  const { project, gate, runs } = gatedRun({ limits: { "measured.seconds": { max: 600 } } });
  const running = project.start(...RUN, "--once");
  await until(runs);
  running.child.kill("SIGSTOP");
  gate.open();
  await sleep(1500);
  running.child.kill("SIGCONT");
  await running.done;
  expect(verdictsOf(await project.status())).toEqual(["kept"]);
  expect(runs()).toBe(2);
});

test("a run that may have timed itself across a suspend is ended and run again", async () => {
  const { project, gate, runs } = gatedRun({ noise: 0.01 });
  const setClock = fakeClock(project);
  const running = project.start(...RUN, "--once");
  await until(runs);
  setClock(14);
  await until(() => runs() === 2);
  gate.open();
  expect((await running.done).out).toContain("run again");
  expect(verdictsOf(await project.status())).toEqual(["kept"]);
});

test.each(["their own", "a linked"])(
  "the task goes on when its branch is checked out in %s work tree",
  async (kind) => {
    const { project, gate } = gated("2");
    project.git("config", "receive.denyCurrentBranch", "updateInstead");
    const running = project.start(...RUN, "--rounds", "3");
    await until(() => running.output().includes("round 2: agent"));
    const dir = kind === "a linked" ? join(project.root, "linked") : project.dir;
    project.git(...(dir === project.dir ? ["checkout", BRANCH] : ["worktree", "add", dir, BRANCH]));
    const git = (...args: string[]) => project.git("-C", dir, ...args);
    writeFiles(dir, { staged: "x", "value.txt": "mine\n", untracked: "y" });
    git("add", "staged");
    const look = () => [
      git("rev-parse", "HEAD"),
      git("--no-optional-locks", "status", "--porcelain"),
      readFileSync(git("rev-parse", "--path-format=absolute", "--git-path", "index"), "hex"),
      textOf(join(dir, "value.txt")),
    ];
    const before = look();
    gate.open();

    expect(await running.done).toMatchObject({
      code: 0,
      out: expect.stringContaining(`${dir} is now on my-task-local-1`),
    });
    expect(await project.status()).toMatchObject({ state: "done", best: 7, head: git("rev-parse", BRANCH) });
    expect(look()).toEqual(before);
    expect(git("status")).toContain(`behind '${BRANCH}' by 2 commits`);

    git("checkout", "value.txt");
    git("commit", "--message=Mine");
    const [, pull, push] = /run on it: git (.+) && git (.+)/.exec((await project.cli("status")).out);
    for (const command of [pull, push]) git(...command.split(" "));
    expect(git("show", `${BRANCH}:staged`, `${BRANCH}:value.txt`)).toBe("x7");
  },
);

test("a commit on the checked-out branch is a person's push, and the task resumes though its ledger is checked out too", async () => {
  const project = makeProject({ agent: "echo $(($(cat value.txt) - 1)) > value.txt" });
  await project.run(2, "--once");
  project.git("checkout", "--quiet", BRANCH);
  const theirs = project.commit({ "value.txt": "5\n" });
  project.git("worktree", "add", "../ledger", "loopwright/ledger/local-1");
  expect((await project.cli("resume")).code).toBe(0);
  expect(await project.status()).toMatchObject({ state: "done", best: 4 });
  expect(project.git("rev-parse", `${BRANCH}^`, "HEAD")).toBe(`${theirs}\n${theirs}`);
  for (const dir of [".", "../ledger"]) expect(project.git("-C", dir, "status", "--porcelain")).toBe("");
});

test("a push whose objects git prunes is repeated, and if that goes on the advice names git gc", async () => {
  const project = makeProject({ agent: COUNT_DOWN });
  await project.cli(...RUN, "--rounds", "1", "--no-run");
  const [hook, left] = [join(project.dir, ".git/hooks/pre-receive"), join(project.dir, ".git/prunes")];
  // The hook runs while the push's objects wait in their own folder, which is when a prune does harm.
  const prune = `[ -e ${left} ] || exit 0\n[ -s ${left} ] || rm ${left}\nenv -i PATH="$PATH" git prune --expire=now`;
  writeFileSync(hook, `#!/bin/sh\n${prune}\n`, { mode: 0o755 });

  writeFileSync(left, "always");
  expect(await project.cli("resume")).toMatchObject({ code: 3, out: expect.stringContaining("git gc --prune=now") });
  writeFileSync(left, "");
  expect((await project.cli("resume")).code).toBe(0);
  expect(await project.status()).toMatchObject({ state: "done", best: 9 });
});
