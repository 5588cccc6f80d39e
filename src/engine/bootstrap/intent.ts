import { z } from "zod";
import { ask } from "../agents/agent.ts";
import { attempt } from "../base/errors.ts";
import { readSkill } from "../base/system/host.ts";
import { asRendered } from "../base/text/rendered.ts";
import { head, oneLine, tail } from "../base/text/text.ts";
import { rulesOf } from "../brief/briefing.ts";
import { type Job, placementOf, proposerOf, type Result, stampOf } from "../job/job.ts";
import { failedWith, SetbackError } from "../records/setback.ts";
import type { Draft } from "../state/parts/draft.ts";
import type { TaskState } from "../state/state.ts";

const MAX_QUESTIONS = 5;
/** After this the agent states its assumptions instead, and the approval covers them. */
const MAX_TIMES_ASKED = 2;
const INTENT_BYTES = 6000;
const WISH_BYTES = 12_000;
const intentSchema = z
  .string()
  .trim()
  .min(1)
  .transform((text) => attempt(() => asRendered(text)))
  .pipe(z.string());
const answerSchema = z.object({ intent: intentSchema, questions: z.array(z.string()).default([]) });

/** The prompt of a job that comes before there is any evaluation to brief it on. */
export async function draftingPrompt(job: Job, skill: string, sections: Record<string, string>): Promise<string> {
  const said = job.task.steering.guidance
    .map(({ author, text }) => `From ${author}:\n${head(text, 3000)}`)
    .join("\n\n");
  const all = {
    ...sections,
    "Hard rules": head(await rulesOf(job), 4000),
    "What writers have said, oldest first": tail(said, 6000),
  };
  const parts = Object.entries(all).flatMap(([title, body]) => (body.trim() ? `## ${title}\n\n${body.trim()}` : []));
  return job.checkout.secrets.mask(`${[readSkill(skill), ...parts].join("\n\n")}\n`);
}

export function draftOf({ draft }: TaskState): Draft {
  if (!draft) throw new Error("The task has an evaluator, so there is none to draft.");
  return draft;
}

/** Turns a wish into a clear intent, and asks what is missing. */
export async function clarify(job: Job): Promise<Result> {
  const { checkout, task, intent: wish } = job;
  const draft = draftOf(task);
  const mayAsk = draft.timesAsked < MAX_TIMES_ASKED && draft.attempts === 0;
  const prompt = await draftingPrompt(job, "intent-generator", {
    "The wish": head(wish, WISH_BYTES),
    "Your earlier questions": draft.questions.map((question, index) => `${index + 1}. ${question}`).join("\n"),
    "No more questions": mayAsk ? "" : "Decide what is still open yourself, and list it under assumptions.",
  });
  checkout.context.observer.phase("agent, intent");
  const asked = await ask(proposerOf(job), { ...placementOf(job), purpose: "intent", prompt }, answerSchema);
  checkout.context.observer.output("intent", asked.transcript);
  if (asked.kind === "failed") throw new SetbackError(asked.setback);
  if (!asked.answer) {
    const reason = "The agent gave no readable intent: JSON with an intent and a list of questions.";
    const fix = "Read its output, or configure an evaluation yourself.";
    throw new SetbackError(failedWith({ reason, fix, log: tail(asked.transcript, 3000) }));
  }

  // The writer's own words stay, so that nothing they asked for is lost in the rewording.
  const [title = "", ...rest] = wish.trim().split("\n");
  const asAsked = head(rest.join("\n").trim(), WISH_BYTES);
  const intent = `${[title, head(asked.answer.intent, INTENT_BYTES), asAsked && `## As it was asked\n\n${asAsked}`].filter(Boolean).join("\n\n")}\n`;
  const questions = asked.answer.questions.map((question) => oneLine(question, 400)).filter(Boolean);
  const record = {
    type: "clarified",
    ...stampOf(job),
    intent,
    questions: questions.slice(0, mayAsk ? MAX_QUESTIONS : 0),
    guidance: task.steering.guidance.map(({ id }) => id),
  } as const;
  return { record, logs: { "brief.md": prompt, "agent.log": asked.transcript } };
}
