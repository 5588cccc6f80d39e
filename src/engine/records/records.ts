import { z } from "zod";
import { obstacleSchema } from "../base/errors.ts";
import { listSome, oneLine } from "../base/text/text.ts";
import { budgetSchema } from "../config/schema.ts";
import { settingsSchema, workSettingsSchema } from "../config/settings.ts";
import { pointSchema } from "../config/tune-space.ts";
import { beliefSchema, levelOf, noiseOf, undoingSchema } from "../stats/belief.ts";
import { pairSchema } from "../stats/claim.ts";
import { ABLATION_RECORDS } from "./ablation.ts";
import { BOOTSTRAP_RECORDS } from "./bootstrap.ts";
import { allowanceSchema, type Spend, spendSchema } from "./budget.ts";
import { diffSchema, rulingSchema, traceSchema } from "./change.ts";
import { deniedSchema } from "./denied.ts";
import { announcementSchema, holderSchema, waitSchema } from "./lease.ts";
import {
  allPassed,
  footprintSchema,
  measurementSchema,
  phasesSchema,
  reviewSchema,
  rewrittenIn,
} from "./measurement.ts";
import { memoryUseSchema } from "./memory.ts";
import { filed, leased, record, sha, time } from "./parts.ts";
import { causeSchema, isByScore, reasonSchema, verdictSchema, withoutReviews } from "./reasons.ts";
import { auditSchema, claimRunSchema, claimSchema, reductionSchema, withdrawalSchema } from "./search.ts";
import { STEERING_RECORDS } from "./steering.ts";
import { STOP_CODES } from "./stop.ts";
import { sweepSchema } from "./sweep.ts";

const PUBLISHING_RECORDS = [
  record("turn-taken", {}),
  record("turn-ended", { turn: z.int() }),
  /** Null if the comment has been deleted. */
  record("status-posted", { comment: z.number().nullable() }),
  record("notice-posted", { key: z.string() }),
  record("acknowledged", { key: z.string() }),
  record("runner-missed", { key: z.string() }),
] as const;

export const FORMAT = 2;

export const baseSchema = z.object({ branch: z.string(), sha });

export const faultSchema = z.object({
  /** `waiting` is a provider's limit or outage, which passes by itself. `interrupted` is nobody's failure. */
  kind: z.enum(["failed", "waiting", "interrupted"]),
  ...obstacleSchema.shape,
  /** When the provider said that its limit resets. */
  resetAt: time.optional(),
});

/** A person asked for it, a person's own agent did, it is part of the agent's plan, a round suggested it, or a round's change met a conflict. */
const todoSource = z.enum(["person", "agent", "plan", "round", "conflict"]);
export const todoSchema = z.object({
  id: z.int(),
  text: z.string(),
  source: todoSource,
  /** The idea alone, where `text` goes on to tell of a conflict. */
  wish: z.string().optional(),
  /** How many rounds were given it and chose something else. */
  passes: z.int().optional(),
});

const pin = { base: baseSchema, head: sha, settings: settingsSchema, budget: budgetSchema };

