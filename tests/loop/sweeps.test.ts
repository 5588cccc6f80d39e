import { describe, expect, test, vi } from "vitest";
import { byRound, writeFiles } from "../support/project.ts";
import { makeTunable, RANGE, SETTINGS, say, sweepLine } from "../support/sweep.ts";

const BOTH = { A: RANGE, B: RANGE };
const onRepair = (first: string, repair: string) =>
  `if [ $LOOPWRIGHT_ROLE = repair ]; then ${repair}\nelse ${first}\nfi`;

test("a sweep with no edit tunes with one call of the agent, and the next round learns of it and goes on from it", async () => {
  const sweep = (parameters: object, runs: number) => say("Tune it", sweepLine(parameters, runs));
  const project = makeTunable({
    agent: byRound(
      sweep({ ...BOTH, IDLE: RANGE }, 14),
      `cp .git/loopwright/rounds/1/sweep.csv "$TMPDIR" && ${sweep({ B: RANGE }, 2)}`,
      `echo OFFSET=0 > model.sh; ${sweep({ B: RANGE }, 2)}`,
    ),
  });
  const { rounds, verdicts } = await project.run(3);
  expect(project.lines("calls")).toEqual(["propose", "propose", "propose"]);
  expect([verdicts[0], verdicts[2]]).toEqual(["kept", "kept"]);
  expect(rounds[0]).toMatchObject({ runs: 15, idea: expect.stringMatching(/^Tune it: A=0\.[23]\d*, B=/) });
  expect(rounds[0].metric).toBeLessThan(1.2);

  const { sweep: first, measurement } = project.record(1);
  const seeds = [...first.points, measurement].map(({ seed }) => seed);
  expect(new Set(seeds).size).toBe(15);
  expect(project.ledger("run-sets/run-001/sweep.csv").split("\n")).toHaveLength(15);
  expect(project.ledger("run-sets/run-001/report.md")).toContain("14 runs.");
  expect(project.brief(2)).toMatch(
    /Round 1, kept.*\n {2}- A \(0 to 1\) .*moves the metric.*\n {2}- B .*\n.*no clear effect of IDLE/,
  );

  // The baseline's score, the 14 points and the run that judged them. A and IDLE stay as round 1 left them.
  const second = project.record(2).sweep;
  expect(second.reused).toBe(16);
  expect(project.lines("runs").find((run) => run.endsWith(` ${second.points[0].seed}`))).toMatch(`${first.chosen.A} `);
  // Other code gives other scores, and its own values are the first point.
  const third = project.record(3).sweep;
  expect([third.reused, third.points[0].values.B]).toEqual([0, third.settings.B]);
});

test("the luck of the best point is not kept: only the run on a new seed is judged", async () => {
  const project = makeTunable({
    agent: say(sweepLine({ IDLE: RANGE }, 5)),
    // The sweep's third run is lucky, and no other.
    before: "if [ $(grep -vc ' 0.5 ' $LOG/runs) = 3 ]; then OFFSET=-5; fi",
  });
  const { rounds, best, baseline } = await project.run(1);
  expect(project.record(1).sweep.chosen).toEqual(project.record(1).sweep.points[2].values);
  expect(rounds).toMatchObject([{ verdict: "discarded", metric: baseline }]);
  expect(best).toBe(baseline);
});

test("a sweep that finds nothing better spends no further run, and is no idle round", async () => {
  const project = makeTunable({ agent: say(sweepLine({ A: { choices: [0.9, 1, 2] } }, 10)) });
  const { rounds } = await project.run(1);
  expect(rounds).toMatchObject([{ verdict: "discarded", runs: 2, commit: null, idea: "Tune settings.sh" }]);
  expect(project.record(1)).toMatchObject({ why: [{ code: "no-better-values" }], sweep: { cut: "exhausted" } });
});

test("points run on as many devices as are free, and the time on each is charged", async () => {
  const project = makeTunable({
    agent: say(sweepLine(BOTH, 3)),
    // A point ends only once all three have begun.
    before: `if [ "$A$B" != 0.90.9 ]; then touch $LOG/began-$LOOPWRIGHT_SEED
until [ $(ls $LOG | grep -c began) -ge 3 ]; do sleep 0.1; done; sleep 1; fi`,
  });
  project.env.LOOPWRIGHT_CPU_SLOTS = "3";
  await project.run(1);
  const { sweep, spend } = project.record(1);
  expect(new Set(sweep.points.map(({ values }) => JSON.stringify(values))).size).toBe(3);
  expect(sweep.points.map(({ ending }) => ending)).toEqual(["measured", "measured", "measured"]);
  expect(spend.seconds).toBeGreaterThan(sweep.seconds);
});

