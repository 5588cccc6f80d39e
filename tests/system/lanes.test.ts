import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { byRound, makeProject, processesWith, scratchDir } from "../support/project.ts";

const PATIENT = { timeout: 90_000, interval: 200 };
const BRANCH = "loopwright/task-local-1";
const ADD_PART = "echo 1 > parts/$LOOPWRIGHT_ROUND; echo Add part $LOOPWRIGHT_ROUND; echo Queued idea: tried";

/** The loss is 100 less the parts. A run is known by the parts that it has, and with `gated` it waits to be let through. */
function partsProject({ slots = 1, gated = false, fails = "none", agent = ADD_PART, ...config } = {}) {
  const shared = scratchDir();
  const script = `id=$(ls parts | tr -d '\\n'); echo "in $id $LOOPWRIGHT_SEED" >> ${shared}/runs
    ${gated ? `[ $id = 0 ] || until [ -e ${shared}/$id ] || [ -e ${shared}/all ]; do sleep 0.1; done` : "sleep 0.3"}
    echo "out $id" >> ${shared}/runs; case $id in ${fails}) exit 1;; esac
    echo "loss: $((100 - $(cat parts/* | paste -sd-)))"`;
  const project = makeProject({
    agent: agent.replaceAll("$SHARED", shared),
    evaluation: { edit: ["parts/*"] },
    files: { "parts/0": "0\n", "eval.sh": script },
    sandbox: { write: [shared], read: [shared] },
    stuck: { repairs: 0 },
    ...config,
  });
  project.env.LOOPWRIGHT_CPU_SLOTS = String(slots);
  const lines = () => (existsSync(`${shared}/runs`) ? readFileSync(`${shared}/runs`, "utf8").trim().split("\n") : []);
  const runs = () => lines().flatMap((line) => (line.startsWith("in") ? line.split(" ")[1] : []));
  const state = () => JSON.parse(project.ledger("state.json"));
  return {
    ...project,
    shared,
    lines,
    runs,
    state,
    open: (...ids: string[]) => ids.map((id) => writeFileSync(join(shared, id), "")),
    begun: (...ids: string[]) => expect.poll(runs, PATIENT).toEqual(expect.arrayContaining(ids)),
    record: (round: number) => JSON.parse(project.ledger(`run-sets/run-00${round}/record.json`)),
    /** The parts of each commit on the branch, oldest first. */
    branch: () =>
      project
        .git("rev-list", "--reverse", `trunk..${BRANCH}`)
        .split("\n")
        .map((commit) => project.git("ls-tree", "--name-only", `${commit}:parts`).replaceAll("\n", "")),
    begin(...args: string[]) {
      const job = project.start(...args);
      onTestFinished(() => void job.child.kill("SIGKILL"));
      return job;
    },
  };
}

const run = (rounds: number, lanes: number) => ["run", "--goal", "Go", "--rounds", `${rounds}`, "--lanes", `${lanes}`];
const lanesOf = ({ dir }) => processesWith(`lane --project-dir ${dir}`);

test("lanes on one device take turns, take different ideas, and each measures on top of the last keep", async () => {
  const project = partsProject({ agent: `until [ -e $SHARED/think ]; do sleep 0.1; done; ${ADD_PART}` });
  await project.cli(...run(6, 3), "--no-run");
  for (const idea of ["Widen it", "Deepen it", "Warm it up"]) await project.cli("plan", "--add", idea);
  const job = project.begin("resume");
  await expect.poll(() => job.output().match(/round \d: agent/g)?.length, PATIENT).toBe(3);
  expect(lanesOf(project)).toHaveLength(3);
  expect((await project.status()).active.map(({ round }) => round).sort()).toEqual([1, 2, 3]);
  project.open("think");
  expect(await job.done).toMatchObject({ code: 0 });

  const status = await project.status();
  expect(status, job.output()).toMatchObject({ state: "done", reason: "round budget spent", best: 94, lanes: 3 });
  expect(status.rounds.map(({ number, verdict }) => `${number} ${verdict}`)).toEqual(
    [1, 2, 3, 4, 5, 6].map((number) => `${number} kept`),
  );
  expect(
    project
      .lines()
      .map((line) => line.split(" ")[0])
      .join(" "),
  ).toMatch(/^(in out ?)+$/);
  // The baseline and one run a round. The claim and the ablation follow.
  expect(project.runs().slice(0, 7)).toEqual(project.branch());
  const seeds = project.lines().flatMap((line) => line.split(" ")[2] ?? []);
  expect(new Set(seeds.slice(0, 7)).size).toBe(7);

  expect([1, 2, 3].map((round) => project.record(round).todo.text)).toEqual(["Widen it", "Deepen it", "Warm it up"]);
  expect(project.ledger("run-sets/run-003/brief.md")).toMatch(
    /## Other lanes[\s\S]*Round 1 is working on: Widen it\n- Round 2 is working on: Deepen it/,
  );
  expect(project.ledger("run-sets/run-004/brief.md")).toMatch(
    /look first at what could be removed[\s\S]*- Round \d is/,
  );
  expect(Object.keys(project.record(2).phases)).toEqual(expect.arrayContaining(["agent", "evaluation", "harness"]));
  expect(lanesOf(project)).toEqual([]);
});

