import type { Evaluation } from "../config/schema.ts";
import { sameTestbed, validMetric } from "../records/measurement.ts";
import type { LedgerRecord, RecordOf } from "../records/records.ts";
import type { Search } from "../records/search.ts";
import { noiseOf, startBelief } from "../stats/belief.ts";
import { capped } from "../stats/sample.ts";
import type { TaskState } from "./state.ts";

// Records carry the belief that they led to, so a ledger reads the same when the statistics are improved.

export function startSearch({ noise }: Evaluation): Search {
  return {
    belief: startBelief(noise),
    runs: 0,
    claimRuns: 0,
    origin: null,
    pushes: [],
    ideaSeconds: 0,
    stopping: null,
    ending: null,
    pruneRuns: 0,
    unprunable: [],
    prunedRounds: [],
    revertedRounds: [],
    tries: 0,
    triedCommit: null,
    claim: null,
  };
}

/** `state` is the task before the record. */
export function searchAfter(state: TaskState, record: LedgerRecord): Search {
  const { search } = state;
  const { ending } = search;
  const ran = { ...search, runs: search.runs + 1 };
  switch (record.type) {
    case "repinned":
      return { ...startSearch(record.settings.evaluation), runs: search.runs, ideaSeconds: search.ideaSeconds };
    case "evaluator-approved":
      return { ...startSearch(record.evaluation), stopping: search.stopping };
    case "baseline":
      return record.belief ? afterBaseline(state, { ...ran, belief: record.belief }, record) : search;
    case "repeated":
      return {
        ...ran,
        belief: record.belief,
        origin: withRun(search.origin, record.commit, validMetric(record.measurement)),
      };
    case "round": {
      const evaluating = (record.measurement?.checks ?? []).reduce(
        (sum, { layer, seconds }) => sum + (layer === "L2" ? 0 : seconds),
        0,
      );
      const ideaSeconds = search.ideaSeconds + Math.max(0, record.spend.seconds - evaluating);
      return { ...ran, belief: record.belief ?? search.belief, ideaSeconds };
    }
    case "combined":
      return ran;
    case "reverted":
      return {
        ...ran,
        belief: record.belief ?? search.belief,
        revertedRounds: [...search.revertedRounds, record.round],
        unprunable: [...search.unprunable, ...keptWith(state, record.round).map(String)],
        // What was measured for a claim was of another commit.
        ending: null,
        stopping: search.stopping ?? ending?.reason ?? null,
      };
    case "stopping":
      return {
        ...search,
        stopping: record.reason,
        ending: ending && { ...ending, reason: ending.reason ?? record.reason },
      };
    case "resumed":
      return state.status === "done" || record.unstops ? { ...search, stopping: null } : search;
    case "ending":
      return {
        ...search,
        ending: {
          reason: record.reason,
          pairsWanted: record.pairs,
          pruned: false,
          inexact: false,
          trials: [],
          pairs: [],
          seedReaders: [],
        },
      };
    case "prune-run": {
      const unprunable = [...search.unprunable, ...record.conflicts];
      if (!record.trial || !ending) return { ...search, unprunable };
      return {
        ...ran,
        unprunable,
        pruneRuns: search.pruneRuns + 1,
        ending: { ...ending, trials: [...ending.trials, record.trial] },
      };
    }
    case "pruned": {
      const { without } = record.trial;
      const prunedRounds = [...search.prunedRounds, ...without.flatMap((round) => keptWith(state, Number(round)))];
      return {
        ...search,
        belief: record.belief,
        prunedRounds,
        unprunable: [...search.unprunable, ...without],
        ending: ending && { ...ending, pruned: true, trials: [] },
      };
    }
    case "claim-run": {
      if (!ending) return ran;
      const inexact = ending.inexact || belies(state, record);
      return {
        ...ran,
        claimRuns: search.claimRuns + 1,
        ending: { ...ending, inexact, pairs: [...ending.pairs, record.runs], seedReaders: record.seedReaders },
      };
    }
    case "concluded":
      if (!ending?.pairs.length) return { ...search, ending: null };
      return {
        ...search,
        belief: record.belief,
        ending: null,
        claim: record.claim,
        tries: search.tries + Number(!record.reached),
        triedCommit: state.head,
      };
    default:
      return search;
  }
}

/** The round, and those that were kept in one commit with it. */
function keptWith({ kept }: TaskState, round: number): number[] {
  const commit = kept.find(({ number }) => number === round)?.commit;
  return commit ? kept.filter((row) => row.commit === commit).map(({ number }) => number) : [round];
}

function belies({ search, head, incumbent }: TaskState, { runs, measurements }: RecordOf<"claim-run">): boolean {
  const again = measurements[runs.findIndex(({ commit }) => commit === head)];
  if (noiseOf(search.belief) !== 0 || !again || !incumbent || again.metric === null) return false;
  return sameTestbed(again.testbed, incumbent.testbed) && again.metric !== incumbent.metric;
}

function withRun(origin: Search["origin"], commit: string, value: number | null): Search["origin"] {
  if (origin?.commit !== commit || value === null) return origin;
  return { ...origin, runs: origin.runs + 1, mean: origin.mean + (capped(value) - origin.mean) / (origin.runs + 1) };
}

function afterBaseline(
  { head, tally, kept }: TaskState,
  search: Search,
  { commit, measurement, footprint }: RecordOf<"baseline">,
): Search {
  // Until something is kept, the tip is the starting point, whoever pushed it.
  if (tally.kept === 0) {
    return {
      ...search,
      ending: null,
      origin: { commit, runs: 1, mean: capped(measurement.metric ?? 0), seedReaders: footprint.seedReaders },
    };
  }
  // Runs from another testbed say nothing of this one's.
  if (commit === head) return { ...search, ending: search.ending && { ...search.ending, trials: [] } };

  const last = search.pushes.at(-1);
  const pushes =
    last?.after === head
      ? [...search.pushes.slice(0, -1), { ...last, after: commit }]
      : [...search.pushes, { before: head, after: commit }];
  // A person may have built on what was kept.
  return { ...search, pushes, ending: null, unprunable: kept.map(({ number }) => String(number)) };
}
