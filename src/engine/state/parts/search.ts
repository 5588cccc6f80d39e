import { z } from "zod";
import type { Evaluation } from "../../config/schema.ts";
import { type Measurement, sameTestbed, validMetric } from "../../records/measurement.ts";
import { causeSchema } from "../../records/reasons.ts";
import type { LedgerRecord, RecordOf } from "../../records/records.ts";
import { claimRunSchema, claimSchema, reductionSchema } from "../../records/search.ts";
import { beliefSchema, noiseOf, startBelief, stepsOf } from "../../stats/belief.ts";
import { capped } from "../../stats/sample.ts";

/** What a task with a metric knows, and how far it is with pruning and its claim. */
export const searchSchema = z.object({
  belief: beliefSchema,
  /** Evaluations so far, from which the next seed is made. */
  runs: z.int(),
  claimRuns: z.int(),
  /** The commit that the claim compares with, and the search's runs of it. */
  origin: z
    .object({ commit: z.string(), runs: z.int(), mean: z.number(), seedReaders: z.array(z.string()) })
    .nullable(),
  /** Where people moved the branch after something was kept. */
  pushes: z.array(z.object({ before: z.string(), after: z.string() })),
  /** The time that rounds took beside their evaluation. */
  ideaSeconds: z.number(),
  /** Set when the search is to end early. */
  stopping: causeSchema.nullable(),
  /** Pruning and the claim, while they go on. Without a `cause` it is a try at the target, and the search may resume. */
  ending: z
    .object({
      cause: causeSchema.nullable(),
      pairsWanted: z.int(),
      pruned: z.boolean(),
      /** The evaluation was taken for exact, and the same commit has now given another number. */
      inexact: z.boolean(),
      reductions: z.array(reductionSchema),
      pairs: z.array(z.array(claimRunSchema)),
      /** Where the result reads the seed. */
      seedReaders: z.array(z.string()),
    })
    .nullable(),
  pruneRuns: z.int(),
  /** Keeps that pruning must leave alone. */
  unprunable: z.array(z.string()),
  /** The rounds of each commit that holds several. */
  keptTogether: z.array(z.array(z.int())),
  prunedRounds: z.array(z.int()),
  /** Keeps that a person had undone. */
  revertedRounds: z.array(z.int()),
  /** Tries at the target that failed, and the commit of the last. */
  tries: z.int(),
  triedCommit: z.string().nullable(),
  claim: claimSchema.nullable(),
});

export type SearchState = z.infer<typeof searchSchema>;
export type Ending = NonNullable<SearchState["ending"]>;

// Records carry the belief that they led to, so a ledger reads the same when the statistics are improved.

export function startSearch({ noise }: Evaluation): SearchState {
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
    keptTogether: [],
    prunedRounds: [],
    revertedRounds: [],
    tries: 0,
    triedCommit: null,
    claim: null,
  };
}

interface Facts {
  head: string;
  incumbent: Measurement | null;
  hasKeeps: boolean;
  isDone: boolean;
}

