import type { LedgerRecord, RecordOf } from "../records/records.ts";
import type { Guidance, Request, Steering } from "../records/steering.ts";
import type { TaskState } from "./state.ts";

const REPLIES_SHOWN = 5;
const MAX_REQUESTS = 200;

export function startSteering({ labelledAt, issueDigest }: RecordOf<"started">): Steering {
  return {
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

/** `state` is the task before the record. */
export function steeringAfter({ steering, records }: TaskState, record: LedgerRecord): Steering {
  const without = (order: number | null | undefined) => steering.orders.filter(({ id }) => id !== order);
  switch (record.type) {
    case "guided": {
      const stands = steering.latest && !record.withdrawn?.includes(sourceOf(steering.latest));
      const latest = record.guidance.at(-1) ?? (stands ? steering.latest : null);
      return { ...steering, latest, heard: { ...steering.heard, ...record.heard } };
    }
    case "commanded": {
      const { by, command, ok, reply } = record;
      return { ...steering, replies: [...steering.replies, { by, command, ok, reply }].slice(-REPLIES_SHOWN) };
    }
    case "ordered":
      return { ...steering, orders: [...steering.orders, { ...record.order, id: records }] };
    case "order-failed":
    case "reverted":
    case "refreshed":
    case "round":
      return { ...steering, orders: without(record.order) };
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
    // Orders outlast the end, for when the task is given more budget.
    case "finished":
    case "pin-checked":
    case "blocked":
      return { ...steering, repinDue: null };
    default:
      return steering;
  }
}
