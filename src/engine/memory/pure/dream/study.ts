import { byteLength, fenced, listSome, oneLine } from "../../../base/text/text.ts";
import { isTuned, reviewerOf } from "../../../config/agent.ts";
import type { Config } from "../../../config/schema.ts";
import { describeUndoing } from "../../../records/search.ts";
import type { Draft, Entry } from "../entries/draft.ts";
import { daysBetween } from "../entries/expiry.ts";
import { describeEvidence, describeResults } from "../entries/render.ts";
import { measuredIn, type TaskFacts } from "./harvest.ts";
import type { Checked, Operation } from "./operations.ts";

// When the dream's two agents are asked, and what they are shown.

const SECTION_BYTES = 16_000;
const ROUNDS_A_TASK = 20;
export const NIGHTS_OFFERED = 3;

/** Why the dream asks no agent, or null if it may. */
export function whyNoAgent(config: Config | null): string | null {
  if (!config) return "No agent was asked, since the configuration cannot be read.";
  if (!config.memory["dream-agent"]) return "No agent was asked, since memory.dream-agent is false.";
  return isTuned(reviewerOf(config)) ? "No agent is configured that can read, so only the fixed rules ran." : null;
}

/** Whether to stop starting the agent for the same news. A killed run records nothing, and would cost money every night. */
export const isOverdue = ({ books, today }: Draft): boolean =>
  books.unstudied && books.learnt !== null && daysBetween(books.learnt, today) >= NIGHTS_OFFERED;

function describe({ id, kind, text, fits, why, avoid, keeper, source, evidence, results }: Entry): string {
  const fields = {
    id,
    kind,
    text,
    fits,
    why,
    avoid,
    source: source.name,
    results: describeResults(results),
    evidence: evidence.map(describeEvidence).join("; "),
  };
  const filled = Object.entries(fields).filter(([, value]) => value !== "");
  return JSON.stringify({ ...Object.fromEntries(filled), ...(keeper && { person: true }) });
}

/** As many whole lines as fit, as data. */
function section(title: string, lines: string[]): string {
  let left = SECTION_BYTES;
  const shown = lines.filter((line) => {
    left -= byteLength(line) + 1;
    return left >= 0;
  });
  const rest = shown.length < lines.length ? `\n\n${lines.length - shown.length} older ones are not shown.` : "";
  return `## ${title}\n\n${fenced(shown.join("\n") || "None.")}${rest}`;
}

/** Keeps that went again, which an agent's lesson may still speak of as a gain. */
function undoneIn({ task, history }: TaskFacts): string[] {
  const { undone, reopened } = task.search;
  const lines = undone.slice(-ROUNDS_A_TASK).map(({ round, why }) => {
    const idea = history.find(({ number }) => number === round)?.idea ?? "";
    return `task ${task.id}, round ${round}: no evidence; kept, and then ${oneLine(describeUndoing(why), 300)}: ${oneLine(idea, 160)}`;
  });
  const unfair = `task ${task.id}, round ${listSome(reopened.map(String), ROUNDS_A_TASK)}: no evidence; judged against a keep that is gone, a bad seed or a shift`;
  return reopened.length > 0 ? [...lines, unfair] : lines;
}

export function studyPrompt(method: string, draft: Draft, ledgers: TaskFacts[]): string {
  const rounds = ledgers.flatMap((facts) => [
    ...undoneIn(facts),
    ...measuredIn(facts)
      .sort((a, b) => Math.abs(b.evidence.gain) - Math.abs(a.evidence.gain))
      .slice(0, ROUNDS_A_TASK)
      .map(({ round, evidence }) => `${describeEvidence(evidence)}; ${round.verdict}: ${oneLine(round.idea, 160)}`),
  ]);
  const newestIn = (place: Entry["place"]) => draft.in(place).reverse().map(describe);
  return [
    method,
    section("The inbox", newestIn("inbox")),
    section("Learnings", newestIn("learnings")),
    section("Standing rules", newestIn("active")),
    section("Measured rounds of the latest tasks", rounds),
  ].join("\n\n");
}

export function reviewPrompt(
  method: string,
  draft: Draft,
  proposals: { operation: Operation; checked: Extract<Checked, { kind: "valid" }> }[],
): string {
  const parts = proposals.map(({ operation, checked: { entry, evidence } }, at) => {
    const into = operation.op === "merge" ? draft.get(operation.into) : undefined;
    const lines = [
      JSON.stringify(operation),
      `The entry: ${describe(entry)}`,
      ...(into ? [`Into: ${describe(into)}`] : []),
      ...evidence.map((piece) => `From the ledger, ${describeEvidence(piece)}. Its idea: ${piece.idea}`),
    ];
    return `## Operation ${at + 1}\n\n${fenced(lines.join("\n"))}`;
  });
  return [method, ...parts].join("\n\n");
}
