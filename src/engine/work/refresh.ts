import { z } from "zod";
import { askAgent } from "../agents/ask.ts";
import type { Agents } from "../agents/choose.ts";
import { TRANSCRIPT_BYTES, writeNotes } from "../agents/edit.ts";
import { setbackOf } from "../agents/failures.ts";
import type { Round } from "../agents/job.ts";
import { readSkill } from "../base/system/skills.ts";
import { head, tail } from "../base/text/cut.ts";
import { oneLine, visible } from "../base/text/inert.ts";
import { briefFor } from "../brief/briefing.ts";
import { memoryPart } from "../memory/recall.ts";
import type { Work } from "../search/work.ts";
import type { Outcome } from "./result.ts";

const MAX_IDEAS = 8;
const planSchema = z.object({ summary: z.string().default(""), ideas: z.array(z.string()).min(1) });

/** The agent studies the history, changes nothing, and writes new ideas for the queue. It spends no round. */
export async function runRefresh(
  round: Round,
  { proposer }: Agents,
  { order, reason }: Extract<Work, { kind: "refresh" }>,
): Promise<Outcome> {
  const { bench, task, meter } = round;
  const done = (summary: string, ideas: string[], logs: Record<string, string> = {}): Outcome => ({
    kind: "result",
    result: { record: { type: "refreshed", ...meter.stamp(), order: order?.id ?? null, reason, summary, ideas }, logs },
  });
  if (proposer.driver.inProcess) return done(`The ${proposer.name} driver does not plan.`, []);

  const brief = await briefFor(round, "plan", null, [
    {
      title: "Why now",
      body: `${reason}.${order?.topic ? ` In their words: ${order.topic}` : ""}`,
      maxBytes: 1300,
      essential: true,
    },
    {
      title: "Research first",
      body: order?.kind === "plan" ? "" : await readSkill("research"),
      maxBytes: 1500,
      essential: true,
    },
    { title: "The queue", body: task.todos.map(({ text }) => `- ${oneLine(text, 160)}`).join("\n"), maxBytes: 1500 },
    (await memoryPart(round, "", order?.topic)).part,
  ]);
  writeNotes(bench, brief);
  bench.around.observer.phase("planning");
  const asked = await askAgent(round, proposer, "plan", brief.text, planSchema);
  bench.around.observer.output("plan", asked.transcript);
  const logs = { "brief.md": bench.secrets.mask(brief.text), "agent.log": tail(asked.transcript, TRANSCRIPT_BYTES) };
  if (asked.kind === "failed") {
    const setback = setbackOf(proposer, asked);
    // Rounds can go on without a plan, so only what would stop them too is a setback.
    return setback.kind === "fault" && setback.fault.kind === "failed" ? done(setback.fault.reason, [], logs) : setback;
  }
  if (!asked.answer) return done("The agent gave no readable plan: JSON with a summary and a list of ideas.", [], logs);
  const ideas = asked.answer.ideas.map((idea) => oneLine(idea, 600)).filter(Boolean);
  return done(head(visible(asked.answer.summary).trim(), 1000), ideas.slice(0, MAX_IDEAS), logs);
}
