import { z } from "zod";
import { time } from "../../records/parts.ts";
import type { LedgerRecord, RecordOf } from "../../records/records.ts";
import {
  cursorsSchema,
  type Guidance,
  guidanceSchema,
  heardSchema,
  orderSchema,
  replySchema,
  requestSchema,
} from "../../records/steering.ts";

export const steeringSchema = z.object({
  /** Guidance that is pinned, or that no finished round has been given yet. */
  guidance: z.array(guidanceSchema),
  cursors: cursorsSchema,
  heard: heardSchema,
  /** Commands that are older than the label belong to no task. */
  since: time.nullable(),
  /** The newest guidance, which a bare `pin` refers to. */
  latest: guidanceSchema.nullable(),
  replies: z.array(replySchema),
  orders: z.array(orderSchema.and(z.object({ id: z.int() }))),
  requests: z.array(requestSchema.and(z.object({ id: z.int(), at: time }))),
  requestsMade: z.int(),
  /** A hash of the issue as a writer last approved it. */
  issueDigest: z.string().nullable(),
  intentsApproved: z.int(),
  budgetByHand: z.boolean(),
  /** Set from a resume until the default branch has been looked at. */
  repinDue: z.enum(["fresh", "work"]).nullable(),
});

export type Steering = z.infer<typeof steeringSchema>;
export type Order = Steering["orders"][number];
export type OrderOf<Kind extends Order["kind"]> = Order & { kind: Kind };
export type Request = Steering["requests"][number];

const REPLIES_SHOWN = 5;
const MAX_REQUESTS = 200;

export function startSteering({ labelledAt, issueDigest }: RecordOf<"started">): Steering {
  return {
    guidance: [],
    cursors: {},
    heard: {},
    since: labelledAt ?? null,
    latest: null,
    replies: [],
    orders: [],
    requests: [],
    requestsMade: 0,
    issueDigest: issueDigest ?? null,
    intentsApproved: 0,
    budgetByHand: false,
    repinDue: null,
  };
}

const isOtherThanAblation = ({ kind }: Order): boolean => kind !== "ablate";

export const sourceOf = ({ source, id }: Guidance): string => source ?? id;

/** Oldest first, since the newer wins a conflict. An edit takes its comment's place, and is the newest. */
export function guidanceAfter(
  guidance: Guidance[],
  { guidance: added, withdrawn = [] }: RecordOf<"guided">,
): Guidance[] {
  const replaced = [...withdrawn, ...added.map(sourceOf)];
  return [...guidance.filter((it) => !replaced.includes(sourceOf(it))), ...added].sort((a, b) =>
    a.at.localeCompare(b.at),
  );
}

/** `index` is the record's place in the ledger, and `drafted` the guidance that a drafted intent has taken in. */
export function foldSteering(
  steering: Steering,
  record: LedgerRecord,
  { index, drafted }: { index: number; drafted: string[] },
): Steering {
  const unheeded = (given: string[]) => steering.guidance.filter(({ id, pinned }) => pinned || !given.includes(id));
  const without = (order: number | null | undefined) => steering.orders.filter(({ id }) => id !== order);
  switch (record.type) {
    case "guided": {
      const stands = steering.latest && !record.withdrawn?.includes(sourceOf(steering.latest));
      const latest = record.guidance.at(-1) ?? (stands ? steering.latest : null);
      return {
        ...steering,
        latest,
        guidance: guidanceAfter(steering.guidance, record),
        heard: { ...steering.heard, ...record.heard },
        cursors: { ...steering.cursors, ...record.cursors },
      };
    }
    case "commanded": {
      const { by, command, ok, reply } = record;
      return { ...steering, replies: [...steering.replies, { by, command, ok, reply }].slice(-REPLIES_SHOWN) };
    }
    case "ordered": {
      const others = record.order.kind === "ablate" ? steering.orders.filter(isOtherThanAblation) : steering.orders;
      return { ...steering, orders: [...others, { ...record.order, id: index }] };
    }
    case "ablated":
    case "order-failed":
    case "reverted":
    case "refreshed":
      return { ...steering, orders: without(record.order) };
    case "round":
      return { ...steering, orders: without(record.order), guidance: unheeded(record.guidance) };
    case "won":
      return { ...steering, guidance: unheeded(record.round.guidance) };
    case "evaluator-approved":
      return { ...steering, guidance: unheeded(drafted) };
    case "requested": {
      const request: Request = { ...record.request, id: steering.requestsMade + 1, at: record.at };
      // There is one issue text and one draft. Only changes pile up.
      const others = steering.requests.filter(({ kind }) => kind === "change" || kind !== request.kind);
      return { ...steering, requests: [...others, request].slice(-MAX_REQUESTS), requestsMade: request.id };
    }
    case "settled":
      return { ...steering, requests: steering.requests.filter(({ id }) => id !== record.request) };
    case "intent-approved": {
      // A draft that waits was made for the earlier intent.
      const requests = steering.requests.filter(({ kind }) => kind !== "evaluator");
      return { ...steering, requests, issueDigest: record.digest, intentsApproved: steering.intentsApproved + 1 };
    }
    case "budgeted":
      return record.byHand ? { ...steering, budgetByHand: true } : steering;
    case "resumed":
      return { ...steering, repinDue: record.repin ?? steering.repinDue };
    // Orders for the search outlast the end, for when the task is given more budget.
    case "finished":
      return { ...steering, repinDue: null, orders: steering.orders.filter(isOtherThanAblation) };
    case "pin-checked":
    case "blocked":
      return { ...steering, repinDue: null };
    default:
      return steering;
  }
}
