import { bullets, paragraphs, section, table } from "../../base/text/blocks.ts";
import { code, fenced, inline, listSome, oneLine, plural, tail } from "../../base/text/text.ts";
import { describeFailure, isFailure, passedOf } from "../../records/measurement.ts";
import { describeCause } from "../../records/reasons.ts";
import { type LedgerRecord, type RecordOf, type RoundSummary, summarise, verdictText } from "../../records/records.ts";
import { experimentBranch, ledgerBranch, shortSha } from "../../records/refs.ts";
import { inOrder, upcoming } from "../../state/parts/queue.ts";
import { formatLevel, spell, type TaskState } from "../../state/state.ts";
import { changesOf, fateOf } from "../parts/changes.ts";
import { meansOf, pairsSection } from "../parts/claim.ts";
import { worthLine } from "../parts/credit.ts";
import { changedLine, evidenceLine, reproduceSection } from "../parts/overview.ts";
import { describeBudget, phaseLine, spendLine } from "../parts/progress.ts";
import { failedSection, keptSection } from "../parts/round-tables.ts";
import { describeRequest, handleOf } from "../parts/steering.ts";
import { firstScreen } from "../pull.ts";

const timeOf = (at: string): string => `${at.slice(0, 10)} ${at.slice(11, 16)} UTC`;

/** What was tried, said and decided, in order. */
export function journalOf(task: TaskState, records: LedgerRecord[]): string {
  const entries = records.flatMap((record) => {
    const [title, ...parts] = entryOf(task, record);
    return title ? [`## ${title}`, `*${timeOf(record.at)}*`, ...parts] : [];
  });
  return paragraphs(`# Journal of task ${task.id}: ${inline(task.title)}`, ...entries);
}

/** A title and its paragraphs. Nothing for the records of the machinery. */
function entryOf(task: TaskState, record: LedgerRecord): string[] {
  const { metric } = task.settings.evaluation;
  switch (record.type) {
    case "started":
      return [`Started by ${inline(record.by)}`, `From ${inline(record.base.branch)} at ${shortSha(record.base.sha)}.`];
    case "baseline": {
      const { measurement, commit } = record;
      const score =
        metric && measurement.metric !== null && `${inline(metric)} ${formatLevel(task, measurement.metric)}`;
      return [`Measured ${shortSha(commit)}: ${score || passedOf(measurement)}`];
    }
    case "round":
      return roundEntry(task, record);
    case "guided": {
      const said = record.guidance.flatMap(({ author, text }) => [`From ${inline(author)}:`, fenced(text)]);
      return said.length > 0 ? ["Guidance", ...said] : [];
    }
    case "commanded":
      return [`Command from ${inline(record.by)}: ${inline(record.command)}`, `Answer: ${inline(record.reply, 1000)}`];
    case "refreshed":
      return [
        `A new plan: ${inline(record.reason)}`,
        `Summary: ${inline(record.summary, 2000)}`,
        bullets(record.ideas.map((idea) => `Try: ${inline(idea, 1500)}`)),
      ];
    case "drafted":
      return [
        "An evaluator was drafted",
        record.problem ? `Its proof failed: ${inline(record.problem, 1000)}` : "Its proof holds.",
      ];
    case "evaluator-approved":
      return [`The evaluator in ${shortSha(record.commit)} was approved`];
    case "intent-approved":
      return [`A new intent: ${inline(record.title)}`];
    case "built":
      return ["The project is built"];
    case "budgeted":
      return [`The budget is now ${inline(describeBudget(record.budget))}`];
    case "reverted":
      return [`Round ${record.round} was reverted`];
    case "pruned":
      return record.reduction.without.length > 0 ? [`Pruned: round ${listSome(record.reduction.without, 50)}`] : [];
    case "concluded": {
      if (!record.claim) return [];
      const { confirmed, seeds } = record.claim;
      const means = `From ${meansOf(record.claim).join(" to ")}, on ${plural(seeds, "fresh seed")}.`;
      return [confirmed ? "The gain was confirmed" : "No gain was confirmed", means];
    }
    case "ablated":
      return [`The result in ${shortSha(record.commit)} was ablated`];
    case "resumed":
      return ["Resumed"];
    case "paused":
      return [`Paused: ${inline(describeCause(record.cause))}`];
    case "blocked":
      return ["Blocked", `Why: ${inline(record.reason, 1000)}`];
    case "finished":
      return [`Finished: ${inline(describeCause(record.cause))}`];
    default:
      return [];
  }
}

function roundEntry(task: TaskState, round: RecordOf<"round">): string[] {
  const fate = fateOf(task, summarise(round));
  const later = round.verdict === "kept" && fate !== "kept" ? `, later ${fate}` : "";
  const facts = [
    `**Idea:** ${inline(round.idea)}`,
    round.hypothesis && `**Hypothesis:** ${inline(round.hypothesis, 500)}`,
    `**Result:** ${inline(round.reason, 1000)}`,
    worthLine(task, round.number),
    round.commit && `**Commit:** ${round.commit}`,
  ];
  const note = round.note.trim() === round.idea ? "" : round.note.trim();
  return [
    `Round ${round.number}: ${verdictText(round)}${later}`,
    bullets(facts.flatMap((fact) => fact || [])),
    note && fenced(note),
  ];
}

const LOG_BYTES = 1500;

interface Incident {
  kind: string;
  round?: number;
  reason: string;
  fix?: string;
  log?: string | undefined;
}

