import type { Obstacle } from "../base/errors.ts";
import type { Settings } from "../config/settings.ts";
import type { Draft } from "../records/bootstrap.ts";
import type { LedgerRecord } from "../records/records.ts";
import { shortSha } from "../records/refs.ts";
import type { TaskState } from "./state.ts";

const MAX_FAILURES = 3;
/** After this the agent states its assumptions instead, and the approval covers them. */
export const MAX_TIMES_ASKED = 2;

export const draftFolder = (attempt: number): string => `drafts/${String(attempt).padStart(3, "0")}`;

export function startDraft({ drafted }: Settings): Draft | null {
  if (!drafted) return null;
  return {
    stage: "intent",
    intent: "",
    questions: [],
    timesAsked: 0,
    given: [],
    attempts: 0,
    failuresInARow: 0,
    latest: null,
    proven: null,
  };
}

export const isDrafting = ({ draft }: TaskState): boolean => draft !== null && draft.stage !== "approved";

const hasNews = ({ guidance }: TaskState, { given }: Draft): boolean => guidance.some(({ id }) => !given.includes(id));

/** Until a writer approves, this is all the work there is. What a person says may change the goal, so it starts with the intent. */
export function draftWork(task: TaskState): "clarify" | "draft" | null {
  const { draft } = task;
  if (!draft || draft.stage === "approved") return null;
  return draft.stage === "evaluator" && !hasNews(task, draft) ? "draft" : "clarify";
}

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
      reason: `The evaluator in commit ${shortSha(task.head)} has passed its proof, and waits for a writer's approval.`,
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

/** `state` is the task before the record. */
export function draftAfter({ draft }: TaskState, record: LedgerRecord): Draft | null {
  if (record.type === "repinned") {
    const fresh = startDraft(record.settings);
    return fresh && (draft ?? fresh);
  }
  if (!draft || draft.stage === "approved") return draft;
  switch (record.type) {
    case "clarified": {
      const { intent, questions, guidance: given } = record;
      const asks = questions.length > 0;
      return {
        ...draft,
        stage: asks ? "questions" : "evaluator",
        intent,
        questions,
        given,
        timesAsked: draft.timesAsked + Number(asks),
        failuresInARow: 0,
      };
    }
    case "drafted": {
      const { parent, commit, judging, note, proof, problem } = record;
      const latest = { parent, commit, judging, note, proof, problem };
      const counted = { ...draft, attempts: draft.attempts + 1, latest };
      return problem === null
        ? {
            ...counted,
            stage: "approval",
            failuresInARow: 0,
            proven: { ...latest, intent: draft.intent, given: draft.given },
          }
        : { ...counted, failuresInARow: draft.failuresInARow + 1 };
    }
    case "resumed":
      // With no answer the agent goes by its own assumptions. An answer is news, which leads back to the intent.
      return { ...draft, failuresInARow: 0, stage: draft.stage === "questions" ? "evaluator" : draft.stage };
    case "intent-approved":
      return { ...draft, stage: "intent" };
    case "evaluator-approved":
      return {
        ...draft,
        stage: "approved",
        intent: "",
        questions: [],
        given: [],
        latest: null,
        proven: draft.proven && { ...draft.proven, intent: "" },
      };
    default:
      return draft;
  }
}