export const roundSchema = record("round", {
  ...leased,
  number: z.int(),
  verdict: verdictSchema,
  why: z.array(reasonSchema),
  /** `why` in words, for people who read the ledger. */
  reason: z.string(),
  idea: z.string(),
  note: z.string(),
  hypothesis: z.string().nullable(),
  driver: z.string(),
  /** The queued idea that it tried. */
  todo: todoSchema.nullable(),
  /** The queued idea that it was given and did not try, as it stays in the queue. */
  passedOver: todoSchema.optional(),
  followUps: z.array(z.string()),
  trials: z.array(z.object({ command: z.string(), ending: z.string(), seconds: z.number() })),
  /** The incumbent that the candidate was built on. */
  parent: sha,
  commit: sha.nullable(),
  files: z.array(z.string()),
  leftOut: z.array(z.string()),
  /** Its own change, if that was measured. */
  diff: diffSchema.optional(),
  /** Set if it won. */
  trace: traceSchema.optional(),
  measurement: measurementSchema.nullable(),
  /** Its run on other hardware, if `measurement` is that of a second run on the task's own. */
  firstRun: measurementSchema.optional(),
  guidance: z.array(z.string()),
  /** The start of each piece of that guidance, and what the agent said it did about it. */
  responses: z.array(z.object({ author: z.string(), text: z.string(), response: z.string().nullable() })).default([]),
  rulings: z.array(rulingSchema).default([]),
  /** What the sandbox kept from its agent and its runs. */
  denied: z.array(deniedSchema).optional(),
  /** The order that it carried out. */
  order: z.int().optional(),
  /** The earlier round whose change it tried again. */
  again: z.int().optional(),
  /** The discarded round whose candidate it continued. */
  buildsOn: z.int().optional(),
  sweep: sweepSchema.optional(),
  /** The trees that it measured: the candidate's last, and before it those that crashed and were repaired. */
  trees: z.array(sha).default([]),
  /** What each repair was for, and what the agent said of it. */
  repairs: z.array(z.object({ crash: z.string(), note: z.string() })).default([]),
  briefBytes: z.int(),
  review: reviewSchema.optional(),
  belief: beliefSchema.optional(),
  parameters: pointSchema.optional(),
  memory: memoryUseSchema.optional(),
  phases: phasesSchema.optional(),
  /**
   * Set when it won on an incumbent that moved meanwhile, and was measured again. `first` is its own first run.
   * Several `rounds` share one `commit` and `measurement`, and so one gain.
   */
  combined: z
    .object({
      rounds: z.array(z.int()),
      first: z.object({ parent: sha, commit: sha, metric: z.number().nullable() }),
    })
    .optional(),
  /** Its change conflicted with a newer incumbent, so its idea went back into the queue. */
  requeued: z.boolean().optional(),
  /** It scored what the incumbent did, to the digit. */
  noEffect: z.boolean().optional(),
  withdrawal: withdrawalSchema.optional(),
});

