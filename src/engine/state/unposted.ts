import { plural } from "../base/text/cut.ts";
import { formatEstimate, formatMetric } from "../base/text/number.ts";
import type { Measurement } from "../records/measurement.ts";
import { passedOf } from "../records/measurement.ts";
import type { LedgerRecord } from "../records/records.ts";
import { verdictText } from "../records/records.ts";
import { baselineFolder, CLAIM_FOLDER, revertFolder, runSetFolder } from "../records/refs.ts";
import { buildsFirst, isUsableBaseline } from "./build.ts";
import { draftFolder } from "./draft.ts";
import type { TaskState, UnpostedCheck } from "./state.ts";
import { bestOf, formatLevel } from "./values.ts";

const MAX_UNPOSTED = 100;

/** The reports that have no check run yet. `state` is the task before the record. */
export function unpostedAfter(state: TaskState, record: LedgerRecord): UnpostedCheck[] {
  if (record.type === "check-posted") return state.unposted.filter(({ folder }) => folder !== record.folder);
  const check = state.issue === null ? null : checkFor(state, record);
  return check
    ? [...state.unposted, { ...check, name: `Loopwright ${check.name}` }].slice(-MAX_UNPOSTED)
    : state.unposted;
}

function checkFor(state: TaskState, record: LedgerRecord): UnpostedCheck | null {
  const { head, baselines, rounds, settings } = state;
  const scoreOf = (measurement: Measurement | null) =>
    measurement && measurement.metric !== null
      ? `${settings.evaluation.metric} ${formatMetric(measurement.metric)}`
      : measurement && (!settings.evaluation.metric || buildsFirst(state))
        ? passedOf(measurement)
        : null;
  switch (record.type) {
    case "round": {
      const { number, verdict, commit, measurement } = record;
      const kept = verdict === "kept" ? commit : null;
      // Of rounds that are kept together, the first has already become the incumbent.
      const best = typeof measurement?.metric === "number" && commit !== head ? bestOf(state) : null;
      const against = best === null ? "" : ` (${kept ? "was" : "incumbent"} ${formatLevel(state, best)})`;
      const title =
        [`Round ${number}: ${verdictText(record)}`, scoreOf(measurement)].filter(Boolean).join(", ") + against;
      return { folder: runSetFolder(number), name: `round ${number}`, title, head: kept ?? head, good: kept !== null };
    }
    case "baseline": {
      const good = isUsableBaseline(state, record.measurement);
      const failure = buildsFirst(state) ? "none yet, so the project is built first" : "failed";
      const title = `Baseline: ${good ? (scoreOf(record.measurement) ?? "measured") : failure}`;
      return {
        folder: baselineFolder(state),
        name: baselines > 0 ? `baseline ${baselines + 1}` : "baseline",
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
      const { gain, seeds } = record.claim;
      const title = good
        ? `Gain of ${formatEstimate(gain)} confirmed on ${plural(seeds, "fresh seed")}`
        : `No gain confirmed: the difference is ${formatEstimate(gain)}`;
      return { folder: CLAIM_FOLDER, name: `claim after round ${rounds}`, title, head, good };
    }
    default:
      return null;
  }
}