/** Four rounds are measured at once. Round 1 is kept, and 3 and 4 win while 2 is being measured again. */
async function race(project: ReturnType<typeof partsProject>) {
  const job = project.begin(...run(4, 4));
  await project.begun("01", "02", "03", "04");
  project.open("01");
  await expect.poll(() => project.state().progress.rounds, PATIENT).toBe(1);
  project.open("02");
  await project.begun("012");
  project.open("03", "04");
  await expect.poll(() => project.state().lanes.winners.length, PATIENT).toBe(3);
  expect(project.branch()).toEqual(["0", "01"]);
  project.open("all");
  expect(await job.done).toMatchObject({ code: 0 });
  return project.status();
}

test("winners whose incumbent moved are measured again, those that wait together, and one can be reverted alone", async () => {
  const project = partsProject({ slots: 4, gated: true });
  const status = await race(project);
  expect(project.branch()).toEqual(["0", "01", "012", "01234"]);
  expect(project.runs().slice(5, 7)).toEqual(["012", "01234"]);
  expect(status.rounds).toMatchObject([99, 98, 96, 96].map((metric) => ({ verdict: "kept", metric })));
  expect(status.claim).toMatchObject({ gain: 4, confirmed: true });
  const tip = project.git("rev-parse", BRANCH);
  expect(project.record(3)).toMatchObject({ commit: tip, combined: { first: { metric: 99 } } });
  expect(project.git("rev-parse", "refs/loopwright/local-1/4")).toBe(tip);
  expect(project.git("log", "-1", "--format=%B", BRANCH)).toMatch(
    /^Combine rounds 3, 4\n\nRound 3: Add part 3\n\nRound 4: Add part 4\n\nResult: loss 96 is better than 98\.\n/,
  );

  await project.cli("ablate");
  expect(project.runs()).toEqual(expect.arrayContaining(["0124", "0123"]));
  expect((await project.status()).rounds.map(({ credit }) => credit)).toMatchObject(
    Array(4).fill({ gain: 1, source: "ablation" }),
  );

  expect(await project.cli("revert", "3")).toMatchObject({ code: 0 });
  if ((await project.status()).state !== "done") await project.cli("resume");
  expect(project.branch().at(-1)).toBe("0124");
  expect(await project.status()).toMatchObject({ best: 97, reverted: [3] });
});

test("a winner that is measured again overwrites an earlier keep, and its commit has the second run's numbers", async () => {
  const raise = "echo 5 > parts/1; echo Raise part 1; echo Hypothesis: It is too low";
  const project = partsProject({ slots: 2, gated: true, agent: byRound(ADD_PART, ADD_PART, raise) });
  project.open("all");
  await project.cli(...run(1, 2));
  rmSync(join(project.shared, "all"));
  const before = project.runs().length;
  const job = project.begin("resume", "--rounds", "3");
  await expect.poll(() => project.runs().slice(before), PATIENT).toEqual(expect.arrayContaining(["01", "012"]));
  project.open("012");
  await expect.poll(() => project.state().progress.rounds, PATIENT).toBe(2);
  project.open("all");
  expect(await job.done).toMatchObject({ code: 0 });
  expect(await project.status()).toMatchObject({ best: 94, overwritten: [1] });
  expect(project.record(3).combined.first.metric).toBe(95);
  expect(project.git("log", "-1", "--format=%B", BRANCH)).toMatch(
    /^Raise part 1\n\nHypothesis: It is too low\n\nResult: loss 94 is better than 98\.\n/,
  );
});

test("winners that fail together are measured one by one", async () => {
  const project = partsProject({ slots: 4, gated: true, fails: "*34" });
  const { rounds, best } = await race(project);
  expect(rounds.map(({ verdict }) => verdict).sort()).toEqual(["crashed", "kept", "kept", "kept"]);
  expect(best).toBe(97);
  expect(project.branch().at(-1)).toMatch(/^012[34]$/);
});

