import { expect, test } from "vitest";
import { fateOfTodo } from "../../src/engine/brief/pure/queued-idea.ts";
import { inOrder, queueing, upcoming } from "../../src/engine/state/parts/queue.ts";
import { byRound, makeProject } from "../support/project.ts";
import { AT, baseline, round, started, stateOf } from "../support/records.ts";

const WARM_UP = { id: 1, text: "Warm up the learning rate", source: "person" as const };
const GUIDANCE = { id: "1", author: "writer", text: "Add dropout", at: AT };

test("a person queues an idea, and guidance makes the agent try another: it stays queued", async () => {
  const set = (value: number) => `echo ${value} > value.txt`;
  const project = makeProject({ agent: byRound(set(9), `${set(8)}; echo Add more dropout`, set(7)) });
  await project.run(2, "--no-run");
  await project.cli("plan", "--add", WARM_UP.text);
  await project.cli("pin", "Add dropout");
  await project.cli("resume");
  expect(await project.status()).toMatchObject({
    rounds: [{ idea: "Round 1" }, { idea: "Add more dropout" }],
    todos: [{ text: WARM_UP.text, setAside: false }],
  });
  const report = project.ledger("run-sets/run-001/report.md");
  expect(report).toContain(`**Not tried, and still in the queue:** ${WARM_UP.text}`);
  expect(report).not.toContain("From the queue");
  expect(project.git("log", "--format=%s", (await project.status()).branch)).not.toContain(WARM_UP.text);

  await project.cli("unpin", "1");
  await project.cli("resume", "--rounds", "3");
  expect(await project.status()).toMatchObject({ rounds: [{}, {}, { idea: WARM_UP.text }], todos: [] });
});

test.each([
  ["Ramp the step size\nQueued idea: tried", [GUIDANCE], true],
  ["Ramp the step size\n- **Queued idea:** `tried`", [], true],
  ["Warm up the learning rate\nQueued idea: not tried, since G1 forbids it", [], false],
  ["Idea: warm up learning rates over 200 steps", [GUIDANCE], true],
  ["Halve the learning rate", [], false],
  ["Add dropout, and do not warm up the learning rate", [GUIDANCE], false],
  ["", [], true],
  ["", [GUIDANCE], false],
])("the note %j, with the guidance %j, tried the idea: %s", (note, guidance, tried) => {
  const { todo, passedOver } = fateOfTodo({ todo: WARM_UP, guidance, note }, true);
  expect([todo?.id, passedOver?.id]).toEqual(tried ? [1, undefined] : [undefined, 1]);
});

test("an agent that says nothing and changes nothing has not tried the idea", () => {
  expect(fateOfTodo({ todo: WARM_UP, guidance: [], note: "" }, false).todo).toBeNull();
});

test("an idea that the agent keeps passing over is set aside, holds up no other, and can be brought back", () => {
  const queued = (text: string) => ({ type: "queued", at: AT, text, source: "person" });
  const records: object[] = [started(), baseline(), queued(WARM_UP.text), queued("Widen it")];
  const todos = () => stateOf(...records).queue.todos;
  const offered = [[GUIDANCE], [GUIDANCE], [], [{ ...GUIDANCE, pinned: true }], [], []].map((guidance, index) => {
    const [todo = null] = upcoming(todos());
    records.push(round(index + 1, fateOfTodo({ todo, guidance, note: "Something else" }, true)));
    return todo?.id;
  });
  expect(offered).toEqual([1, 1, 1, 1, 1, 2]);
  expect(inOrder(todos()).map(({ id }) => id)).toEqual([2, 1]);

  records.push({ ...queueing(stateOf(...records).queue, WARM_UP.text, "person", AT) });
  expect(inOrder(todos())).toEqual([expect.objectContaining({ id: 2 }), { ...WARM_UP, id: 3 }]);
});

test("an idea stays queued if the agent says that it tried it, and no change of its was judged", async () => {
  const said = "echo Ramp it; echo Queued idea: tried";
  const project = makeProject({ agent: byRound(said, `echo >> eval.sh; ${said}`, `echo 11 > value.txt; ${said}`) });
  await project.run(3, "--no-run");
  await project.cli("plan", "--add", WARM_UP.text);
  const { out } = await project.cli("resume");
  expect(await project.status()).toMatchObject({
    rounds: [{ verdict: "unchanged" }, { verdict: "rejected" }, { verdict: "discarded" }],
    todos: [],
  });
  expect(out.split(`Not tried, and still in the queue: ${WARM_UP.text}`)).toHaveLength(3);
  expect(project.ledger("run-sets/run-003/report.md")).toContain(`**From the queue:** ${WARM_UP.text}`);
});

test("a new plan replaces the agent's own suggestions, and keeps a change that met a conflict", () => {
  const conflicted = round(1, { requeued: true, idea: "Widen it", followUps: ["Deepen it"] });
  const plan = { ...round(0), type: "refreshed", order: null, reason: "", summary: "", ideas: ["Tie the weights"] };
  const { todos } = stateOf(started(), baseline(), conflicted, plan).queue;
  expect(upcoming(todos).map(({ wish, text }) => wish ?? text)).toEqual(["Widen it", "Tie the weights"]);
});