/** What went wrong, other than an idea that did not help. */
export function incidentsOf(task: TaskState, records: LedgerRecord[]): string {
  const incidents = records.flatMap((record) =>
    incidentsIn(record).map((incident) => ({ ...incident, at: record.at })),
  );
  const kinds = [...new Set(incidents.map(({ kind }) => kind))];
  return paragraphs(
    `# Incidents of task ${task.id}: ${inline(task.title)}`,
    table(
      ["Incident", "Times"],
      kinds.map((kind) => [kind, String(incidents.filter((incident) => incident.kind === kind).length)]),
    ) || `None, in ${plural(task.progress.rounds, "round")}.`,
    ...incidents.flatMap(({ kind, round, at, reason, fix, log }) => [
      `## ${kind}${round ? ` in round ${round}` : ""}`,
      `*${timeOf(at)}.* ${inline(reason, 1000)}`,
      fix && `**To fix:** ${inline(fix, 1000)}`,
      log?.trim() && fenced(tail(log, LOG_BYTES)),
    ]),
  );
}

function incidentsIn(record: LedgerRecord): Incident[] {
  switch (record.type) {
    case "round": {
      const { number: round, verdict, reason, measurement, repairs, requeued } = record;
      const repaired = repairs.map(({ crash, note }) => ({
        kind: "Repair",
        round,
        reason: `${crash} The agent: ${note}`,
      }));
      const kind = verdict === "crashed" ? "Crash" : verdict === "rejected" && "Rejected change";
      return [...repaired, ...(kind && !requeued ? [{ kind, round, reason, log: measurement?.failureLog }] : [])];
    }
    case "lost":
      return [{ ...record.fault, kind: "Lost job" }];
    case "released": {
      const kinds = { failed: "Failed attempt", waiting: "Wait for the provider", interrupted: "Interruption" };
      return record.fault ? [{ ...record.fault, kind: kinds[record.fault.kind] }] : [];
    }
    case "blocked":
      return [{ ...record, kind: "Block" }];
    case "order-failed":
      return [{ kind: "Failed order", reason: record.reason }];
    case "drafted":
      return record.problem === null ? [] : [{ kind: "Failed proof", reason: record.problem }];
    case "repeated":
    case "claim-run":
      return (record.type === "repeated" ? [record.measurement] : record.measurements).flatMap(
        ({ checks, seed, failureLog }) => {
          const failure = checks.find(isFailure);
          return failure
            ? [{ kind: "Failed rerun", reason: `On seed ${seed}, the ${describeFailure(failure)}.`, log: failureLog }]
            : [];
        },
      );
    default:
      return [];
  }
}

const RECAP_ROUNDS = 3;

/** All that a colleague, or another agent, needs to take the task over. */
export function handoffOf(task: TaskState, history: RoundSummary[], intent: string): string {
  const { id, base, steering } = task;
  const { head } = task.branch;
  const changes = changesOf(task, history);
  return paragraphs(
    `# Task ${id}: ${inline(task.title)}`,
    firstScreen(task, changes),
    section("The intent", fenced(intent)),
    keptSection(task, changes, String, Number.POSITIVE_INFINITY),
    failedSection(task, String),
    pairsSection(task),
    section(
      "Still open",
      bullets([
        ...steering.requests.map(
          (request) =>
            `${inline(spell(task, `approve ${handleOf(request)}`))} accepts ${inline(describeRequest(request), 400)}.`,
        ),
        ...task.steering.guidance.map(
          ({ author, text, pinned }) =>
            `${pinned ? "Pinned" : "Guidance"}, from ${inline(author)}: ${inline(text, 1500)}`,
        ),
        ...inOrder(task.queue.todos).map(({ text }) => `Queued: ${inline(text, 1500)}`),
      ]),
    ),
    reproduceSection(task),
    section(
      "Where it is",
      bullets([
        `The result: ${code(experimentBranch(id))} at ${shortSha(head)}, from ${code(base.branch)} at ${shortSha(base.sha)}.`,
        `Every brief, log and report: ${code(ledgerBranch(id))}.`,
        ...(task.issue === null ? [`Commands go to the latest task, so add ${code(`--task ${id}`)} to each.`] : []),
        ...(task.status === "done" ? [] : [inline(phaseLine(task), 600)]),
      ]),
    ),
  );
}

/** The hand-off in a few plain lines, for a person who comes back to a task. */
export function recapOf(task: TaskState): string {
  const changed = changedLine(task, changesOf(task));
  const [next, ...later] = upcoming(task.queue.todos);
  const latest = task.progress.recent.slice(-RECAP_ROUNDS).map((row) => {
    const score = row.metric === null ? "" : `, ${formatLevel(task, row.metric)}`;
    return `Round ${row.number}, ${fateOf(task, row)}${score}: ${oneLine(row.idea, 80)}`;
  });
  const lines = [
    oneLine(evidenceLine(task), 400),
    changed && `Changed: ${oneLine(changed, 400)}`,
    ...latest,
    task.stop && `It was ${task.status}: ${oneLine(task.stop.reason, 200)}`,
    next &&
      `Next in the queue: ${oneLine(next.text, 100)}${later.length > 0 ? ` (and ${plural(later.length, "more idea")})` : ""}`,
    `Spent: ${spendLine(task)}.`,
  ];
  return ["So far:", ...lines.filter(Boolean)].join("\n  ");
}
