import { stringify } from "yaml";
import { paragraphs, table } from "../../base/text/blocks.ts";
import { formatMetric } from "../../base/text/numbers.ts";
import { fenced, head, inline } from "../../base/text/text.ts";
import { evaluationSchema } from "../../config/schema.ts";
import type { Attempt, Judging } from "../../records/bootstrap.ts";
import { shortSha } from "../../records/refs.ts";
import type { TaskState } from "../../state/state.ts";

const MOCKS = { good: "Good", empty: "Empty", cheating: "Cheating", present: "The project as it is" };

/** As it would be written in the configuration, without what is only a default. */
function configText({ evaluation, setup }: Judging): string {
  const defaults: Record<string, unknown> = evaluationSchema.parse({ edit: "x", guards: "x" });
  const set = Object.entries(evaluation).filter(
    ([key, value]) => JSON.stringify(value) !== JSON.stringify(key === "guards" ? [] : defaults[key]),
  );
  return stringify({ setup, evaluations: { default: Object.fromEntries(set) } });
}

/** A drafted evaluator and its proof. */
export function attemptReport({ judging, note, proof, problem }: Attempt, intent: string): string {
  return paragraphs(
    problem === null
      ? "**The proof holds:** it passed a good solution, and failed an empty and a cheating one."
      : `**The proof failed.** ${inline(problem, 2000)}`,
    table(
      ["Mock solution", "Result", "Metric", "Why"],
      proof.map(({ mock, idea, accepted, metric, why }) => [
        `${MOCKS[mock]}${mock === "good" || mock === "cheating" ? `: ${inline(idea, 160)}` : ""}`,
        accepted ? "passed" : "failed",
        metric === null ? "" : formatMetric(metric),
        inline(why, 400),
      ]),
    ),
    judging &&
      `**How it judges**${judging.mode === "build" ? ". The project gives no baseline yet, so it is built first." : ""}\n\n${fenced(head(configText(judging), 6000))}`,
    intent && `**The intent**\n\n${fenced(head(intent, 12_000))}`,
    note && `**The agent's note**\n\n${fenced(note)}`,
  );
}

/** What the agent asks before it drafts an evaluator, while the task waits for the answers. */
export const questionsOf = ({ status, draft }: TaskState): string =>
  status === "blocked" && draft?.stage === "questions"
    ? draft.questions.map((text, index) => `${index + 1}. ${inline(text, 400)}`).join("\n")
    : "";

/** For the pull request: the draft that waits for approval, or the one that was approved. */
export function draftSection({ draft }: TaskState, site: string): string {
  const shown = draft?.proven ?? draft?.latest;
  if (!draft || !shown) return "";
  const commit = shown.commit ? `[${shortSha(shown.commit)}](${site}/commit/${shown.commit})` : "";
  const title =
    draft.stage === "approved"
      ? "### The evaluator, which an agent drafted and a writer approved"
      : "### The drafted evaluator";
  return paragraphs(
    title,
    commit && `Commit ${commit}.`,
    attemptReport(shown, draft.proven?.intent ?? draft.intent),
  ).trimEnd();
}
