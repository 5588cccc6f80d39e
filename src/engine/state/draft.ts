import type { Obstacle } from "../base/errors.ts";
import { shortSha } from "../records/refs.ts";
import type { Draft } from "./parts/draft.ts";
import type { TaskState } from "./state.ts";

const MAX_FAILURES = 3;
/** After this the agent states its assumptions instead, and the approval covers them. */
export const MAX_TIMES_ASKED = 2;

export const draftFolder = (attempt: number): string => `drafts/${String(attempt).padStart(3, "0")}`;

export const isDrafting = ({ draft }: TaskState): boolean => draft !== null && draft.stage !== "approved";

/** Whether a person has said something that the drafted intent has not taken in. */
export const hasNews = ({ steering }: TaskState, { given }: Draft): boolean =>
  steering.guidance.some(({ id }) => !given.includes(id));

/** What drafting needs a person for. `spell` writes a command. */
export function draftObstacle(task: TaskState, spell: (command: string) => string): Obstacle | null {
  const { draft } = task;
  if (!draft || draft.stage === "approved" || hasNews(task, draft)) return null;
  const say = task.issue === null ? spell("resume --message TEXT") : "a comment";
  if (draft.stage === "questions") {
    return {
      reason: "The agent has questions before it drafts an evaluator.",
      log: draft.questions.map((question, index) => `${index + 1}. ${question}`).join("\n"),
      fix: `Answer with ${say}, or let it choose with ${spell("resume")}.`,
      wakes: true,
    };
  }
  if (draft.stage === "approval") {
    return {
      reason: `The evaluator in commit ${shortSha(task.branch.head)} has passed its proof, and waits for a writer's approval.`,
      fix: `Read it. Accept it with ${spell("approve")}, or say what to change with ${say}.`,
      wakes: true,
    };
  }
  if (draft.failuresInARow < MAX_FAILURES) return null;
  return {
    reason: `${draft.failuresInARow} drafts of the evaluator in a row failed their proof. In the last: ${draft.latest?.problem}`,
    fix: `Say more about how to judge the work with ${say}, or try again with ${spell("resume")}.`,
    wakes: true,
  };
}