export const recordSchema = z.discriminatedUnion("type", [
  record("started", {
    task: z.string(),
    title: z.string(),
    by: z.string(),
    issue: z.int().nullable(),
    /** The login that a hosted app writes under, so that jobs know its comments as ours. */
    bot: z.string().nullable(),
    /** The id of the event that added the label. */
    labelling: z.number().optional(),
    labelledAt: time.optional(),
    issueDigest: z.string().optional(),
    ...pin,
  }),
  /** The task moved to a newer base and configuration before anything was compared. */
  record("repinned", pin),
  record("queued", { text: z.string(), source: todoSource }),
  record("unqueued", { todo: z.int() }),
  /** The repository's budget for the day is spent. */
  record("deferred", { until: time, reason: z.string() }),
  record("waiting", { wait: waitSchema }),
  record("leased", { lease: z.string(), allowance: allowanceSchema, withoutAgent: z.boolean().optional() }),
  /** What an attempt had spent when it was killed, found later on its runner. It comes out of the lease `against`. */
  record("charged", { lease: z.string(), spend: spendSchema, against: z.string() }),
  /** The lease's job ended without a word. */
  record("lost", { lease: z.string(), fault: faultSchema }),
  record("taken", { lease: z.string(), ...holderSchema.omit({ at: true }).shape }),
  record("released", { lease: z.string(), spend: spendSchema, fault: faultSchema.nullable() }),
  /** The experiment branch's tip, measured: first as the baseline, and again whenever a person has pushed to it. */
  record("baseline", {
    ...leased,
    ...filed,
    commit: sha,
    measurement: measurementSchema,
    footprint: footprintSchema,
    belief: beliefSchema.optional(),
    /** The kept rounds that the push took out or replaced, and the rounds that had lost to them. */
    gone: z.array(z.int()).optional(),
    reopened: z.array(z.int()).optional(),
  }),
  record("repeated", { ...leased, ...filed, commit: sha, measurement: measurementSchema, belief: beliefSchema }),
  /** A lease begins a run that the other lanes may need too. */
  record("measuring", { lease: z.string(), subject: z.string() }),
  /** An incumbent's run on other hardware than the task's own. Its cost is part of the lease's. */
  record("reference-run", { lease: z.string(), ...filed, commit: sha, measurement: measurementSchema }),
  record("stopping", { cause: causeSchema }),
  /** `goesBack`: a claim has failed, and an earlier state of the branch may get one. */
  record("ending", { cause: causeSchema.nullable(), pairs: z.int(), goesBack: z.boolean().optional() }),
  /** A run without some keeps. It `isCheck` if it looks into a surprise, and is otherwise part of the pruning. */
  record("prune-run", {
    ...leased,
    ...filed,
    conflicts: z.array(z.string()),
    reduction: reductionSchema.nullable(),
    isCheck: z.boolean().optional(),
    belief: beliefSchema.optional(),
  }),
  record("pruned", { ...leased, reduction: reductionSchema, why: undoingSchema, belief: beliefSchema }),
  /** The search meant to try a round's change again, and could not. An `idea` goes into the queue, for the agent to redo. */
  record("retry-failed", { ...leased, round: z.int(), reason: z.string(), idea: z.string().optional() }),
  record("claim-run", {
    ...leased,
    ...filed,
    runs: z.array(claimRunSchema),
    measurements: z.array(measurementSchema),
    seedReaders: z.array(z.string()),
    unchanged: z.boolean().optional(),
    /** This pair, or one that ran beside it, failed in a way that the others may have caused. */
    crowded: z.boolean().optional(),
  }),
  record("audited", { ...leased, ...auditSchema.shape }),
  record("concluded", {
    claim: claimSchema.nullable(),
    /** The pairs, if none of them gave a number on both sides, so that there is no claim. */
    failures: z.array(pairSchema).optional(),
    reached: z.boolean(),
    belief: beliefSchema,
  }),
  roundSchema,
  record("announced", { lease: z.string(), ...announcementSchema.shape }),
  /** A round that won on an incumbent which has moved. It is recorded as a round once it has been measured again. */
  record("won", { ...leased, round: roundSchema, gain: z.number() }),
  /** Waiting winners, measured together on the incumbent. `apart`: they failed, and each is to be measured alone. */
  record("combined", {
    ...leased,
    ...filed,
    ...roundSchema.pick({ verdict: true, why: true, reason: true, parent: true, commit: true }).shape,
    ...roundSchema.pick({ measurement: true, review: true, belief: true, trace: true }).shape,
    rounds: z.array(z.int()),
    conflicts: z.array(z.int()),
    apart: z.boolean(),
  }),
  record("reconfigured", { settings: workSettingsSchema, outputs: z.array(z.string()).optional() }),
  record("budgeted", { budget: budgetSchema, byHand: z.boolean().optional() }),
  record("paused", { cause: causeSchema }),
  /** `resultWaits`: a runner holds a finished result that it could not push. */
  record("blocked", { ...obstacleSchema.shape, resultWaits: z.boolean().optional() }),
  record("resumed", {
    by: z.string(),
    labelling: z.number().optional(),
    repin: z.enum(["fresh", "work"]).optional(),
    /** It takes back the end that the task was on its way to. */
    unstops: z.boolean().optional(),
  }),
  record("finished", { cause: causeSchema }),
  /** A person has moved the branch of a finished task, so its claim is no longer about the tip. */
  record("branch-moved", { commit: sha }),
  record("pull-opened", { number: z.int(), url: z.string() }),
  record("pull-readied", {}),
  record("pull-drafted", {}),
  record("check-posted", { folder: z.string(), url: z.string() }),
  ...ABLATION_RECORDS,
  ...BOOTSTRAP_RECORDS,
  ...STEERING_RECORDS,
  ...PUBLISHING_RECORDS,
]);

/** A line of the history: what the brief, the tune driver, the chart and `status` need of every round. */
export const summarySchema = z.object({
  number: z.int(),
  verdict: verdictSchema,
  metric: z.number().nullable(),
  commit: sha.nullable(),
  briefBytes: z.int(),
  idea: z.string(),
  /** Whether every check passed, so that the metric can be trusted. */
  valid: z.boolean(),
  parameters: pointSchema.optional(),
  memory: memoryUseSchema.optional(),
  sweep: sweepSchema.pick({ conditions: true, runs: true }).optional(),
  /** How often the evaluation was run for it. */
  runs: z.int().optional(),
  /** Shortened ids of the incumbent, and of the trees that were measured on it. */
  tried: z.object({ on: z.string(), trees: z.array(z.string()) }).optional(),
  hypothesis: z.string().optional(),
  /** The first few that a keep changed. */
  files: z.array(z.string()).optional(),
  trace: traceSchema.omit({ overwritten: true }).optional(),
  /** How many checks passed, if it was measured. */
  passed: z.int().optional(),
  /** What the search believed after it, with higher as better. `gained` is by all keeps so far. */
  estimate: z.object({ level: z.number(), noise: z.number().nullable(), gained: z.number() }).optional(),
  seconds: z.number().optional(),
  /** Missing if it is unknown. */
  usd: z.number().optional(),
  /** The rounds that share its commit, itself included. */
  keptWith: z.array(z.int()).optional(),
  requeued: z.boolean().optional(),
  buildsOn: z.int().optional(),
  again: z.int().optional(),
  /** The incumbent's estimated score, as its verdict compared them. */
  against: z.number().optional(),
  /** Set if it ran on other hardware than the task's own: how much more the incumbent scored there, if that is known. */
  offset: z.number().nullable().optional(),
  /** The start of the reason, where that is more than a score. */
  cause: z.string().optional(),
  /** Why its run was stopped early. */
  stopped: z.enum(STOP_CODES).optional(),
});

