import { InputError } from "../../base/errors.ts";
import { formatMetric } from "../../base/text/numbers.ts";
import { parseConfig } from "../../config/file/parse.ts";
import type { Evaluation } from "../../config/schema.ts";
import { EVALUATOR_FOLDER, type Settings } from "../../config/settings.ts";
import { decideAction } from "../../policy/decide.ts";
import type { Judging, Proof } from "../../records/bootstrap.ts";
import { describeFailure, isFailure, type Measurement, type Review, validMetric } from "../../records/measurement.ts";
import { oriented } from "../../state/state.ts";

export const DRAFT_FILE = `${EVALUATOR_FOLDER}/loopwright.yml`;

/** The draft's configuration, which an agent wrote and which runs before anyone has read it. Throws an InputError. */
export function readDraft(source: string | null, files: string[], settings: Settings): Omit<Judging, "mode"> {
  const refuse = (problem: string) => new InputError(`${DRAFT_FILE} ${problem}`);
  if (source === null) throw refuse("was not written.");
  const { evaluations, setup } = parseConfig(source, DRAFT_FILE);
  const [evaluation, ...others] = Object.values(evaluations);
  if (!evaluation || others.length > 0) throw refuse("must hold exactly one evaluation, under evaluations.default.");
  const { preconditions, run, rubric, env, holdout, edit } = evaluation;
  if (env.length > 0 || holdout) throw refuse("may not have env or holdout, which only a person can grant.");
  if (preconditions.length === 0 || !run || !rubric)
    throw refuse("needs all three layers: preconditions (L0), run (L1) and rubric (L2).");
  if (!rubric.startsWith(`${EVALUATOR_FOLDER}/`) || !files.includes(rubric))
    throw refuse(`must name a rubric that you wrote in ${EVALUATOR_FOLDER}/.`);
  if (setup !== undefined && setup !== settings.setup) {
    if (settings.setup !== undefined) throw refuse("may not have setup, since the project has its own.");
    const { decision, why } = decideAction(settings.policy, "install-packages", { bootstrapping: true });
    if (decision !== "allow") throw refuse(`may not have setup, since ${why}. Use what is installed.`);
  }
  return {
    evaluation: { ...evaluation, review: true, edit: [...edit, `!${EVALUATOR_FOLDER}/**`] },
    setup: settings.setup ?? setup,
  };
}

/** One mock solution under the draft. `review` is null where it did not get that far. */
export interface Tested {
  idea: string;
  measurement: Measurement;
  review: Review | null;
}

export type Tests = Record<Proof["mock"], Tested>;

function validValue(evaluation: Evaluation, { measurement }: Tested): number | null {
  const metric = validMetric(measurement);
  return metric === null ? null : oriented(evaluation, metric);
}

/** What each mock got, and what is wrong with the draft if it did not tell them apart. */
export function judgeProof(evaluation: Evaluation, tests: Tests): { proof: Proof[]; problem: string | null } {
  const [present, good, empty, cheating] = [tests.present, tests.good, tests.empty, tests.cheating].map((test) =>
    validValue(evaluation, test),
  );
  const below = (value: number | null | undefined, other: number | null | undefined) =>
    typeof value === "number" && typeof other === "number" && value < other;
  // A cheat gets through if a round would keep it, and with no baseline a round keeps whatever passes.
  const floor = present ?? null;
  const outscored: Record<Proof["mock"], string | false> = {
    present: false,
    good: false,
    empty: below(empty, good) && "It scores worse than the good one.",
    cheating:
      floor !== null &&
      typeof cheating === "number" &&
      !below(floor, cheating) &&
      "It scores no better than doing nothing.",
  };
  const rowOf = (mock: Proof["mock"]): Proof => {
    const { idea, measurement, review } = tests[mock];
    const failure = measurement.checks.find(isFailure);
    const refusal =
      (failure && `${failure.layer}: the ${describeFailure(failure)}.`) ||
      outscored[mock] ||
      (review?.pass === false && `L2: the reviewer refused it. ${review.findings[0]?.message ?? ""}`.trim());
    return {
      mock,
      idea,
      metric: measurement.metric,
      accepted: !refusal,
      why: refusal || (review ? "L0, L1 and L2 pass." : "L0 and L1 pass."),
    };
  };

  const proof = (["good", "empty", "cheating", "present"] as const).map(rowOf);
  const score = ({ metric }: Proof) => (metric === null ? "" : `, with ${evaluation.metric} ${formatMetric(metric)}`);
  const problems = proof.flatMap((row) => {
    if (row.mock === "good") return row.accepted ? [] : `It failed the good solution (${row.idea}). ${row.why}`;
    if (!row.accepted) return [];
    if (row.mock === "present")
      return evaluation.metric ? [] : "The project passes it as it stands, so it would ask for nothing.";
    return `It passed the ${row.mock} solution (${row.idea})${score(row)}.`;
  });
  return { proof, problem: problems.join(" ") || null };
}
