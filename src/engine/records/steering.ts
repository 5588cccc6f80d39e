import { z } from "zod";
import { beliefSchema } from "../stats/belief.ts";
import { measurementSchema } from "./measurement.ts";
import { leased, record, sha, time } from "./parts.ts";
import { causeSchema } from "./reasons.ts";

export const guidanceSchema = z.object({
  /** Names one version of the text, so that an edit during a round still reaches the next. */
  id: z.string(),
  /** The comment that it comes from. */
  source: z.string().optional(),
  author: z.string(),
  text: z.string(),
  at: time,
  pinned: z.boolean().optional(),
  place: z.object({ file: z.string(), line: z.int().nullable(), hunk: z.string() }).optional(),
});

/** How far each list of comments has been read: its highest id, its latest change, and its length. */
export const cursorsSchema = z.record(z.string(), z.object({ id: z.number(), at: time, count: z.int().default(0) }));

/** For each comment of a writer: a hash of its text, and of each command in it that has run. */
export const heardSchema = z.record(z.string(), z.object({ text: z.string(), commands: z.array(z.string()) }));

/** Work that a person asked for. It comes before the next ordinary round. */
export const orderSchema = z.discriminatedUnion("kind", [
  /** `invalid`: its gain was not real, so it goes even if later keeps have to go with it. */
  z.object({
    kind: z.literal("revert"),
    by: z.string(),
    round: z.int(),
    reason: z.string().optional(),
    invalid: z.boolean().optional(),
  }),
  /** `approved`: the change needed a writer's approval, and this is it. */
  z.object({ kind: z.literal("revisit"), by: z.string(), round: z.int(), approved: z.boolean() }),
  z.object({ kind: z.enum(["plan", "research"]), by: z.string(), topic: z.string() }),
  /** `by` is null if spare hours pay for it. It ends after `seconds` at the latest, and with `ends` the task then finishes. */
  z.object({
    kind: z.literal("ablate"),
    by: z.string().nullable(),
    seeds: z.int(),
    keeps: z.int(),
    seconds: z.number(),
    /** A person's own word lets it go past the task's hours. */
    pastBudget: z.boolean().optional(),
    ends: causeSchema.optional(),
  }),
]);

/** What waits for `approve`. */
export const requestSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("intent"), digest: z.string() }),
  z.object({ kind: z.literal("change"), round: z.int(), commit: sha, summary: z.string() }),
  z.object({ kind: z.literal("evaluator"), commit: sha }),
]);

export const replySchema = z.object({ by: z.string(), command: z.string(), ok: z.boolean(), reply: z.string() });

export const STEERING_RECORDS = [
  record("guided", {
    guidance: z.array(guidanceSchema),
    /** Sources whose guidance no longer holds. */
    withdrawn: z.array(z.string()).optional(),
    heard: heardSchema.optional(),
    cursors: cursorsSchema,
  }),
  /** What the command changes follows in records of its own. `comment` is null on the command line. */
  record("commanded", {
    ...replySchema.shape,
    key: z.string(),
    comment: z.object({ source: z.string(), thread: z.int() }).nullable(),
  }),
  record("ordered", { order: orderSchema }),
  record("order-failed", { ...leased, order: z.int(), reason: z.string() }),
  record("reverted", {
    ...leased,
    order: z.int(),
    round: z.int(),
    commit: sha,
    measurement: measurementSchema,
    belief: beliefSchema.optional(),
    /** Later keeps that went with it. */
    also: z.array(z.int()).optional(),
    /** The rounds that lost to it, and those rounds that the search is to try again. */
    reopened: z.array(z.int()).optional(),
    retries: z.array(z.int()).optional(),
  }),
  /** The agent studied the history and wrote a new plan. `order` is null when the ladder asked for it. */
  record("refreshed", {
    ...leased,
    order: z.int().nullable(),
    reason: z.string(),
    summary: z.string(),
    ideas: z.array(z.string()),
  }),
  record("requested", { request: requestSchema }),
  /** Without `by`, the request lapsed. */
  record("settled", { request: z.int(), by: z.string().optional() }),
  record("intent-approved", { title: z.string(), text: z.string(), digest: z.string().nullable() }),
  /** The label was added while the task ran, so that event must not resume it later. */
  record("labelled", { labelling: z.number() }),
  record("pin-checked", {}),
] as const;
export type Guidance = z.infer<typeof guidanceSchema>;
export type Cursors = z.infer<typeof cursorsSchema>;