test("a conflict is not measured, and puts the idea back in the queue with a note", async () => {
  const gate = "until [ -e $SHARED/agent-$LOOPWRIGHT_ROUND ]; do sleep 0.1; done";
  const agent = byRound(`${gate}; echo 2 > parts/0; echo Two`, `${gate}; echo 5 > parts/0; echo Five`, "true");
  const project = partsProject({ agent });
  const job = project.begin(...run(2, 2));
  await expect.poll(job.output, PATIENT).toContain("round 2: agent");
  project.open("agent-1");
  await expect.poll(job.output, PATIENT).toMatch(/round 1\/2 kept/);
  project.open("agent-2");
  await job.done;
  expect(project.record(2), job.output()).toMatchObject({ verdict: "discarded", requeued: true, measurement: null });
  expect(project.git("show", "refs/loopwright/local-1/2:parts/0")).toBe("5");
  expect(await project.status()).toMatchObject({ best: 98, dryRounds: 0 });
  await project.cli("resume", "--rounds", "3");
  expect(project.ledger("run-sets/run-003/brief.md")).toMatch(
    /## The idea to try\n\nFive \(Round 2 made this change to parts\/0, but it conflicted/,
  );
});

test.each(["SIGKILL", "SIGINT"] as const)("after %s no lane is left, and no agent works twice", async (signal) => {
  const project = partsProject({ slots: 3, gated: true });
  const job = project.begin(...run(3, 3));
  await project.begun("01", "02", "03");
  job.child.kill(signal);
  await job.done;
  await expect.poll(() => lanesOf(project), PATIENT).toEqual([]);
  project.open("all");
  const { out, code } = await project.cli("resume", "--lanes", "1");
  expect({ code, agents: out.match(/: agent$/gm), reused: out.match(/Using the work/g)?.length }, out).toEqual({
    code: 0,
    agents: null,
    reused: 3,
  });
  expect(project.branch()).toEqual(["0", "01", "012", "0123"]);
});

test("a lane whose process dies is replaced, and its round keeps its number", async () => {
  const project = partsProject({ slots: 2, gated: true });
  const job = project.begin(...run(2, 2));
  await project.begun("01", "02");
  const [lane] = readdirSync(`/proc/${job.child.pid}/task`)
    .flatMap((thread) => readFileSync(`/proc/${job.child.pid}/task/${thread}/children`, "utf8").trim().split(" "))
    .filter((pid) => pid && readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("\0lane\0"));
  process.kill(Number(lane), "SIGKILL");
  await expect.poll(() => project.runs().length, PATIENT).toBe(4);
  project.open("all");
  expect(await job.done).toMatchObject({ code: 0 });
  expect(await project.status()).toMatchObject({ best: 98, rounds: [{ number: 1 }, { number: 2 }] });
});

test("without a metric, lanes that each pass one check are combined, and the whole is reviewed", async () => {
  const shared = scratchDir();
  const both = `touch ${shared}/$(ls parts | tr -d '\\n'); [ ! -e parts/1 -a ! -e parts/2 ] || until [ -e ${shared}/01 -a -e ${shared}/02 ]; do sleep 0.1; done`;
  const project = makeProject({
    agent: ADD_PART,
    reviewer: { command: `grep -c '^+1$'; echo '{"pass": true, "score": 1, "findings": []}'` },
    evaluation: {
      edit: ["parts/*"],
      run: both,
      metric: undefined,
      direction: undefined,
      guards: ["test -e parts/1", "test -e parts/2"],
      rubric: "rubric.md",
    },
    files: { "parts/0": "0\n", "rubric.md": "Be clear" },
    sandbox: { write: [shared] },
  });
  project.env.LOOPWRIGHT_CPU_SLOTS = "2";
  const task = await project.run(2, "--lanes", "2");
  expect(task, task.out).toMatchObject({ reason: "all checks pass", verdicts: ["kept", "kept"] });
  const last = task.rounds.find(({ commit }) => commit === task.head).number;
  expect(project.ledger(`run-sets/run-00${last}/review.log`)).toMatch(/^2$/m);
});

test("tuning lanes try different points, and their one file never conflicts", async () => {
  const project = makeProject({
    agent: { driver: "tune", tune: { file: "params.json", parameters: { x: { min: 0, max: 50, type: "integer" } } } },
    evaluation: { edit: ["params.json"] },
    files: { "params.json": '{"x": 50}\n', "eval.sh": "echo loss: $(tr -dc 0-9 < params.json)" },
  });
  project.env.LOOPWRIGHT_CPU_SLOTS = "3";
  const { rounds, best, out } = await project.run(9, "--lanes", "3");
  expect(new Set(rounds.map(({ metric }) => metric ?? Number.NaN)).size, out).toBe(9);
  expect(best).toBe(Math.min(...rounds.map(({ metric }) => metric)));
  expect(project.git("show", `${BRANCH}:params.json`)).toBe(`{"x": ${best}}`);
});
