import { z } from "zod";
import type { Evaluation } from "../../config/schema.ts";
import { hardwareOf, type Measurement, sameTestbed, validMetric } from "../../records/measurement.ts";
import { causeSchema } from "../../records/reasons.ts";
import type { LedgerRecord, RecordOf } from "../../records/records.ts";
import {
  auditSchema,
  claimRunSchema,
  claimSchema,
  type Price,
  priceSchema,
  reductionSchema,
  type Undone,
  undoneSchema,
  withdrawalSchema,
} from "../../records/search.ts";
import { type Belief, beliefSchema, noiseOf, startBelief, stepsOf, usualValues } from "../../stats/belief.ts";
import { pairSchema } from "../../stats/claim.ts";
import { allEqual, capped, mean, sum } from "../../stats/sample.ts";

/** What a task with a metric knows, and how far it is with pruning and its claim. */
export const searchSchema = z.object({
  belief: beliefSchema,
  /** Evaluations so far, from which the next seed is made. */
  runs: z.int(),
  claimRuns: z.int(),
  /** The commit that the claim compares with, and what the search's runs of it gave. */
  origin: z
    .object({ commit: z.string(), mean: z.number(), varies: z.boolean(), seedReaders: z.array(z.string()) })
    .nullable(),
  /** Where people moved the branch after something was kept. */
  pushes: z.array(z.object({ before: z.string(), after: z.string() })),
  /** The time that rounds took beside their evaluation. */
  ideaSeconds: z.number(),
  /** Set when the search is to end early. */
  stopping: causeSchema.nullable(),
  /** Pruning and the claim, while they go on. Without a `cause`, as in a try at the target, the search may resume. */
  ending: z
    .object({
      cause: causeSchema.nullable(),
      pairsWanted: z.int(),
      pruned: z.boolean(),
      /** The evaluation was taken for exact, and the same commit has now given another number. */
      inexact: z.boolean(),
      pairs: z.array(
        z.object({
          seed: z.int(),
          hardware: z.string().optional(),
          runs: z.array(claimRunSchema.extend({ price: priceSchema })),
        }),
      ),
      /** Where the result reads the seed. */
      seedReaders: z.array(z.string()),
      /** The result's files are the baseline's. */
      unchanged: z.boolean(),
      /** Pairs have failed beside each other, so the rest go one at a time. */
      crowded: z.boolean().optional(),
    })
    .nullable(),
  /** The latest runs of this incumbent without some keeps. The branch may move to one of them. */
  reductions: z.array(reductionSchema.extend({ isCheck: z.boolean() })),
  /** The latest repeats of kept rounds, which the optimiser learns from. */
  repeated: z.array(z.object({ round: z.int(), value: z.number().nullable() })),
  pruneRuns: z.int(),
  /** Keeps that pruning must leave alone. */
  unprunable: z.array(z.string()),
  /** The rounds of each commit that holds several. */
  keptTogether: z.array(z.array(z.int())),
  /** Keeps that are no longer on the branch, in the order in which they went. */
  undone: z.array(undoneSchema),
  /** Rounds whose verdict says nothing of their idea, and those of them that the search is still to try again. */
  reopened: z.array(z.int()),
  retries: z.array(z.int()),
  /** Keeps far beyond anything that the task had seen, which nobody has reviewed. */
  jumps: z.array(z.int()),
  withdrawals: z.array(withdrawalSchema.extend({ by: z.int() })),
  audit: auditSchema.nullable(),
  /** Claims that did not confirm their gain. Each makes the next stricter. */
  failedClaims: z.int(),
  /** Tries at the target that failed, and the commit of the last. */
  tries: z.int(),
  triedCommit: z.string().nullable(),
  claim: claimSchema.nullable(),
  /** The pairs on `triedCommit`, if none gave a number on both sides. */
  failures: z.array(pairSchema),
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
    reductions: [],
    repeated: [],
    pruneRuns: 0,
    unprunable: [],
    keptTogether: [],
    undone: [],
    reopened: [],
    retries: [],
    jumps: [],
    withdrawals: [],
    audit: null,
    failedClaims: 0,
    tries: 0,
    triedCommit: null,
    claim: null,
    failures: [],
  };
}

interface Facts {
  head: string;
  incumbent: Measurement | null;
  /** Whether any round has been kept, and how many of those the branch still holds. */
  hasKeeps: boolean;
  held: number;
  isDone: boolean;
  /** Turns a score of the belief into the metric. */
  sign: 1 | -1;
  orders: RecordOf<"ordered">["order"][];
  /** How far the metric moves, if the record takes the task to other hardware. */
  movedBy: number;
}

const REDUCTIONS_KEPT = 30;
const REPEATS_KEPT = 100;

export function foldSearch(search: SearchState, record: LedgerRecord, facts: Facts): SearchState {
  const next = afterRecord(shifted(search, facts.movedBy), record, facts);
  // A combination's belief counts through the rounds that it decides.
  return "belief" in record && record.belief && record.type !== "combined" ? believing(next, record.belief) : next;
}