describe("in the middle of a sweep", () => {
  async function atFourthPoint() {
    const project = makeTunable({
      agent: say(sweepLine(BOTH, 6)),
      before: `if [ $(grep -vc '^0.9 0.9' $LOG/runs) = 4 ]; then
touch $LOG/waits; echo $$ > $LOG/waits; until [ -e $LOG/open ]; do sleep 0.1; done; sleep 2.1; fi`,
    });
    const run = project.start("run", "--goal", "Lower the loss", "--rounds", "1");
    await vi.waitUntil(() => project.lines("waits").length > 0, { timeout: 60_000 });
    return { project, run, open: () => writeFiles(project.log, { open: "" }) };
  }

  test("a kill costs the run in flight and nothing else", async () => {
    const { project, run, open } = await atFourthPoint();
    run.child.kill("SIGKILL");
    await run.done;
    open();
    await project.cli("resume");
    const { points } = project.record(1).sweep;
    const runsOf = ({ seed }) => project.lines("runs").filter((line) => line.endsWith(` ${seed}`)).length;
    expect(points.map(runsOf)).toEqual([1, 1, 1, 2, 1, 1]);
    expect(project.lines("calls")).toEqual(["propose"]);
  });

  test("a person's guidance ends it after the run in flight, and what it found is judged", async () => {
    const { project, run, open } = await atFourthPoint();
    await project.cli("pin", "Leave A alone");
    open();
    await run.done;
    expect(project.record(1)).toMatchObject({ verdict: "kept", sweep: { cut: "person", runs: 4 } });
  });
});

test("a pause before the first point keeps the sweep for when the task goes on", async () => {
  const project = makeTunable({
    agent: `until [ -e $LOG/open ]; do sleep 0.1; done; ${say(sweepLine(BOTH, 2))}`,
  });
  const run = project.start("run", "--goal", "Lower the loss", "--rounds", "1");
  await vi.waitUntil(() => project.lines("calls").length > 0, { timeout: 60_000 });
  await project.cli("pause");
  writeFiles(project.log, { open: "" });
  await run.done;
  expect((await project.status()).rounds).toEqual([]);
  await project.cli("resume");
  expect([project.record(1).sweep.runs, project.lines("calls")]).toEqual([2, ["propose"]]);
});

test("two lanes that sweep neighbouring lines both keep their values", async () => {
  const choices = (name: string, best: number) => say(sweepLine({ [name]: { choices: [best, 0.9] } }, 1));
  const project = makeTunable({
    agent: `until [ $(wc -l < $LOG/calls) -ge 2 ]; do sleep 0.1; done\n${byRound(choices("A", 0.3), choices("B", 0.6))}`,
    lanes: 2,
  });
  expect((await project.run(2)).verdicts).toEqual(["kept", "kept"]);
  expect(project.onBranch("settings.sh")).toBe("A=0.3\nB=0.6\nIDLE=0.5");
});

describe("a sweep that cannot run", () => {
  test.each([
    ["is not JSON", 'Sweep: {"file": "settings.sh", "parameters": {"A": ', "not valid JSON"],
    ["names no value of the file", sweepLine({ a: RANGE }, 3), "a is not set here"],
    ["names a file that is not editable", sweepLine({ LOG: RANGE }, 3, "eval.sh"), "eval.sh is not editable"],
  ])("gets a repair if it %s", async (_, line, problem) => {
    const project = makeTunable({
      agent: onRepair(`echo OFFSET=0 > model.sh; ${say("Idea", line)}`, say(sweepLine(BOTH, 3))),
    });
    const { rounds } = await project.run(1);
    expect(project.brief(1, "repair")).toContain(problem);
    expect(rounds).toMatchObject([{ verdict: "kept", runs: 4 }]);
    expect(project.onBranch("model.sh")).toBe("OFFSET=0");
  });

  test.each([
    ["leaves the edit to be measured as it stands", "echo OFFSET=0 > model.sh", { verdict: "kept", runs: 1 }],
    ["is a crash if there is no edit", "true", { verdict: "crashed", runs: 0 }],
  ])("and is not mended %s", async (_, edit, expected) => {
    const project = makeTunable({ agent: onRepair(`${edit}; ${say("Idea", "Sweep: A from 0 to 1")}`, "true") });
    expect((await project.run(1)).rounds).toMatchObject([expected]);
    expect(project.record(1).reason).toContain("It holds no JSON object");
  });

  test("in its ranges does not cost an edit that works with its own values", async () => {
    const project = makeTunable({
      agent: `echo OFFSET=0 > model.sh; ${say("Idea", sweepLine({ A: RANGE }, 2))}`,
      before: "[ $A = 0.9 ]",
    });
    expect((await project.run(1)).rounds).toMatchObject([{ verdict: "kept", runs: 3 }]);
  });

  test("gives up on an edit that crashes after three runs, and sweeps the mended one", async () => {
    const project = makeTunable({
      agent: onRepair(`echo OFSET 0 > model.sh; ${say("Idea", sweepLine(BOTH, 5))}`, "echo OFFSET=0 > model.sh"),
    });
    const { rounds } = await project.run(1);
    expect(project.brief(1, "repair")).toContain("OFSET: not found");
    expect(rounds).toMatchObject([{ verdict: "kept", runs: 3 + 5 + 1 }]);
  });

  test("runs no point of an edit that is out of scope, whose allowed part later rounds can read", async () => {
    const project = makeTunable({
      agent: `echo OFFSET=0 > model.sh; echo >> eval.sh; ${say("Idea", sweepLine(BOTH, 5))}`,
    });
    expect((await project.run(1)).rounds).toMatchObject([{ verdict: "rejected", runs: 0 }]);
    expect(project.ledger("run-sets/run-001/diff.patch").match(/^\+.*/gm)).toEqual(["+++ b/model.sh", "+OFFSET=0"]);
  });
});

