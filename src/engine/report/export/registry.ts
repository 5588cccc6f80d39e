import { type Cell, toTsv } from "../../base/text/cells.ts";
import type { Measurement } from "../../records/measurement.ts";
import { type LedgerRecord, type RecordOf, summarise } from "../../records/records.ts";
import { shortSha } from "../../records/refs.ts";
import type { TaskState } from "../../state/state.ts";
import { baselineOf, bestOf, claimOf, oriented } from "../../state/values.ts";
import { changesOf } from "../parts/changes.ts";
import { fateOf } from "../parts/fate.ts";

/** A spreadsheet with more columns of other printed numbers helps nobody. The JSON has them all. */
const MAX_METRIC_COLUMNS = 50;

type Round = RecordOf<"round">;

export const roundsIn = (records: LedgerRecord[]): Round[] => records.filter((record) => record.type === "round");

/** The keys are a public contract, in this order. What is not known is null. */
const COLUMNS = [
  "round",
  "verdict",
  "outcome",
  "metric",
  "gain",
  "incumbent",
  "noise",
  "checksPassed",
  "idea",
  "hypothesis",
  "reason",
  "commit",
  "parent",
  "keptWith",
  "files",
  "linesAdded",
  "linesRemoved",
  "seed",
  "driver",
  "at",
  "seconds",
  "agentSeconds",
  "waitingSeconds",
  "setupSeconds",
  "evaluationSeconds",
  "reviewSeconds",
  "harnessSeconds",
  "usd",
  "tokens",
  "peakGpuMib",
  "meanGpuPercent",
] as const;

type Entry = Record<(typeof COLUMNS)[number], Cell | string[] | number[]> & { metrics: Measurement["metrics"] };

function entriesOf(task: TaskState, records: LedgerRecord[]): Entry[] {
  const rounds = roundsIn(records);
  // A gain that rounds share is given only for the first, so that the column can be summed.
  const gains = new Map(
    changesOf(task, rounds.map(summarise)).held.map(({ rounds, gain }) => [rounds[0].number, gain]),
  );
  return rounds.map((round) => {
    const summary = summarise(round);
    const { estimate } = summary;
    const { measurement, spend, phases, diff } = round;
    return {
      round: round.number,
      verdict: round.verdict,
      outcome: fateOf(task, summary),
      metric: summary.metric,
      gain: gains.get(round.number) ?? null,
      incumbent: estimate ? oriented(task.settings.evaluation, estimate.level) : null,
      noise: estimate?.noise ?? null,
      checksPassed: summary.passed ?? null,
      idea: round.idea,
      hypothesis: round.hypothesis,
      reason: round.reason,
      commit: round.commit,
      parent: round.parent,
      keptWith: summary.keptWith?.filter((other) => other !== round.number) ?? [],
      files: round.files,
      linesAdded: diff?.added ?? null,
      linesRemoved: diff?.removed ?? null,
      seed: measurement?.seed ?? null,
      driver: round.driver,
      at: round.at,
      seconds: spend.seconds,
      agentSeconds: phases?.agent ?? null,
      waitingSeconds: phases?.waiting ?? null,
      setupSeconds: phases?.setup ?? null,
      evaluationSeconds: phases?.evaluation ?? null,
      reviewSeconds: phases?.review ?? null,
      harnessSeconds: phases?.harness ?? null,
      usd: spend.usdUnknown ? null : spend.usd,
      tokens: spend.tokensUnknown ? null : spend.tokens,
      peakGpuMib: measurement?.resources?.peakGpuMib ?? null,
      meanGpuPercent: measurement?.resources?.meanGpuPercent ?? null,
      metrics: measurement?.metrics ?? {},
    };
  });
}

/** A header, and a row for each round in the order of their verdicts. */
export function registryRows(task: TaskState, records: LedgerRecord[]): Cell[][] {
  const entries = entriesOf(task, records);
  const names = [...new Set(entries.flatMap(({ metrics }) => Object.keys(metrics)))]
    .filter((name) => name !== task.settings.evaluation.metric)
    .slice(0, MAX_METRIC_COLUMNS);
  const rows = entries.map((entry) => [
    ...COLUMNS.map((column) => entry[column]).map((cell) => (Array.isArray(cell) ? cell.join(" ") : cell)),
    ...names.map((name) => (Object.hasOwn(entry.metrics, name) ? (entry.metrics[name] ?? null) : null)),
  ]);
  return [[...COLUMNS, ...names.map((name) => `metrics.${name}`)], ...rows];
}

export function registryJson(task: TaskState, records: LedgerRecord[]): string {
  const { metric = null, direction = null } = task.settings.evaluation;
  const about = { task: task.id, title: task.title, state: task.status, metric, direction };
  const result = { baseline: baselineOf(task), best: bestOf(task), claim: claimOf(task) };
  return `${JSON.stringify({ ...about, ...result, rounds: entriesOf(task, records) }, null, 2)}\n`;
}

/** The five columns of autoresearch's results.tsv, whose readers know only keep, discard, and a crash with a score of 0. */
export function autoresearchTsv(task: TaskState, records: LedgerRecord[]): string {
  const { metric } = task.settings.evaluation;
  const row = (commit: string, measurement: Measurement, status: string, description: string): Cell[] => {
    const score = metric ? measurement.metric : measurement.checks.filter(({ status }) => status === "passed").length;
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
    const status = fate === "kept" ? "keep" : fate === "crashed" ? "crash" : "discard";
    const remark = ["pruned", "reverted", "rejected"].includes(fate) ? ` (${fate})` : "";
    return [row(round.commit, round.measurement, status, together.map(({ idea }) => idea).join(" + ") + remark)];
  });
  const origin = task.search.origin?.commit ?? task.base.sha;
  const first = task.branch.baseline ? [row(origin, task.branch.baseline, "keep", "baseline")] : [];
  return toTsv([["commit", metric ?? "checks_passed", "memory_gb", "status", "description"], ...first, ...rows]);
}
