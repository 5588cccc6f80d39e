import type { Evaluation } from "./config/schema.ts";
import { type Check, isFailure, type Measurement, type Verdict } from "./records.ts";
import { listSome } from "./text/cut.ts";
import { oneLine } from "./text/inert.ts";
import { formatMetric } from "./text/number.ts";

export interface Judgement {
  verdict: Verdict;
  reason: string;
}

const CRASHES: Check["kind"][] = ["setup", "run", "score", "metric"];

export const describeFailure = ({ kind, name, detail }: Check): string => `${kind} "${oneLine(name, 120)}" ${detail}`;

export const passedOf = ({ checks }: Measurement): string =>
  `${checks.filter(({ status }) => status === "passed").length} of ${checks.length} checks pass`;

/** A positive gain is better, in either direction. */
export const gainOf = ({ direction }: Evaluation, from: number, to: number): number =>
  direction === "minimize" ? from - to : to - from;

/**
 * One seed for every run of a task, so that a change with no effect ties with the incumbent and is not kept for
 * a lucky draw.
 */
export function seedOf(task: string): number {
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(task)) hash = Math.imul(hash ^ byte, 0x01000193);
  return hash >>> 1;
}

export function judge(evaluation: Evaluation, incumbent: Measurement, candidate: Measurement): Judgement {
  const tampered = candidate.checks.find(({ status }) => status === "tampered");
  if (tampered) return { verdict: "rejected", reason: `The ${describeFailure(tampered)}.` };
  return evaluation.metric ? byMetric(evaluation, incumbent, candidate) : byChecks(incumbent, candidate);
}

function byMetric(evaluation: Evaluation, incumbent: Measurement, candidate: Measurement): Judgement {
  const failure = candidate.checks.find(isFailure);
  if (failure) {
    const crashed = CRASHES.includes(failure.kind) || failure.status === "timed-out";
    return { verdict: crashed ? "crashed" : "discarded", reason: `The ${describeFailure(failure)}.` };
  }
  if (candidate.metric === null || incumbent.metric === null)
    throw new Error("A measurement passed without its metric.");
  const gain = gainOf(evaluation, incumbent.metric, candidate.metric);
  const [now, before] = [`${evaluation.metric} ${formatMetric(candidate.metric)}`, formatMetric(incumbent.metric)];
  if (gain > 0) return { verdict: "kept", reason: `${now} is better than ${before}.` };
  // A tie goes to the incumbent, so measuring a commit again cannot move the branch.
  return { verdict: "discarded", reason: `${now} ${gain === 0 ? "only equals" : "is worse than"} ${before}.` };
}

function byChecks(incumbent: Measurement, candidate: Measurement): Judgement {
  const before = (check: Check) =>
    incumbent.checks.find(({ kind, name }) => kind === check.kind && name === check.name)?.status;
  const failures = candidate.checks.filter(isFailure);
  const crash = failures.find(
    (check) => check.kind === "setup" || (check.status === "timed-out" && before(check) !== "timed-out"),
  );
  if (crash) return { verdict: "crashed", reason: `The ${describeFailure(crash)}.` };
  const broken = failures.filter((check) => before(check) === "passed");
  if (broken.length > 0) {
    return { verdict: "discarded", reason: `Broke what passed before: ${listSome(broken.map(describeFailure), 3)}.` };
  }
  return { verdict: "kept", reason: `${passedOf(candidate)}, and nothing broke.` };
}
