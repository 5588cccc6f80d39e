import { z } from "zod";
import { askAgent } from "../agents/ask.ts";
import type { Agents } from "../agents/choose.ts";
import { TRANSCRIPT_BYTES } from "../agents/edit.ts";
import { setbackOf } from "../agents/failures.ts";
import type { Round } from "../agents/job.ts";
import { attempt } from "../base/errors.ts";
import { readSkill } from "../base/system/skills.ts";
import { head, tail } from "../base/text/cut.ts";
import { oneLine } from "../base/text/inert.ts";
import { asRendered } from "../base/text/rendered.ts";
import { rulesOf } from "../brief/briefing.ts";
import type { Draft } from "../records/bootstrap.ts";
import { MAX_TIMES_ASKED } from "../state/draft.ts";
import type { Outcome } from "../work/result.ts";

const MAX_QUESTIONS = 5;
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
export async function draftingPrompt(round: Round, skill: string, sections: Record<string, string>): Promise<string> {
  const said = round.task.guidance.map(({ author, text }) => `From ${author}:\n${head(text, 3000)}`).join("\n\n");
  const all = {
    ...sections,
    "Hard rules": head(await rulesOf(round), 4000),
    "What writers have said, oldest first": tail(said, 6000),
  };
  const parts = Object.entries(all).flatMap(([title, body]) => (body.trim() ? `## ${title}\n\n${body.trim()}` : []));
  return round.bench.secrets.mask(`${[await readSkill(skill), ...parts].join("\n\n")}\n`);
}

/** Turns a wish into a clear intent, and asks what is missing. */
export async function runClarify(round: Round, { proposer }: Agents, draft: Draft): Promise<Outcome> {
  const { bench, task, meter, intent: wish } = round;
  const mayAsk = draft.timesAsked < MAX_TIMES_ASKED && draft.attempts === 0;
  const prompt = await draftingPrompt(round, "intent-generator", {
    "The wish": head(wish, WISH_BYTES),
    "Your earlier questions": draft.questions.map((question, index) => `${index + 1}. ${question}`).join("\n"),
    "No more questions": mayAsk ? "" : "Decide what is still open yourself, and list it under assumptions.",
  });
  bench.around.observer.phase("agent, intent");
  const asked = await askAgent(round, proposer, "intent", prompt, answerSchema);
  bench.around.observer.output("intent", asked.transcript);
  if (asked.kind === "failed") return setbackOf(proposer, asked);
  if (!asked.answer) {
    const reason = "The agent gave no readable intent: JSON with an intent and a list of questions.";
    return {
      kind: "fault",
      fault: {
        kind: "failed",
        reason,
        fix: "Read its output, or configure an evaluation yourself.",
        log: tail(asked.transcript, 3000),
      },
    };
  }

  // The writer's own words stay, so that nothing they asked for is lost in the rewording.
  const [title = "", ...rest] = wish.trim().split("\n");
  const asAsked = head(rest.join("\n").trim(), WISH_BYTES);
  const intent = `${[title, head(asked.answer.intent, INTENT_BYTES), asAsked && `## As it was asked\n\n${asAsked}`].filter(Boolean).join("\n\n")}\n`;
  const questions = asked.answer.questions.map((question) => oneLine(question, 400)).filter(Boolean);
  const record = {
    type: "clarified",
    ...meter.stamp(),
    intent,
    questions: questions.slice(0, mayAsk ? MAX_QUESTIONS : 0),
    guidance: task.guidance.map(({ id }) => id),
  } as const;
  return {
    kind: "result",
    result: { record, logs: { "brief.md": prompt, "agent.log": tail(asked.transcript, TRANSCRIPT_BYTES) } },
  };
}