/** Scores that later ones are set against move with the hardware, or the move would look like a gain or a loss. */
function shifted(search: SearchState, by: number): SearchState {
  if (by === 0) return search;
  const { origin, repeated } = search;
  return {
    ...search,
    origin: origin && { ...origin, mean: capped(origin.mean + by) },
    repeated: repeated.map(({ round, value }) => ({ round, value: value === null ? null : capped(value + by) })),
  };
}

function believing(search: SearchState, belief: Belief): SearchState {
  const unfair = belief.unfair.filter(({ id }) => !search.reopened.includes(Number(id)));
  const hasShifted = belief.shifts.at(-1)?.by !== search.belief.shifts.at(-1)?.by;
  return {
    ...search,
    belief,
    reopened: [...search.reopened, ...unfair.map(({ id }) => Number(id))],
    retries: [...search.retries, ...unfair.flatMap(({ id, retry }) => (retry ? Number(id) : []))],
    // Pruning compares its runs with the level, so those from before a shift would mislead it.
    reductions: hasShifted ? search.reductions.filter(({ isCheck }) => isCheck) : search.reductions,
  };
}

function afterRecord(search: SearchState, record: LedgerRecord, facts: Facts): SearchState {
  const { ending } = search;
  const ran = { ...search, runs: search.runs + 1 };
  switch (record.type) {
    case "repinned":
      return { ...startSearch(record.settings.evaluation), runs: search.runs, ideaSeconds: search.ideaSeconds };
    case "evaluator-approved":
      return { ...startSearch(record.evaluation), stopping: search.stopping };
    case "baseline":
      return record.belief || record.gone ? afterBaseline(ran, record, facts) : ran;
    case "repeated":
      return { ...ran, origin: originAfter(search, record, facts), repeated: withRepeat(search, record) };
    case "round":
      return afterRound(withWithdrawal(ran, record), record);
    case "won":
      return withWithdrawal(search, record.round);
    case "combined":
      return ran;
    case "retry-failed":
      return { ...search, retries: search.retries.filter((round) => round !== record.round) };
    case "reverted":
      return afterRevert(ran, record, facts);
    case "stopping":
      return {
        ...search,
        stopping: record.cause,
        ending: ending && { ...ending, cause: ending.cause ?? record.cause },
      };
    case "resumed":
      if (record.unstops) return { ...search, stopping: null, ending: ending && { ...ending, cause: null } };
      return facts.isDone ? { ...search, stopping: null } : search;
    case "ending":
      return {
        ...search,
        ending: {
          cause: record.cause,
          pairsWanted: record.pairs,
          pruned: record.goesBack === true,
          inexact: false,
          pairs: [],
          seedReaders: [],
          unchanged: false,
        },
      };
    case "prune-run": {
      const { reduction, conflicts, isCheck = false } = record;
      const unprunable = isCheck ? search.unprunable : [...search.unprunable, ...conflicts];
      if (!reduction) return { ...search, unprunable };
      return {
        ...ran,
        pruneRuns: search.pruneRuns + Number(!isCheck),
        reductions: [...search.reductions, { ...reduction, isCheck }].slice(-REDUCTIONS_KEPT),
      };
    }
    case "pruned": {
      const { why } = record;
      const [first = [], ...later] = record.reduction.without.map((round) => keptWith(search, Number(round)));
      const laterWhy = why.code === "idle" ? why : ({ code: "with", round: first[0] ?? 0 } as const);
      return {
        ...withoutRounds(withoutRounds(search, first, why), later.flat(), laterWhy),
        ending: ending && { ...ending, pruned: ending.pruned || why.code === "idle" },
      };
    }
    case "claim-run":
      return ending ? afterClaimRun(ran, ending, record, facts) : ran;
    case "audited":
      return { ...search, audit: { commit: record.commit, review: record.review, problem: record.problem } };
    case "concluded":
      if (!ending?.pairs.length) return { ...search, ending: null };
      return {
        ...search,
        ending: null,
        claim: record.claim,
        failedClaims: search.failedClaims + Number(record.claim?.confirmed === false || record.failures !== undefined),
        failures: record.failures ?? [],
        tries: search.tries + Number(!record.reached),
        triedCommit: facts.head,
      };
    default:
      return search;
  }
}

function afterRound(search: SearchState, round: RecordOf<"round">): SearchState {
  const { number, measurement, spend, why, again } = round;
  const evaluating = sum((measurement?.checks ?? []).map(({ layer, seconds }) => (layer === "L2" ? 0 : seconds)));
  const counted = {
    ...search,
    ideaSeconds: search.ideaSeconds + Math.max(0, spend.seconds - evaluating - (round.sweep?.seconds ?? 0)),
    retries: search.retries.filter((retry) => retry !== again),
  };
  if (round.verdict !== "kept") return counted;
  const together = round.combined?.rounds ?? [];
  const isFirst = together.length > 1 && together[0] === number;
  const isUnreviewedJump = why.some((reason) => reason.code === "jump" && !reason.isReviewed);
  return {
    ...counted,
    reductions: [],
    keptTogether: isFirst ? [...search.keptTogether, together] : search.keptTogether,
    jumps: isUnreviewedJump ? [...search.jumps, number] : search.jumps,
  };
}

