import { expect, test } from "vitest";
import { byRound, makeProject, processesWith, uniqueSleep } from "../support/project.ts";

/**
 * Twenty steps, by what value.txt says: where the loss ends, a step from which it is NaN, and the pause between steps.
 * A run that the test expects to be stopped hangs half-way, so only a stop ends it.
 */
const train = (report: string, hang: string) => `read end broken pause hangs < value.txt
echo "loading"
for step in $(seq 20); do
  loss=$((end + 4000 / (step * step)))
  [ $step -ge $broken ] && loss=nan
  ${report}
  [ $step = 14 ] && [ -n "$hangs" ] && ${hang}
  sleep $pause
done
`;

const PRINTED = 'echo "step $step/20 loss: $loss"';
const [DIVERGES, HOPELESS, SLOW, BETTER] = ["100 4 0.05 hangs", "9000 99 0.2 hangs", "50 99 3 hangs", "50 99 0.05"];
const set = (values: string) => `echo ${values} > value.txt; echo "Idea: ${values}"`;

function projectWith(rounds: string[], { report = PRINTED, agent = byRound(...rounds.map(set)), ...evaluation } = {}) {
  const hang = uniqueSleep();
  const files = { "value.txt": "100 99 0.05\n", "eval.sh": train(report, hang) };
  return { hang, project: makeProject({ files, agent, evaluation, stuck: { crashes: 2 } }) };
}

const recordOf = (project, round: number) => JSON.parse(project.ledger(`run-sets/run-00${round}/record.json`));

test("runs that diverge, are hopeless or would overrun are discarded, with no repair, and the task goes on", async () => {
  const { project, hang } = projectWith([DIVERGES, HOPELESS, SLOW, BETTER], { timeout: "20s", guards: ["true"] });
  const task = await project.run(4);
  expect(task).toMatchObject({ code: 0, best: 60, claim: { gain: 50, confirmed: true } });
  expect(task.rounds).toMatchObject([
    ...Array(3).fill({ verdict: "discarded", metric: null, stoppedEarly: true }),
    { verdict: "kept", metric: 60, stoppedEarly: false },
  ]);
  const records = [1, 2, 3].map((round) => recordOf(project, round));
  expect(records.map(({ measurement }) => measurement.stopped.code)).toEqual(["diverged", "hopeless", "too-slow"]);
  for (const { repairs, measurement, reason, number } of records) {
    expect({ repairs, metrics: measurement.metrics }).toEqual({ repairs: [], metrics: {} });
    expect(measurement.checks.map(({ status }) => status)).toEqual(["stopped", "skipped", "skipped"]);
    expect(task.out).toContain(reason);
    expect(project.ledger(`run-sets/run-00${number}/report.md`)).toContain("Stopped early, as the run");
    expect(project.ledger(`run-sets/run-00${number}/evaluation.log`)).toContain("step 3/20");
    expect(project.ledger(`run-sets/run-00${number}/curves.csv`)).toMatch(/^loss,3,/m);
  }
  expect(processesWith(hang)).toEqual([]);
});

test.each([
  ["a redirect", { run: "sh eval.sh > run.log 2>&1" }],
  ["JSON Lines", { report: `echo "{\\"step\\": $step, \\"loss\\": $loss}" >> log.jsonl`, read: { file: "log.jsonl" } }],
  [
    "a table whose last row is half written",
    {
      report: `[ $step = 1 ] && printf 'step,loss\\r\\n1,' > log.csv; printf "$loss\\r\\n"  >> log.csv; [ $step = 20 ] || printf "$((step + 1))," >> log.csv`,
      read: { file: "log.csv" },
    },
  ],
])("a curve is watched as it grows in %s", async (_, evaluation) => {
  const { project } = projectWith([HOPELESS], { ...evaluation, timeout: "60s" });
  expect((await project.run(1)).rounds).toMatchObject([{ verdict: "discarded", stoppedEarly: true }]);
  expect(recordOf(project, 1).measurement.stopped).toMatchObject({ code: "hopeless", curve: "loss" });
  expect(project.ledger("run-sets/run-001/curves.csv")).toMatch(/^loss,3,[\d.]+,9444$/m);
});

test("a run that prints nothing is stopped once it has passed its limit on seconds", async () => {
  const evaluation = {
    run: "grep -qx 10 value.txt || sleep 600; sh eval.sh",
    limits: { "measured.seconds": { max: 2 } },
  };
  const project = makeProject({ agent: set("5"), evaluation });
  expect((await project.run(1)).rounds).toMatchObject([{ verdict: "discarded", stoppedEarly: true }]);
  expect(recordOf(project, 1).measurement.stopped).toMatchObject({ code: "too-slow", limit: "measured.seconds" });
});

test("a training loss that comes before the first evaluation is not taken for the metric", async () => {
  const report = `for batch in 1 2 3; do echo "train step $((3 * step + batch)) loss: 90000"; done
  [ $step -gt 15 ] && echo "val step $((3 * step)) loss: $loss"`;
  const { project } = projectWith(["50 99 0.2"], { report });
  expect((await project.run(1)).rounds).toMatchObject([{ verdict: "kept", metric: 60 }]);
});

test("a revisit that a person orders runs to its end, and so does every run with stop-early: false", async () => {
  const { project } = projectWith(["9000 99 0.25"]);
  await project.run(1);
  await project.cli("budget", "2", "rounds");
  await project.cli("revisit", "1");
  expect((await project.status()).rounds).toMatchObject([
    { metric: null, stoppedEarly: true },
    { metric: 9010, stoppedEarly: false },
  ]);
  const off = projectWith(["9000 99 0.25"], { "stop-early": false }).project;
  expect((await off.run(1)).rounds).toMatchObject([{ verdict: "discarded", metric: 9010, stoppedEarly: false }]);
});

test("the tune driver takes a stopped point as tried and bad, and goes on", async () => {
  const files = {
    "train.sh": `END=1\nfor step in $(seq 20); do
  echo "step $step loss: $((END == 2 ? 9000 : 100 / END + 400 / (step * step)))"
  sleep 0.05; [ $END$step = 214 ] && sleep 30
done; true\n`,
  };
  const tune = { file: "train.sh", parameters: { END: { min: 1, max: 3, type: "integer" } } };
  const evaluation = { edit: "train.sh", run: "sh train.sh" };
  const task = await makeProject({ files, agent: { driver: "tune", tune }, evaluation }).run(5);
  expect(task).toMatchObject({ best: 34, reason: "every combination has been tried" });
  expect(task.rounds.filter(({ stoppedEarly }) => stoppedEarly)).toMatchObject([{ idea: "Set END=2", metric: null }]);
});
