import { type Cell, toTsv } from "../../base/text/cells.ts";
import { countPassed, type Measurement } from "../../records/measurement.ts";
import { type LedgerRecord, type RecordOf, type RoundSummary, summarise } from "../../records/records.ts";
import { shortSha } from "../../records/refs.ts";
import { type Credit, creditOf } from "../../search/credit.ts";
import { baselineOf, bestOf, claimOf, oriented, type TaskState } from "../../state/state.ts";
import { fateOf } from "../parts/changes.ts";

/** A spreadsheet with more columns of other printed numbers helps nobody. The JSON has them all. */
const MAX_METRIC_COLUMNS = 50;

type Round = RecordOf<"round">;

export const roundsIn = (records: LedgerRecord[]): Round[] => records.filter((record) => record.type === "round");

interface Row {
  task: TaskState;
  round: Round;
  summary: RoundSummary;
  credit: Credit | null;
}

/** The keys are a public contract, in this order. What is not known is written as null. */
const COLUMNS: Record<string, (row: Row) => Cell | string[] | number[] | undefined> = {
  round: ({ round }) => round.number,
  verdict: ({ round }) => round.verdict,
  outcome: ({ task, summary }) => fateOf(task, summary),
  metric: ({ summary }) => summary.metric,
  gain: ({ credit }) => credit?.gain,
  incumbent: ({ task, summary: { estimate } }) => estimate && oriented(task.settings.evaluation, estimate.level),
  noise: ({ summary }) => summary.estimate?.noise,
  checksPassed: ({ summary }) => summary.passed,
  idea: ({ round }) => round.idea,
  hypothesis: ({ round }) => round.hypothesis,
  reason: ({ round }) => round.reason,
  commit: ({ round }) => round.commit,
  parent: ({ round }) => round.parent,
  keptWith: ({ round, summary }) => summary.keptWith?.filter((other) => other !== round.number) ?? [],
  files: ({ round }) => round.files,
  linesAdded: ({ round }) => round.diff?.added,
  linesRemoved: ({ round }) => round.diff?.removed,
  seed: ({ round }) => round.measurement?.seed,
  driver: ({ round }) => round.driver,
  at: ({ round }) => round.at,
  seconds: ({ round }) => round.spend.seconds,
  agentSeconds: ({ round }) => round.phases?.agent,
  waitingSeconds: ({ round }) => round.phases?.waiting,
  setupSeconds: ({ round }) => round.phases?.setup,
  evaluationSeconds: ({ round }) => round.phases?.evaluation,
  reviewSeconds: ({ round }) => round.phases?.review,
  harnessSeconds: ({ round }) => round.phases?.harness,
  usd: ({ round: { spend } }) => (spend.usdUnknown ? null : spend.usd),
  tokens: ({ round: { spend } }) => (spend.tokensUnknown ? null : spend.tokens),
  peakGpuMib: ({ round }) => round.measurement?.resources?.peakGpuMib,
  meanGpuPercent: ({ round }) => round.measurement?.resources?.meanGpuPercent,
  gainLow: ({ credit }) => credit?.low,
  gainHigh: ({ credit }) => credit?.high,
  gainSource: ({ credit }) => credit?.source,
};

function entriesOf(task: TaskState, records: LedgerRecord[]) {
  return roundsIn(records).map((round) => {
    const credit = creditOf(task, round.number);
    // A gain that rounds share is given only for the first, so that the column can be summed.
    const row = { task, round, summary: summarise(round), credit: credit?.rounds[0] === round.number ? credit : null };
    const cells = Object.fromEntries(Object.entries(COLUMNS).map(([name, of]) => [name, of(row) ?? null]));
    return { cells, metrics: round.measurement?.metrics ?? {} };
  });
}

/** A header, and a row for each round in the order of their verdicts. */
export function registryRows(task: TaskState, records: LedgerRecord[]): Cell[][] {
  const entries = entriesOf(task, records);
  const names = [...new Set(entries.flatMap(({ metrics }) => Object.keys(metrics)))]
    .filter((name) => name !== task.settings.evaluation.metric)
    .slice(0, MAX_METRIC_COLUMNS);
  const rows = entries.map((entry) => [
    ...Object.values(entry.cells).map((cell) => (Array.isArray(cell) ? cell.join(" ") : cell)),
    ...names.map((name) => (Object.hasOwn(entry.metrics, name) ? (entry.metrics[name] ?? null) : null)),
  ]);
  return [[...Object.keys(COLUMNS), ...names.map((name) => `metrics.${name}`)], ...rows];
}

export function registryJson(task: TaskState, records: LedgerRecord[]): string {
  const { metric = null, direction = null } = task.settings.evaluation;
  const about = { task: task.id, title: task.title, state: task.status, metric, direction };
  const result = { baseline: baselineOf(task), best: bestOf(task), claim: claimOf(task) };
  const rounds = entriesOf(task, records).map(({ cells, metrics }) => ({ ...cells, metrics }));
  return `${JSON.stringify({ ...about, ...result, rounds }, null, 2)}\n`;
}

/** The five columns of autoresearch's results.tsv, whose readers know only keep, discard, and a crash with a score of 0. */
export function autoresearchTsv(task: TaskState, records: LedgerRecord[]): string {
  const { metric } = task.settings.evaluation;
  const row = (commit: string, measurement: Measurement, status: string, description: string): Cell[] => {
    const score = metric ? measurement.metric : countPassed(measurement);
    const mib = measurement.metrics.peak_vram_mb ?? measurement.resources?.peakGpuMib ?? 0;
    const gb = Number((mib / 1024).toFixed(1));
    return [
      shortSha(commit),
      ...(score === null || status === "crash" ? [0, 0, "crash"] : [score, gb, status]),
      description,
    ];
  };
  const rounds = roundsIn(records);
  const rows = rounds.flatMap((round) => {
    const summary = summarise(round);
    const fate = fateOf(task, summary);
    const together = summary.keptWith
      ? rounds.filter(
          ({ number }) => summary.keptWith?.includes(number) && fateOf(task, { ...summary, number }) === fate,
        )
      : [round];
    if (!round.commit || !round.measurement || fate === "requeued" || together[0] !== round) return [];
    const status = fate === "kept" || fate === "overwritten" ? "keep" : fate === "crashed" ? "crash" : "discard";
    const remark = ["pruned", "reverted", "overwritten", "rejected"].includes(fate) ? ` (${fate})` : "";
    return [row(round.commit, round.measurement, status, together.map(({ idea }) => idea).join(" + ") + remark)];
  });
  const origin = task.search.origin?.commit ?? task.base.sha;
  const first = task.branch.baseline ? [row(origin, task.branch.baseline, "keep", "baseline")] : [];
  return toTsv([["commit", metric ?? "checks_passed", "memory_gb", "status", "description"], ...first, ...rows]);
}
