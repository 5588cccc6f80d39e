import { present } from "../../base/text/blocks.ts";
import { fenced, listSome } from "../../base/text/text.ts";
import { untrackedData } from "./find/data.ts";
import type { Survey } from "./find/survey.ts";
import type { Answers } from "./installed/answers.ts";
import type { Proposal } from "./propose.ts";

export interface QuestionInput {
  subfolder: string;
  survey: Survey;
  said: Partial<Answers>;
  /** What the rules alone make of the project. */
  proposal: Proposal;
  /** This machine's. Unset if runs happen elsewhere. */
  gpus: string[] | undefined;
  /** What was tried last, and what was wrong with it. */
  setback: { tried: unknown; problem: string } | null;
}

/** The prompt that asks an agent for a configuration. */
export function questionFor(
  skill: string,
  { subfolder, survey, said, proposal, gpus, setback }: QuestionInput,
): string {
  const json = (value: unknown) => fenced(JSON.stringify(value, (_, part) => (part === "" ? undefined : part), 2));
  const { objective, run, score, metric, direction, edit, timeout, python, setup, constraints, quirks, rules } = said;
  const given = { objective, run, score, metric, direction, edit, timeout, python, setup, constraints, quirks, rules };
  const seen = {
    setup: proposal.setup,
    interpreter: proposal.usesPython ? proposal.interpreter : "",
    run: proposal.run,
    score: proposal.score,
    metric: proposal.metric,
    edit: proposal.gaps.includes("edit") ? "" : proposal.edit,
    "data on this machine that git does not hold": listSome(untrackedData(survey), 30),
    "GPUs of this machine": gpus,
  };
  return present(
    skill,
    subfolder &&
      `## Where the project is\n\nIt is this folder of the repository. Paths and commands start there.\n\n${fenced(subfolder)}`,
    `## What the person has said\n\nThis stands, whatever you answer.\n\n${json({ ...given, gpus: said.gpus })}`,
    `## What was plain to see\n\n${json(seen)}`,
    setback &&
      `## What was tried, and failed\n\n${json(setback.tried)}\n\n${fenced(setback.problem)}\n\nAnswer with a whole object that mends this. If nothing in it is wrong, give the same one.`,
  ).join("\n\n");
}