function withWithdrawal(search: SearchState, { withdrawal, number }: RecordOf<"round">): SearchState {
  if (!withdrawal || search.withdrawals.some(({ round }) => round === withdrawal.round)) return search;
  return { ...search, withdrawals: [...search.withdrawals, { ...withdrawal, by: number }] };
}

const withoutRounds = (search: SearchState, rounds: number[], why: Undone["why"]): SearchState => ({
  ...search,
  reductions: [],
  undone: [...search.undone, ...rounds.map((round) => ({ round, why }))],
  unprunable: [...search.unprunable, ...rounds.flatMap((round) => keptWith(search, round).map(String))],
});

function afterRevert(search: SearchState, record: RecordOf<"reverted">, { orders }: Facts): SearchState {
  const { round, also = [], reopened = [], retries = [] } = record;
  const order = orders.find((it) => it.kind === "revert" && it.round === round);
  const { by = "", reason = "", invalid = false } = order?.kind === "revert" ? order : {};
  const reverted = withoutRounds(search, [round], { code: invalid ? "invalid" : "asked", by, reason });
  return {
    ...withoutRounds(reverted, also, { code: "with", round }),
    reopened: [...new Set([...search.reopened, ...reopened])],
    retries: [...search.retries, ...retries],
    // A revert changes the incumbent, so the claim's runs no longer apply.
    ending: null,
    stopping: search.stopping ?? search.ending?.cause ?? null,
  };
}

function afterClaimRun(search: SearchState, ending: Ending, record: RecordOf<"claim-run">, facts: Facts): SearchState {
  const { measurements, seedReaders, unchanged = false } = record;
  const runs = record.runs.map((run, index) => ({ ...run, price: priceOf(measurements[index]) }));
  const [first] = measurements;
  return {
    ...search,
    claimRuns: search.claimRuns + 1,
    // Once the claim's runs have begun, the branch moves to no reduction.
    reductions: [],
    ending: {
      ...ending,
      inexact: ending.inexact || provesInexact(search, record, facts),
      pairs: [...ending.pairs, { seed: first?.seed ?? 0, hardware: first && hardwareOf(first.testbed), runs }],
      seedReaders,
      unchanged,
      ...(record.crowded && { crowded: true }),
    },
  };
}

const priceOf = (measurement: Measurement | undefined): Price => ({
  seconds: measurement?.checks.find(({ kind }) => kind === "run")?.seconds ?? null,
  memoryMb: measurement?.resources?.peakMemoryMb ?? null,
  gpuMemoryMb: measurement?.resources?.peakGpuMib ?? null,
});

/** The round, and those that were kept in one commit with it. */
export const keptWith = ({ keptTogether }: SearchState, round: number): number[] =>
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

function withRepeat({ repeated, belief }: SearchState, { measurement }: RecordOf<"repeated">): SearchState["repeated"] {
  const round = Number(belief.keeps.at(-1)?.id);
  return round ? [...repeated, { round, value: validMetric(measurement) }].slice(-REPEATS_KEPT) : repeated;
}

/** Odd runs have no part in the baseline's mean. */
function originAfter(
  { origin }: SearchState,
  { commit, belief }: RecordOf<"repeated">,
  { sign }: Facts,
): SearchState["origin"] {
  const values = usualValues(belief.incumbent);
  if (origin?.commit !== commit || values.length === 0) return origin;
  return { ...origin, mean: 0 + sign * mean(values), varies: origin.varies || !allEqual(values) };
}

function afterBaseline(
  search: SearchState,
  { commit, measurement, footprint, gone = [], reopened = [] }: RecordOf<"baseline">,
  { head, hasKeeps, held }: Facts,
): SearchState {
  // Until something is kept, the tip is the starting point, whoever pushed it.
  if (!hasKeeps) {
    const origin = { commit, mean: capped(measurement.metric ?? 0), varies: false, seedReaders: footprint.seedReaders };
    return { ...search, ending: null, origin };
  }
  // Runs from another testbed say nothing of this one's.
  if (commit === head) return { ...search, reductions: [] };

  const rest = withoutRounds(search, gone, { code: "pushed" });
  const last = search.pushes.at(-1);
  // With no keep left, all that the branch has beyond the baseline is people's work.
  const pushes =
    gone.length >= held && search.origin
      ? [{ before: search.origin.commit, after: commit }]
      : last?.after === head
        ? [...search.pushes.slice(0, -1), { ...last, after: commit }]
        : [...search.pushes, { before: head, after: commit }];
  // A person may have built on what was kept.
  return {
    ...rest,
    pushes,
    reopened: [...new Set([...search.reopened, ...reopened])],
    ending: null,
    unprunable: stepsOf(search.belief).map(({ id }) => id),
  };
}