export type LedgerRecord = z.infer<typeof recordSchema>;
export type RecordOf<Type extends LedgerRecord["type"]> = Extract<LedgerRecord, { type: Type }>;
/** The records that end a lease with a result. */
export type WorkRecord = Exclude<Extract<LedgerRecord, { spend: Spend }>, RecordOf<"charged" | "released">>;
export const isWork = (record: LedgerRecord): record is WorkRecord =>
  "spend" in record && record.type !== "charged" && record.type !== "released";
export type Fault = z.infer<typeof faultSchema>;
export type Todo = z.infer<typeof todoSchema>;
export type RoundSummary = z.infer<typeof summarySchema>;

export function summarise(round: RecordOf<"round">): RoundSummary {
  const { number, verdict, commit, briefBytes, idea, measurement, parameters, memory, belief, spend, combined } = round;
  const { sweep } = round;
  const level = belief ? levelOf(belief) : null;
  const valid = measurement !== null && allPassed(measurement);
  // Once `outputs` names the files, the same change can be measured.
  const trees = rewrittenIn(measurement).length > 0 ? [] : round.trees;
  const tried = { on: briefId(round.parent), trees: trees.map(briefId) };
  return {
    number,
    verdict,
    metric: measurement?.metric ?? null,
    commit,
    briefBytes,
    idea,
    valid,
    parameters,
    memory,
    sweep: sweep && { conditions: sweep.conditions, runs: sweep.runs },
    runs:
      (sweep?.runs ?? 0) +
      Number(round.firstRun !== undefined) +
      (combined ? 2 + round.repairs.length : Math.max(round.trees.length, measurement ? 1 : 0)),
    tried,
    hypothesis: round.hypothesis ? oneLine(round.hypothesis, 300) : undefined,
    files: verdict === "kept" ? round.files.slice(0, 5).map((path) => oneLine(path, 80)) : undefined,
    trace: verdict === "kept" && round.trace ? { marks: round.trace.marks, erases: round.trace.erases } : undefined,
    passed: measurement?.checks.filter(({ status }) => status === "passed").length,
    estimate: belief && level !== null ? { level, noise: noiseOf(belief), gained: belief.gain } : undefined,
    seconds: spend.seconds,
    usd: spend.usdUnknown ? undefined : spend.usd,
    keptWith: verdict === "kept" && combined && combined.rounds.length > 1 ? combined.rounds : undefined,
    requeued: round.requeued,
    buildsOn: round.buildsOn,
    again: round.again,
    against: round.why.findLast((reason) => reason.code === "score")?.level,
    offset: round.why.find((reason) => reason.code === "elsewhere")?.offset,
    cause:
      oneLine(withoutReviews(round.why.filter((reason) => reason.code === "no-effect" || !isByScore([reason]))), 160) ||
      undefined,
    stopped: measurement?.stopped?.code,
  };
}

/** What a round is called if its agent named no idea. */
export const unnamedIdea = (round: number): string => `Round ${round}`;

export const briefId = (id: string): string => id.slice(0, 16);

export const awaitsApproval = ({ commit, rulings }: RecordOf<"round">): boolean =>
  commit !== null && rulings.some(({ decision }) => decision === "needs-approval");

/** A round's verdict, as its report and its check run name it. */
export function verdictText({ number, verdict, requeued, combined }: RecordOf<"round">): string {
  const others = verdict === "kept" ? (combined?.rounds.filter((round) => round !== number) ?? []) : [];
  if (requeued) return "requeued";
  return others.length > 0 ? `kept with round ${listSome(others.map(String))}` : verdict;
}
