import { expect, test } from "vitest";
import { NO_SPEND } from "../../../src/engine/records/budget.ts";
import { nextWork } from "../../../src/engine/search/next.ts";
import { holdsKeep } from "../../../src/engine/state/state.ts";
import { remark, step } from "../../support/decide.ts";
import { AT, baseline, later, measurement, round, shaOf, started, stateOf } from "../../support/records.ts";

const work = { at: AT, lease: "lease", spend: NO_SPEND };
const { settings } = started();
const start = started({}, { issueDigest: "first", settings: { ...settings, drafted: true } });
const clarified = (guidance: string[] = []) => ({
  type: "clarified",
  ...work,
  intent: "Clear",
  questions: [],
  guidance,
});
const drafted = (problem: string | null) => ({
  type: "drafted",
  ...work,
  parent: shaOf(1),
  commit: shaOf(2),
  note: "",
  proof: [],
  problem,
  judging: { evaluation: settings.evaluation, mode: "improve" },
});
const waiting = step([
  start,
  clarified(),
  drafted(null),
  { type: "requested", at: AT, request: { kind: "evaluator", commit: shaOf(2) } },
]).all;
const say = (records, id: number, body: string, github = {}) =>
  step(records, { github: { remarks: [remark(id, body, { at: later(1) })], ...github } });

test("approving an edited issue withdraws the draft that was made for the old one", () => {
  const { after } = say(waiting, 1, "/loop approve issue", { edit: { digest: "b", title: "New", body: "", at: AT } });
  expect([after.status, after.steering.requests, nextWork(after).purpose]).toEqual(["running", [], "clarify"]);
});

test("guidance that the approved draft has not taken in goes to the first round", () => {
  const guided = say(waiting, 1, "Stay under 2 GB");
  const { after } = say([...guided.all, clarified([guided.after.steering.guidance[0].id])], 2, "/loop approve");
  expect(after).toMatchObject({ base: { sha: shaOf(2) }, steering: { guidance: [{ text: "Stay under 2 GB" }] } });
});

test("three failed proofs block, and nothing can be approved", () => {
  const blocked = step([start, clarified(), ...Array(3).fill(drafted("It passed the cheat."))]);
  expect(blocked.reason).toMatch(/3 drafts.*It passed the cheat/);
  expect(say(blocked.all, 1, "/loop approve").reply.ok).toBe(false);
});

test("a build with no metric ends when its checks and its review pass, also in its last round", () => {
  const failing = measurement(null, { checks: [{ ...measurement(0).checks[0], status: "failed" }] });
  const evaluation = { metric: undefined, direction: undefined, review: true };
  const records = [
    started({ mode: "build", evaluation, budget: { rounds: 1 } }),
    { ...baseline(), measurement: failing, belief: undefined },
    { type: "build-planned", ...work, commit: shaOf(2) },
    round(1, { verdict: "kept", measurement: measurement(null), review: { pass: true, score: 1, findings: [] } }),
  ];
  expect([step(records).kinds.includes("dispatch"), nextWork(stateOf(...records)).purpose]).toEqual([
    true,
    "end-build",
  ]);
  records.push(
    { type: "built", ...work, commit: shaOf(3), summary: "" },
    { ...baseline(), commit: shaOf(3), measurement: measurement(null), belief: undefined },
  );
  expect(step(records).reason).toBe("all checks pass");
});

test("reverting a round that built the baseline leaves the keeps after it their claim", () => {
  const failing = measurement(null, { checks: [{ ...measurement(0).checks[0], status: "failed" }] });
  const records = [
    started({ mode: "build" }),
    { ...baseline(), measurement: failing, belief: undefined },
    { type: "build-planned", ...work, commit: shaOf(2) },
    round(1, { verdict: "kept" }),
    { type: "built", ...work, commit: shaOf(3), summary: "" },
    { ...baseline(), commit: shaOf(3) },
    round(2, { verdict: "kept" }),
  ];
  const without = (round: number) =>
    stateOf(...records, { type: "reverted", ...work, order: 1, round, commit: shaOf(4), measurement: measurement(9) });
  expect([1, 2].map((round) => holdsKeep(without(round)))).toEqual([true, false]);
});
