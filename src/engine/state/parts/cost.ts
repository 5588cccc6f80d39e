import { z } from "zod";
import { addSpend, dayOf, dayUseSchema, NO_SPEND, type Spend, spendSchema, useOn } from "../../records/budget.ts";
import type { LedgerRecord, RecordOf } from "../../records/records.ts";

const BILLED_LEASES = 100;
const SPANS_KEPT = 20;

/** What the task has spent. */
export const costSchema = z.object({
  spent: spendSchema,
  /** What it used on the last day that it used anything. */
  latestDay: dayUseSchema,
  /** The latest leases whose cost is counted. */
  billed: z.array(z.string()),
  /** The latest spans, in milliseconds, that the hour budget has counted for lanes. */
  worked: z.array(z.tuple([z.number(), z.number()])),
});

export type Cost = z.infer<typeof costSchema>;

/** A record with a cost, and how many lanes and leases the task had. */
export interface Bill {
  record: Pick<LedgerRecord, "type" | "at"> & { lease: string; spend: Spend };
  lanes: number;
  leases: number;
  /** For a lost job's bill, the day whose budget was held for it. */
  heldOn: string | undefined;
}

export const startCost = ({ at }: RecordOf<"started">): Cost => ({
  spent: NO_SPEND,
  latestDay: useOn(dayOf(at), []),
  billed: [],
  worked: [],
});

export function foldCost(cost: Cost, record: LedgerRecord, bill: Bill | null): Cost {
  if (record.type === "taken") return notAfter(cost, record.at);
  if (!bill) return cost;
  const { type, at, lease } = bill.record;
  // A result that waited on a runner may be older than the latest day.
  const day = at > cost.latestDay.day ? dayOf(at) : cost.latestDay.day;
  const { seconds, worked } = timeAtWork(cost.worked, bill);
  const spend = { ...bill.record.spend, seconds };
  const isOfEarlierDay = bill.heldOn !== undefined && bill.heldOn < day;
  const use = { day, rounds: Number(type === "round" || type === "won"), spend };
  return {
    spent: addSpend(cost.spent, spend),
    latestDay: isOfEarlierDay ? cost.latestDay : useOn(day, [cost.latestDay, use]),
    billed: [...cost.billed, lease].slice(-BILLED_LEASES),
    worked,
  };
}

/** What was billed before work begins cannot lie after it, unless the clock has been set back. New work would hide in it. */
function notAfter(cost: Cost, at: string): Cost {
  const atMs = Date.parse(at);
  return {
    ...cost,
    latestDay: latestUse(cost, at),
    worked: cost.worked.filter(([start]) => start < atMs).map(([start, end]) => [start, Math.min(end, atMs)]),
  };
}

/** Use that is dated after `now` counts for today, so that a clock which was ahead does not lift the daily budget. */
export const latestUse = ({ latestDay }: Cost, now: string): Cost["latestDay"] =>
  latestDay.day > dayOf(now) ? { ...latestDay, day: dayOf(now) } : latestDay;

/**
 * The hour budget counts the time in which any lane works, so lanes that overlap use it up once. A lane's work is as long
 * as the lane itself measured, which leaves out waits and suspends. The wall clock only says where it ended.
 */
function timeAtWork(
  worked: Cost["worked"],
  { record: { type, at, spend }, lanes, leases }: Bill,
): { seconds: number; worked: Cost["worked"] } {
  // When a killed attempt ran is no longer known.
  if (type === "charged") return { seconds: spend.seconds / lanes, worked };
  if (lanes === 1 && leases <= 1) return { seconds: spend.seconds, worked };
  const to = Date.parse(at);
  const from = to - Math.round(spend.seconds * 1000);
  const met = worked.filter(([start, end]) => start <= to && end >= from);
  const counted = met.reduce((sum, [start, end]) => sum + Math.min(end, to) - Math.max(start, from), 0);
  const ends = [from, to, ...met.flat()];
  const joined: [number, number] = [Math.min(...ends), Math.max(...ends)];
  return {
    seconds: (to - from - counted) / 1000,
    worked: [...worked.filter((span) => !met.includes(span)), joined].slice(-SPANS_KEPT),
  };
}
