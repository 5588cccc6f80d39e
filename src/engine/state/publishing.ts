import { z } from "zod";
import { time } from "../records/parts.ts";
import type { LedgerRecord } from "../records/records.ts";
import { wasClosed } from "../records/stops.ts";
import type { TaskState } from "./state.ts";

// What a task still owes GitHub. Comments and checks cannot be created "if absent", so two controllers that both
// looked first would make two. The right to create them is therefore taken in the ledger, one controller at a time.

/** After this, the holder is taken for dead. */
export const TURN_MS = 10 * 60_000;
const MAX_PENDING = 20;
const TOLD_KEPT = 20;

const placeSchema = z.object({ key: z.string(), thread: z.int() });

/** A new comment, for when a person is needed or the task ends. Its text is made when it is posted. */
const noticeSchema = z
  .discriminatedUnion("kind", [
    z.object({ kind: z.literal("stop"), record: z.int() }),
    z.object({ kind: z.literal("request"), request: z.int() }),
    z.object({ kind: z.literal("refusal"), command: z.string(), reply: z.string() }),
    z.object({ kind: z.literal("no-runner") }),
  ])
  .and(placeSchema.extend({ at: time }));

export const publishingSchema = z.object({
  turn: z.object({ id: z.int(), at: time }).nullable(),
  statusComment: z.number().nullable(),
  notices: z.array(noticeSchema),
  /** The keys of the latest notices, posted or not. */
  told: z.array(z.string()),
  /** Commands whose comment has no reaction yet. */
  unacknowledged: z.array(z.object({ key: z.string(), source: z.string(), ok: z.boolean() })),
});

export type Publishing = z.infer<typeof publishingSchema>;
export type Notice = z.infer<typeof noticeSchema>;
export const START_PUBLISHING: Publishing = {
  turn: null,
  statusComment: null,
  notices: [],
  told: [],
  unacknowledged: [],
};

export const owesCreation = ({ unposted, publishing }: TaskState): boolean =>
  unposted.length > 0 || publishing.notices.length > 0 || publishing.statusComment === null;

export const turnIsFree = ({ publishing: { turn } }: TaskState, now: string): boolean =>
  !turn || Math.abs(Date.parse(now) - Date.parse(turn.at)) > TURN_MS;

/** `state` is the task before the record. */
export function publishingAfter(state: TaskState, record: LedgerRecord): Publishing {
  const { publishing, issue: thread, records } = state;
  if (thread === null) return publishing;
  const { at } = record;
  const telling = (notice: Notice): Publishing => ({
    ...publishing,
    notices: [...publishing.notices, notice].slice(-MAX_PENDING),
    told: [...publishing.told, notice.key].slice(-TOLD_KEPT),
  });
  switch (record.type) {
    case "turn-taken":
      return { ...publishing, turn: { id: records, at } };
    case "turn-ended":
      return publishing.turn?.id === record.turn ? { ...publishing, turn: null } : publishing;
    case "status-posted":
      return { ...publishing, statusComment: record.comment };
    case "notice-posted":
      return { ...publishing, notices: publishing.notices.filter(({ key }) => key !== record.key) };
    case "acknowledged":
      return { ...publishing, unacknowledged: publishing.unacknowledged.filter(({ key }) => key !== record.key) };
    case "runner-missed":
      return telling({ kind: "no-runner", key: record.key, thread, at });
    case "blocked":
    case "finished":
      // Whoever closed or merged knows.
      if (state.status === "done" || (record.type === "finished" && wasClosed(record.reason))) return publishing;
      return telling({ kind: "stop", record: records, key: `stop-${records}`, thread, at });
    case "requested": {
      const { requests, requestsMade } = state.steering;
      const { kind } = record.request;
      // Once a person has been called, the status comment lists the rest. A draft blocks the task, which has its own notice.
      if (kind === "evaluator" || requests.some((it) => it.kind === kind)) return publishing;
      return telling({ kind: "request", request: requestsMade + 1, key: `request-${requestsMade + 1}`, thread, at });
    }
    case "order-failed": {
      const order = state.steering.orders.find(({ id }) => id === record.order);
      const command = `/loop ${order?.kind ?? ""} ${order && "round" in order ? order.round : ""}`.trim();
      return telling({ kind: "refusal", command, reply: record.reason, key: `order-${record.order}`, thread, at });
    }
    case "commanded": {
      const { key, comment, ok, command, reply } = record;
      if (!comment) return publishing;
      const told = ok ? publishing : telling({ kind: "refusal", command, reply, key, thread: comment.thread, at });
      return {
        ...told,
        unacknowledged: [...publishing.unacknowledged, { key, source: comment.source, ok }].slice(-100),
      };
    }
    default:
      return publishing;
  }
}
