import { z } from "zod";
import type { Settings } from "../../config/settings.ts";
import { attemptSchema } from "../../records/bootstrap.ts";
import type { LedgerRecord } from "../../records/records.ts";

export const draftSchema = z.object({
  stage: z.enum(["intent", "questions", "evaluator", "approval", "approved"]),
  /** What INTENT.md will be. */
  intent: z.string(),
  questions: z.array(z.string()),
  timesAsked: z.int(),
  /** The guidance that the intent has taken in. */
  given: z.array(z.string()),
  attempts: z.int(),
  failuresInARow: z.int(),
  latest: attemptSchema.nullable(),
  /** The newest attempt whose proof held. It is the branch's tip, with the intent and the guidance that it was drafted for. */
  proven: attemptSchema.extend({ intent: z.string(), given: z.array(z.string()) }).nullable(),
});

export type Draft = z.infer<typeof draftSchema>;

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

export function foldDraft(draft: Draft | null, record: LedgerRecord): Draft | null {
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
      if (problem !== null) return { ...counted, failuresInARow: draft.failuresInARow + 1 };
      const proven = { ...latest, intent: draft.intent, given: draft.given };
      return { ...counted, stage: "approval", failuresInARow: 0, proven };
    }
    case "resumed":
      // With no answer the agent goes by its own assumptions. If a person answered, the intent is written again.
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
