import { REPORT_FILE } from "../ledger/layout.ts";
import type { Contents, Entry } from "../ledger/ledger.ts";
import { describeRulings } from "../records/change.ts";
import { COMBINED_CURVES_FILE, CURVES_FILE } from "../records/curves.ts";
import { awaitsApproval, type LedgerRecord, type RecordOf, type WorkRecord } from "../records/records.ts";
import {
  ablationFolder,
  baselineFolder,
  candidateRef,
  draftFolder,
  revertFolder,
  runSetFolder,
} from "../records/refs.ts";
import { baselineObstacle } from "../report/advice.ts";
import { baselineReport, refreshReport, revertReport, roundReport } from "../report/evaluation.ts";
import { attemptReport } from "../report/parts/draft.ts";
import { endOfAblation } from "../search/ablation.ts";
import { notKept, settleCombination } from "../search/settle.ts";
import { foldAll } from "../state/fold.ts";
import { ablationAt } from "../state/parts/credit.ts";
import { buildsFirst, isUsableBaseline, type TaskState } from "../state/state.ts";

// What each kind of result adds to the remote: records, files, refs and the branch's new tip.

const logIn = (logs: Contents): string => String(logs["evaluation.log"] ?? "");

function roundEntry(task: TaskState, round: RecordOf<"round">, logs: Contents, log = logIn(logs)): Entry {
  const { number, commit, combined } = round;
  const records: LedgerRecord[] = [round];
  if (commit && awaitsApproval(round)) {
    const summary = describeRulings(round.rulings.filter(({ decision }) => decision === "needs-approval"));
    records.push({ type: "requested", at: round.at, request: { kind: "change", round: number, commit, summary } });
  }
  return {
    records,
    files: inFolder(runSetFolder(number), { ...logs, [REPORT_FILE]: roundReport(task, round, log) }),
    head: (round.verdict === "kept" && commit) || undefined,
    refs: {
      ...(commit && { [candidateRef(task.id, number)]: commit }),
      ...(combined && { [candidateRef(task.id, `${number}-first`)]: combined.first.commit }),
    },
  };
}

const adding = (entry: Entry, record: LedgerRecord): Entry => ({ ...entry, records: [...entry.records, record] });

/** A keep that the round withdrew is reverted, or else the task pauses for a person, in the same push. */
function withOrders(task: TaskState, { withdrawal, number, at }: RecordOf<"round">, entry: Entry): Entry {
  if (!withdrawal || task.status === "done" || task.search.withdrawals.some(({ round }) => round === withdrawal.round))
    return entry;
  const { round, reason, ruling } = withdrawal;
  if (ruling === "upheld")
    return adding(entry, {
      type: "ordered",
      at,
      order: { kind: "revert", by: "the reviewer", round, reason, invalid: true },
    });
  return ruling === "open" && task.status !== "blocked"
    ? adding(entry, { type: "paused", at, cause: { code: "withdrawal", round, by: number, reason } })
    : entry;
}

/** No later round can be judged while an invalid keep is on the branch, so a person has to take it out. */
function pausingIfInvalid(task: TaskState, { order: id, at }: RecordOf<"order-failed">, entry: Entry): Entry {
  const order = task.steering.orders.find((it) => it.id === id);
  const withdrawal =
    order?.kind === "revert" && order.invalid && task.search.withdrawals.find(({ round }) => round === order.round);
  if (!withdrawal || task.status !== "running") return entry;
  const { round, by, reason } = withdrawal;
  return adding(entry, { type: "paused", at, cause: { code: "withdrawal", round, by, reason } });
}

/** The rounds have had their own logs since they won. */
function combinationEntry(task: TaskState, made: RecordOf<"combined">, logs: Contents): Entry {
  const [record, ...rounds] = settleCombination(task, made);
  const { "evaluation.log": log = "", [CURVES_FILE]: curves = "", ...others } = logs;
  const entries = rounds.map((round) =>
    round.combined
      ? roundEntry(task, round, { ...others, "combined.log": log, [COMBINED_CURVES_FILE]: curves }, String(log))
      : roundEntry(task, round, {}),
  );
  const folder = record.apart ? measurementFolder(task, record) : undefined;
  return {
    records: [{ ...record, folder }, ...rounds],
    files: Object.assign(folder ? inFolder(folder, logs) : {}, ...entries.map(({ files }) => files)),
    head: entries.find(({ head }) => head)?.head,
    // A round that is given up keeps the ref that it has.
    refs: Object.assign({}, ...entries.filter((_, index) => rounds[index]?.combined).map(({ refs }) => refs)),
  };
}