export function foldSearch(search: SearchState, record: LedgerRecord, facts: Facts): SearchState {
  const { ending } = search;
  const ran = { ...search, runs: search.runs + 1 };
  switch (record.type) {
    case "repinned":
      return { ...startSearch(record.settings.evaluation), runs: search.runs, ideaSeconds: search.ideaSeconds };
    case "evaluator-approved":
      return { ...startSearch(record.evaluation), stopping: search.stopping };
    case "baseline":
      return record.belief ? afterBaseline({ ...ran, belief: record.belief }, record, facts) : search;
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
      const together = record.verdict === "kept" ? (record.combined?.rounds ?? []) : [];
      const isFirst = together.length > 1 && together[0] === record.number;
      const keptTogether = isFirst ? [...search.keptTogether, together] : search.keptTogether;
      return { ...ran, belief: record.belief ?? search.belief, ideaSeconds, keptTogether };
    }
    case "combined":
      return ran;
    case "reverted":
      return {
        ...ran,
        belief: record.belief ?? search.belief,
        revertedRounds: [...search.revertedRounds, record.round],
        unprunable: [...search.unprunable, ...keptWith(search, record.round).map(String)],
        // A revert changes the incumbent, so the claim's runs no longer apply.
        ending: null,
        stopping: search.stopping ?? ending?.cause ?? null,
      };
    case "stopping":
      return {
        ...search,
        stopping: record.cause,
        ending: ending && { ...ending, cause: ending.cause ?? record.cause },
      };
    case "resumed":
      return facts.isDone || record.unstops ? { ...search, stopping: null } : search;
    case "ending":
      return {
        ...search,
        ending: {
          cause: record.cause,
          pairsWanted: record.pairs,
          pruned: false,
          inexact: false,
          reductions: [],
          pairs: [],
          seedReaders: [],
        },
      };
    case "prune-run": {
      const unprunable = [...search.unprunable, ...record.conflicts];
      if (!record.reduction || !ending) return { ...search, unprunable };
      return {
        ...ran,
        unprunable,
        pruneRuns: search.pruneRuns + 1,
        ending: { ...ending, reductions: [...ending.reductions, record.reduction] },
      };
    }
    case "pruned": {
      const { without } = record.reduction;
      const prunedRounds = [...search.prunedRounds, ...without.flatMap((round) => keptWith(search, Number(round)))];
      return {
        ...search,
        belief: record.belief,
        prunedRounds,
        unprunable: [...search.unprunable, ...without],
        ending: ending && { ...ending, pruned: true, reductions: [] },
      };
    }
    case "claim-run": {
      if (!ending) return ran;
      const inexact = ending.inexact || provesInexact(search, record, facts);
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
        triedCommit: facts.head,
      };
    default:
      return search;
  }
}

/** The round, and those that were kept in one commit with it. */
const keptWith = ({ keptTogether }: SearchState, round: number): number[] =>
  keptTogether.find((rounds) => rounds.includes(round)) ?? [round];

/** Whether an evaluation that was taken for exact has given the incumbent another number. */
function provesInexact(
  search: SearchState,
  { runs, measurements }: RecordOf<"claim-run">,
  { head, incumbent }: Facts,
): boolean {
  const again = measurements[runs.findIndex(({ commit }) => commit === head)];
  if (noiseOf(search.belief) !== 0 || !again || !incumbent || again.metric === null) return false;
  return sameTestbed(again.testbed, incumbent.testbed) && again.metric !== incumbent.metric;
}

function withRun(origin: SearchState["origin"], commit: string, value: number | null): SearchState["origin"] {
  if (origin?.commit !== commit || value === null) return origin;
  return { ...origin, runs: origin.runs + 1, mean: origin.mean + (capped(value) - origin.mean) / (origin.runs + 1) };
}

function afterBaseline(
  search: SearchState,
  { commit, measurement, footprint }: RecordOf<"baseline">,
  { head, hasKeeps }: Facts,
): SearchState {
  // Until something is kept, the tip is the starting point, whoever pushed it.
  if (!hasKeeps) {
    return {
      ...search,
      ending: null,
      origin: { commit, runs: 1, mean: capped(measurement.metric ?? 0), seedReaders: footprint.seedReaders },
    };
  }
  // Runs from another testbed say nothing of this one's.
  if (commit === head) return { ...search, ending: search.ending && { ...search.ending, reductions: [] } };

  const last = search.pushes.at(-1);
  const pushes =
    last?.after === head
      ? [...search.pushes.slice(0, -1), { ...last, after: commit }]
      : [...search.pushes, { before: head, after: commit }];
  // A person may have built on what was kept.
  return { ...search, pushes, ending: null, unprunable: stepsOf(search.belief).map(({ id }) => id) };
}
