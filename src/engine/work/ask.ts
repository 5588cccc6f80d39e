import { z } from "zod";
import { ask, TRANSCRIPT_BYTES } from "../agents/agent.ts";
import { readSkill } from "../base/system/host.ts";
import { head, oneLine, tail, visible } from "../base/text/text.ts";
import { clarify } from "../bootstrap/intent.ts";
import { briefFor } from "../brief/briefing.ts";
import { layOut } from "../job/evidence.ts";
import { checkOut, type Job, placementOf, type Result, stampOf } from "../job/job.ts";
import { memoryPart } from "../memory/recall.ts";
import { ownFault, SetbackError } from "../records/setback.ts";
import type { Work, WorkOf } from "../search/next.ts";
import { audit } from "./reviews.ts";

// Work that puts a question to the agent, and changes no file.

const MAX_IDEAS = 8;

const planSchema = z.object({ summary: z.string().default(""), ideas: z.array(z.string()).min(1) });

export async function consult(job: Job, work: WorkOf<"ask">): Promise<Result> {
  await checkOut(job, job.task.branch.head);
  if (work.purpose === "refresh") return refresh(job, work);
  return work.purpose === "clarify" ? clarify(job) : audit(job);
}

/** The agent studies the history, and writes new ideas for the queue. It spends no round. */
async function refresh(job: Job, { order, reason }: Extract<Work, { purpose: "refresh" }>): Promise<Result> {
  const { task, checkout } = job;
  const { observer } = checkout.context;
  const { proposer } = job.agents();
  const done = (summary: string, ideas: string[] = [], logs: Result["logs"] = {}): Result => ({
    record: { type: "refreshed", ...stampOf(job), order: order?.id ?? null, reason, summary, ideas },
    logs,
  });
  if (!proposer?.isOurs) return done(`The ${proposer?.name ?? "tune"} driver does not plan.`);

  const why = `${reason}.${order?.topic ? ` In their words: ${order.topic}` : ""}`;
  const research = order?.kind === "plan" ? "" : readSkill("research");
  const brief = await briefFor(job, "plan", null, [
    { title: "Why now", body: why, maxBytes: 1300, essential: true },
    { title: "Research first", body: research, maxBytes: 1500, essential: true },
    {
      title: "The queue",
      body: task.queue.todos.map(({ text }) => `- ${oneLine(text, 160)}`).join("\n"),
      maxBytes: 1500,
    },
    (await memoryPart(job, "", order?.topic)).part,
  ]);
  await layOut(job, brief);
  observer.phase("planning");
  const asked = await job.notebook.during(false, (notebook) =>
    ask(proposer, { ...placementOf(job), purpose: "plan", prompt: brief.text, notebook }, planSchema),
  );
  observer.output("plan", asked.transcript);
  const logs = { "brief.md": checkout.secrets.mask(brief.text), "agent.log": tail(asked.transcript, TRANSCRIPT_BYTES) };
  if (asked.kind === "failed") {
    // Rounds can go on without a plan, so only what would stop them too is a setback.
    const fault = ownFault(asked.setback);
    if (!fault) throw new SetbackError(asked.setback);
    return done(fault.reason, [], logs);
  }
  if (!asked.answer) return done("The agent gave no readable plan: JSON with a summary and a list of ideas.", [], logs);
  const ideas = asked.answer.ideas.map((idea) => oneLine(idea, 600)).filter(Boolean);
  return done(head(visible(asked.answer.summary).trim(), 1000), ideas.slice(0, MAX_IDEAS), logs);
}