describe("Builds on", () => {
  /** It loses as it stands, since its best A is another, and wins once A is right. */
  const NEW_DESIGN = `printf 'A=1.2\\nB=0.6\\nIDLE=0.5\\n' > settings.sh; echo OFFSET=0.5 > model.sh; echo New design`;
  const APPLY = "git apply .git/loopwright/rounds/1/diff.patch";
  const set = (name: string, value: number) => `sed -i 's/^${name}=.*/${name}=${value}/' settings.sh`;

  test.each([
    ["puts the change beneath an edit of the same line", set("A", 0.3), "A=0.3\nB=0.6\nIDLE=0.5", "OFFSET=0.5"],
    ["and of the next line", `${set("A", 0.3)}; ${set("IDLE", 7)}`, "A=0.3\nB=0.6\nIDLE=7", "OFFSET=0.5"],
    [
      "leaves out what an agent that applied the patch took out again",
      `${APPLY}; ${set("B", 0.9)}; echo A=0.3 >> settings.sh`,
      "A=1.2\nB=0.9\nIDLE=0.5\nA=0.3",
      "OFFSET=0.5",
    ],
  ])("%s", async (_, edit, settings, model) => {
    const project = makeTunable({ agent: byRound(NEW_DESIGN, `${edit}; ${say("Retune it", "Builds on: 1")}`) });
    expect((await project.run(2)).verdicts).toEqual(["discarded", "kept"]);
    expect([project.onBranch("settings.sh"), project.onBranch("model.sh")]).toEqual([settings, model]);
    expect(project.record(2).buildsOn).toBe(1);
  });

  test("keeps the lines that both add at one place", async () => {
    const project = makeTunable({
      agent: byRound("echo A=1 >> model.sh", `echo OFFSET=-9 >> model.sh; ${say("Builds on: 1")}`),
    });
    await project.run(2);
    expect(project.onBranch("model.sh")).toBe("OFFSET=1\nA=1\nOFFSET=-9");
  });

  test("does not bring back what a person reverted, also through the round that it came from", async () => {
    const again = (value: number) => `${set("A", value)}; ${say("Retune it", "Builds on: 1")}`;
    const project = makeTunable({ agent: byRound(NEW_DESIGN, again(0.3), again(0.4)), stuck: { repairs: 0 } });
    await project.run(2);
    await project.cli("revert", "2", "It is wrong");
    await project.cli("resume", "--rounds", "3");
    expect(project.record(3)).toMatchObject({ verdict: "crashed", reason: expect.stringContaining("with round 2") });
  });

  test("with a sweep and no edit, retunes a discarded candidate", async () => {
    const project = makeTunable({ agent: byRound(NEW_DESIGN, say("Builds on: 1", sweepLine({ A: RANGE }, 5))) });
    const { rounds } = await project.run(2);
    expect(rounds[1]).toMatchObject({ verdict: "kept", idea: expect.stringMatching(/^Continue round 1: A=0\./) });
    expect(project.onBranch("model.sh")).toBe("OFFSET=0.5");
  });

  test("a round that does not exist gets a repair, which may go on without it", async () => {
    const project = makeTunable({
      agent: onRepair(`echo OFFSET=0 > model.sh; ${say("Idea", "Builds on: 9")}`, say("Builds on: none")),
    });
    expect((await project.run(1)).verdicts).toEqual(["kept"]);
    expect(project.brief(1, "repair")).toContain("Round 9 has no change to continue");
    expect(project.onBranch("settings.sh")).toBe(SETTINGS.trim());
  });
});