const measurementFolder = ({ search }: TaskState, { type }: WorkRecord): string =>
  `measurements/${String(search.runs).padStart(4, "0")}-${type}`;

export function entryOf(task: TaskState, record: WorkRecord, logs: Contents): Entry {
  const filed = (folder: string, more: Contents = {}, head?: string): Entry => ({
    records: [record],
    files: inFolder(folder, { ...logs, ...more }),
    head,
  });
  const located = (runs: RecordOf<"repeated" | "claim-run" | "prune-run">): Entry => {
    const folder = measurementFolder(task, runs);
    return { ...filed(folder), records: [{ ...runs, folder }] };
  };
  switch (record.type) {
    case "round":
      return withOrders(task, record, roundEntry(task, record, logs));
    case "won": {
      const meanwhile = notKept(task, record.round, { code: "waiting" });
      return withOrders(task, record.round, { ...roundEntry(task, meanwhile, logs), records: [record] });
    }
    case "combined":
      return combinationEntry(task, record, logs);
    case "baseline":
      return baselineEntry(task, record, logs);
    case "refreshed":
      return filed(planFolder(task.ladder.refreshes + 1), { [REPORT_FILE]: refreshReport(record) });
    case "reverted":
      return filed(revertFolder(record), { [REPORT_FILE]: revertReport(record, logIn(logs)) }, record.commit);
    case "clarified":
      return filed(`${draftFolder(attemptOf(task))}/intent-${task.lanes.works}`, { "INTENT.md": record.intent });
    case "drafted":
      return draftEntry(task, record, logs);
    case "build-planned":
      return filed("build", {}, record.commit);
    case "built":
      return filed("build", { "summary.md": record.summary }, record.commit);
    case "order-failed":
      return pausingIfInvalid(task, record, filed(`orders/${record.order}`));
    case "retry-failed":
      return { records: [record] };
    case "audited":
      return filed(measurementFolder(task, record));
    case "repeated":
    case "claim-run":
      return located(record);
    case "ablation-run": {
      const { number, runs } = ablationAt(task.credit, record.commit);
      const folder = `${ablationFolder(number)}/runs-from-${runs.length + 1}`;
      // The order ends in the same push, so that whoever waits for it starts no other work.
      return {
        ...filed(folder),
        records: [{ ...record, folder }, ...endOfAblation(foldAll(task, [record]), record.at)],
      };
    }
    case "pruned":
      return filed(measurementFolder(task, record), {}, record.reduction.commit);
    case "prune-run": {
      const { commit = task.branch.head } = record.reduction ?? {};
      // The job that adopts the commit may be on another machine, so it gets a ref.
      const refs = commit === task.branch.head ? {} : { [candidateRef(task.id, `prune-${task.search.runs}`)]: commit };
      return { ...located(record), refs };
    }
  }
}

const planFolder = (number: number): string => `plans/${String(number).padStart(3, "0")}`;

const attemptOf = ({ draft }: TaskState): number => (draft?.attempts ?? 0) + 1;

function draftEntry(task: TaskState, drafted: RecordOf<"drafted">, logs: Contents): Entry {
  const { at, commit, problem } = drafted;
  const proven = problem === null ? commit : null;
  const report = attemptReport(drafted, task.draft?.intent ?? "");
  return {
    records: proven ? [drafted, { type: "requested", at, request: { kind: "evaluator", commit: proven } }] : [drafted],
    files: inFolder(draftFolder(attemptOf(task)), { ...logs, [REPORT_FILE]: report }),
    head: proven ?? undefined,
    refs: commit ? { [candidateRef(task.id, `draft-${attemptOf(task)}`)]: commit } : {},
  };
}

function baselineEntry(task: TaskState, baseline: RecordOf<"baseline">, logs: Contents): Entry {
  const folder = baselineFolder(task.branch);
  const records: LedgerRecord[] = [{ ...baseline, folder }];
  if (!isUsableBaseline(task, baseline.measurement) && !buildsFirst(task))
    records.push({ type: "blocked", at: baseline.at, ...baselineObstacle(baseline.measurement) });
  const report = baselineReport(task, baseline, logIn(logs));
  return { records, files: inFolder(folder, { ...logs, [REPORT_FILE]: report }) };
}

function inFolder(folder: string, files: Contents): Contents {
  return Object.fromEntries(
    Object.entries(files).flatMap(([name, text]) => (text === "" ? [] : [[`${folder}/${name}`, text]])),
  );
}
