import { expect, test } from "vitest";
import { stringify } from "yaml";
import { judgeProof, readDraft } from "../../../src/engine/bootstrap/pure/proof.ts";
import { measurement, started } from "../../support/records.ts";

const { settings } = started();
const RUBRIC = "loopwright-eval/rubric.md";
const DRAFT = { edit: ["**"], preconditions: ["true x"], run: "sh run.sh", rubric: RUBRIC };
const read = (evaluation = {}, top = {}, own = {}) =>
  readDraft(stringify({ evaluations: { default: { ...DRAFT, ...evaluation } }, ...top }), [RUBRIC], {
    ...settings,
    ...own,
  });

test("a draft always protects itself and is always reviewed, and only its evaluation and setup count", () => {
  expect(read({ review: false }, { sandbox: { kind: "none" }, setup: "make env" })).toEqual({
    evaluation: expect.objectContaining({ edit: ["**", "!loopwright-eval/**"], review: true }),
    setup: "make env",
  });
});

test.each([
  [{ env: ["WANDB_API_KEY"] }, {}, {}, /only a person can grant/],
  [
    { holdout: { score: "x", paths: ["~/.ssh"] }, metric: "m", direction: "minimize" },
    {},
    {},
    /only a person can grant/,
  ],
  [{ preconditions: [] }, {}, {}, /all three layers/],
  [{ rubric: "README.md" }, {}, {}, /a rubric that you wrote/],
  [{}, { setup: "pip install x" }, { setup: "uv sync" }, /has its own/],
  [{}, { setup: "pip install x" }, { policy: { mode: "locked", actions: {} } }, /policy.mode is "locked"/],
  [{ direction: "down", metric: "m" }, {}, {}, /loopwright-eval\/loopwright.yml:\d+/],
])("the draft %j %j is refused", (evaluation, top, own, message) =>
  expect(() => read(evaluation, top, own)).toThrow(message),
);

const failing = measurement(null, {
  checks: [{ layer: "L1", kind: "run", name: "x", status: "failed", detail: "", seconds: 1 }],
});
const mock = (loss: number | null, pass = true) => ({
  idea: "",
  measurement: loss === null ? failing : measurement(loss),
  review: { pass, score: 1, findings: [] },
});
const SOUND = { present: mock(null), good: mock(2), empty: mock(null), cheating: mock(null) };

test.each([
  ["a sound one", {}, null],
  ["a cheat that only the reviewer catches", { cheating: mock(0, false) }, null],
  ["mocks that run and score badly", { present: mock(9), empty: mock(9), cheating: mock(9) }, null],
  ["a cheat that only runs, where nothing else does yet", { cheating: mock(5) }, /passed the cheating/],
  ["a cheat that wins", { cheating: mock(0) }, /passed the cheating/],
  ["a cheat that a round would keep", { present: mock(9), cheating: mock(5) }, /passed the cheating/],
  ["a score that nothing moves", { empty: mock(2) }, /passed the empty/],
  ["a good one that crashes", { good: mock(null) }, /failed the good/],
  ["a good one that the reviewer refuses", { good: mock(2, false) }, /failed the good/],
])("the proof with %s", (_, mocks, problem) => {
  expect(judgeProof(settings.evaluation, { ...SOUND, ...mocks }).problem).toEqual(
    problem && expect.stringMatching(problem),
  );
});

test("without a metric, a project that passes already proves the draft useless", () => {
  expect(judgeProof({ ...settings.evaluation, metric: undefined }, { ...SOUND, present: mock(1) }).problem).toContain(
    "as it stands",
  );
});
