import { formatSeconds } from "../duration.ts";
import { foldAll } from "../fold.ts";
import type { Measurement, Review } from "../measurement.ts";
import { describeUse } from "../memory/use.ts";
import type { RecordOf } from "../records.ts";
import { baselineFolder, revertFolder, runSetFolder } from "../refs.ts";
import type { Spend } from "../spend.ts";
import type { TaskState } from "../state.ts";
import { listSome, tail } from "../text/cut.ts";
import { code, fenced, inline } from "../text/inert.ts";
import { formatMetric } from "../text/number.ts";
import { passedOf } from "../verdict.ts";
import { artifactList } from "./artifacts.ts";
import { caveatsOf, planLine, selfReportedLine } from "./claim.ts";
import { costLine } from "./progress.ts";

const LOG_BYTES = 6000;
const MAX_CHECK_ROWS = 40;
const MAX_GUIDANCE_ROWS = 50;

export const paragraphs = (...parts: (string | false | null | undefined)[]): string =>
  `${parts.filter(Boolean).join("\n\n")}\n`;

export function table(header: string[], rows: string[][]): string {
  if (rows.length === 0) return "";
  return [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

/** The report of a round, kept in the ledger and shown in its check run. */
export function roundReport(task: TaskState, round: RecordOf<"round">, log: string): string {
  return paragraphs(
    `## Round ${round.number}: ${round.verdict}`,
    `**Result:** ${inline(round.reason, 1000)}`,
    `**Idea**, from ${inline(round.driver)}: ${inline(round.idea)}`,
    round.hypothesis && `**Hypothesis:** ${inline(round.hypothesis, 500)}`,
    round.todo && `**From the queue:** ${inline(round.todo.text)}`,
    round.commit && `**Commit:** ${round.commit}, changing ${listSome(round.files.map(code), 10)}`,
    round.leftOut.length > 0 && `**Left out of the commit:** ${listSome(round.leftOut.map(code), 10)}`,
    round.measurement && measurementTables(round.measurement),
    round.measurement && task.footprint.selfReported && inline(selfReportedLine(task), 600),
    round.review?.findings.map((finding) => `- ${inline(describeFinding(finding), 800)}`).join("\n"),
    table(
      ["Trial run", "Ending", "Time"],
      round.trials.map(({ command, ending, seconds }) => [code(command), inline(ending), formatSeconds(seconds)]),
    ),
    table(
      ["Policy", "Files", "Decision"],
      round.rulings.map(({ action, paths, decision, why }) => [
        action,
        listSome(paths.map(code), 5),
        `${decision}: ${inline(why)}`,
      ]),
    ),
    round.repairs
      .map(({ crash, note }) => `- **Repair** after a crash. ${inline(crash, 400)} The agent: ${inline(note, 400)}`)
      .join("\n"),
    table(
      ["Guidance given", "What the agent says it did"],
      round.responses
        .slice(0, MAX_GUIDANCE_ROWS)
        .map(({ author, text, response }) => [
          `From ${inline(author)}: ${inline(text, 200)}`,
          response ? inline(response) : "It did not say.",
        ]),
    ),
    round.responses.length > MAX_GUIDANCE_ROWS &&
      `And ${round.responses.length - MAX_GUIDANCE_ROWS} more, in the round's brief.`,
    artifactList(round.measurement?.artifacts, runSetFolder(round.number)),
    round.memory && describeUse(round.memory),
    round.note.trim() !== round.idea && round.note && `### The agent's note\n\n${fenced(round.note)}`,
    logTail(round.measurement?.failureLog || log),
    footer(round.spend, round.measurement),
  );
}

export function baselineReport(task: TaskState, baseline: RecordOf<"baseline">, log: string): string {
  const { measurement } = baseline;
  const after = foldAll(task, [baseline]);
  const { metric } = task.settings.evaluation;
  return paragraphs(
    "## Baseline",
    `**Result:** ${metric ? `${inline(metric)} ${formatMetric(measurement.metric)}` : passedOf(measurement)}.`,
    `**Commit:** ${baseline.commit}${baseline.commit === task.head ? "" : ", which a person pushed"}`,
    measurementTables(measurement),
    [planLine(after), ...caveatsOf(after)]
      .filter(Boolean)
      .map((line) => `- ${inline(line, 600)}`)
      .join("\n"),
    artifactList(measurement.artifacts, baselineFolder(task)),
    logTail(measurement.failureLog || log),
    footer(baseline.spend, measurement),
  );
}

export function revertReport(reverted: RecordOf<"reverted">, log: string): string {
  const { round, commit, measurement, spend } = reverted;
  return paragraphs(
    `## Without round ${round}`,
    `**Commit:** ${commit}`,
    measurementTables(measurement),
    artifactList(measurement.artifacts, revertFolder(reverted)),
    logTail(log),
    footer(spend, measurement),
  );
}

export function refreshReport({ reason, summary, ideas, spend }: RecordOf<"refreshed">): string {
  const list = ideas.map((idea, index) => `${index + 1}. ${inline(idea, 1500)}`).join("\n");
  return paragraphs("## A new plan", `**Why:** ${inline(reason)}.`, inline(summary, 2000), list, footer(spend, null));
}

function measurementTables({ checks, metrics }: Measurement): string {
  const rows = checks
    .slice(0, MAX_CHECK_ROWS)
    .map(({ layer, kind, name, status, detail, seconds }) => [
      layer,
      `${kind} ${code(name)}`,
      status === "passed" || status === "skipped"
        ? `${status}${detail && `: ${inline(detail)}`}`
        : `**${status}**: ${inline(detail)}`,
      seconds > 0 ? formatSeconds(seconds) : "",
    ]);
  const numbers = Object.entries(metrics).map(([name, value]) => [code(name), formatMetric(value)]);
  return paragraphs(table(["Layer", "Check", "Result", "Time"], rows), table(["Reported", "Value"], numbers)).trimEnd();
}

const logTail = (log: string): string => log.trim() && `### The end of the log\n\n${fenced(tail(log, LOG_BYTES))}`;

export const describeFinding = ({ file, line, message }: Review["findings"][number]): string =>
  `${file ? `${file}${line ? `:${line}` : ""}: ` : ""}${message}`;

function footer(spend: Spend, measurement: Measurement | null): string {
  const cost = costLine(spend) && ` Spent: ${costLine(spend)}.`;
  if (!measurement) return inline(`Took ${formatSeconds(spend.seconds)}.${cost}`);
  const { gpus, gpuDriver, cpu, memoryGb, sandbox } = measurement.testbed;
  const hardware = [...gpus, gpuDriver && `driver ${gpuDriver}`, cpu, `${memoryGb} GB`].filter(Boolean).join(", ");
  return inline(
    `Took ${formatSeconds(spend.seconds)} on ${hardware}.${cost} Seed ${measurement.seed}. Sandbox: ${sandbox}.`,
    800,
  );
}
