import { formatGain, uncertaintyOf } from "../base/text/numbers.ts";
import { plural } from "../base/text/text.ts";
import { type Measurement, passedOf } from "../records/measurement.ts";
import { wasClosed } from "../records/reasons.ts";
import { type LedgerRecord, type RecordOf, verdictText } from "../records/records.ts";
import { baselineFolder, CLAIM_FOLDER, draftFolder, revertFolder, runSetFolder } from "../records/refs.ts";
import type { Notice, Owed, UnpostedCheck } from "./parts/publishing.ts";
import { bestOf, buildsFirst, formatLevel, isUsableBaseline, type TaskState } from "./state.ts";

/** What GitHub is owed for a record. `state` is the task before it. */
export function owedFor(state: TaskState, record: LedgerRecord): Owed {
  if (state.issue === null) return { notice: null, check: null };
  const check = checkFor(state, record);
  return {
    notice: noticeFor(state, record, state.issue),
    check: check && { ...check, name: `Loopwright ${check.name}` },
  };
}

function noticeFor({ status, steering, records }: TaskState, record: LedgerRecord, thread: number): Notice | null {
  const { at } = record;
  switch (record.type) {
    case "runner-missed":
      return { kind: "no-runner", key: record.key, thread, at };
    case "paused":
      // Of all pauses, only this one is not a person's own doing.
      return record.cause.code === "withdrawal"
        ? { kind: "stop", record: records, key: `stop-${records}`, thread, at }
        : null;
    case "blocked":
    case "finished":
      // The person who closed or merged needs no comment to tell them so.
      if (status === "done" || (record.type === "finished" && wasClosed(record.cause))) return null;
      return { kind: "stop", record: records, key: `stop-${records}`, thread, at };
    case "requested": {
      const { kind } = record.request;
      const request = steering.requestsMade + 1;
      // Once a person has been called, the status comment lists the rest. A draft blocks the task, which has its own notice.
      if (kind === "evaluator" || steering.requests.some((it) => it.kind === kind)) return null;
      return { kind: "request", request, key: `request-${request}`, thread, at };
    }
    case "order-failed": {
      const order = steering.orders.find(({ id }) => id === record.order);
      const command = `/loop ${order?.kind ?? ""} ${order && "round" in order ? order.round : ""}`.trim();
      return { kind: "refusal", command, reply: record.reason, key: `order-${record.order}`, thread, at };
    }
    case "commanded": {
      const { key, comment, ok, command, reply } = record;
      return comment && !ok ? { kind: "refusal", command, reply, key, thread: comment.thread, at } : null;
    }
    default:
      return null;
  }
}

/** What a measurement of the branch's tip is of. Once something is kept, the tip is no longer the baseline. */
export function titleOfTip({ progress, branch }: TaskState, { commit }: RecordOf<"baseline">): string {
  if (progress.tally.kept === 0) return "Baseline";
  return commit === branch.head ? "The incumbent again" : "After a person's commit";
}

function checkFor(state: TaskState, record: LedgerRecord): UnpostedCheck | null {
  const { settings } = state;
  const { head, baselines } = state.branch;
  const { rounds } = state.progress;
  const scoreOf = (measurement: Measurement | null) =>
    measurement && measurement.metric !== null
      ? `${settings.evaluation.metric} ${formatLevel(state, measurement.metric)}`
      : measurement && (!settings.evaluation.metric || buildsFirst(state))
        ? passedOf(measurement)
        : null;
  switch (record.type) {
    case "round": {
      const { number, verdict, commit, measurement } = record;
      const kept = verdict === "kept" ? commit : null;
      // Of rounds that are kept together, the first has already become the incumbent.
      const best = typeof measurement?.metric === "number" && commit !== head ? bestOf(state) : null;
      const isElsewhere = record.why.some(({ code }) => code === "elsewhere");
      const against = isElsewhere
        ? " (on other hardware)"
        : best === null
          ? ""
          : ` (${kept ? "was" : "incumbent"} ${formatLevel(state, best)})`;
      const title =
        [`Round ${number}: ${verdictText(record)}`, scoreOf(measurement)].filter(Boolean).join(", ") + against;
      return { folder: runSetFolder(number), name: `round ${number}`, title, head: kept ?? head, good: kept !== null };
    }
    case "baseline": {
      const good = isUsableBaseline(state, record.measurement);
      const failure = buildsFirst(state) ? "none yet, so the project is built first" : "failed";
      const subject = titleOfTip(state, record);
      const title = `${subject}: ${good ? (scoreOf(record.measurement) ?? "measured") : failure}`;
      return {
        folder: baselineFolder(state.branch),
        name: baselines === 0 ? "baseline" : `${subject === "Baseline" ? "baseline" : "measurement"} ${baselines + 1}`,
        title,
        head: record.commit,
        good,
      };
    }
    case "reverted": {
      const title = `Without round ${record.round}: ${scoreOf(record.measurement) ?? "measured"}`;
      return {
        folder: revertFolder(record),
        name: `revert of round ${record.round}`,
        title,
        head: record.commit,
        good: true,
      };
    }
    case "drafted": {
      const attempt = (state.draft?.attempts ?? 0) + 1;
      const good = record.problem === null;
      const title = `Draft ${attempt}: its proof ${good ? "holds" : "failed"}`;
      return {
        folder: draftFolder(attempt),
        name: `evaluator draft ${attempt}`,
        title,
        head: (good && record.commit) || head,
        good,
      };
    }
    case "concluded": {
      if (!record.claim) return null;
      const good = record.claim.confirmed;
      const { gain, seeds, worse } = record.claim;
      const uncertainty = uncertaintyOf(record.claim);
      const title = good
        ? `Gain of ${formatGain(gain, uncertainty)} confirmed on ${plural(seeds, "fresh seed")}`
        : `No gain confirmed: ${worse ? `the result is worse by ${formatGain(0 - gain, uncertainty)}` : `the difference is ${formatGain(gain, uncertainty)}`}`;
      return { folder: CLAIM_FOLDER, name: `claim after round ${rounds}`, title, head, good };
    }
    default:
      return null;
  }
}
