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

/** A record with a cost, when its lease was taken, and how many lanes and leases the task had. */
export interface Bill {
  record: Pick<LedgerRecord, "type" | "at"> & { lease: string; spend: Spend };
  takenAt: string | null;
  lanes: number;
  leases: number;
}

export const startCost = ({ at }: RecordOf<"started">): Cost => ({
  spent: NO_SPEND,
  latestDay: useOn(dayOf(at), []),
  billed: [],
  worked: [],
});

export function foldCost(cost: Cost, bill: Bill | null): Cost {
  if (!bill) return cost;
  const { type, at, lease } = bill.record;
  // A result that waited on a runner may be older than the latest day.
  const day = at > cost.latestDay.day ? dayOf(at) : cost.latestDay.day;
  const { seconds, worked } = timeAtWork(cost.worked, bill);
  const spend = { ...bill.record.spend, seconds };
  return {
    spent: addSpend(cost.spent, spend),
    latestDay: useOn(day, [cost.latestDay, { day, rounds: Number(type === "round" || type === "won"), spend }]),
    billed: [...cost.billed, lease].slice(-BILLED_LEASES),
    worked,
  };
}

/** The hour budget counts the time in which any lane works, so lanes that overlap use it up once. */
function timeAtWork(
  worked: Cost["worked"],
  { record: { type, at, spend }, takenAt, lanes, leases }: Bill,
): { seconds: number; worked: Cost["worked"] } {
  // When a killed attempt ran is no longer known.
  if (type === "charged") return { seconds: spend.seconds / lanes, worked };
  if (takenAt === null || (lanes === 1 && leases === 1)) return { seconds: spend.seconds, worked };
  const [from, to] = [Date.parse(takenAt), Math.max(Date.parse(takenAt), Date.parse(at))];
  const met = worked.filter(([start, end]) => start <= to && end >= from);
  const counted = met.reduce((sum, [start, end]) => sum + Math.min(end, to) - Math.max(start, from), 0);
  // A lone lane's own count is more exact, since it leaves out waits for a person or for another task's device.
  if (leases === 1 && counted === 0) return { seconds: spend.seconds, worked };
  const ends = [from, to, ...met.flat()];
  const joined: [number, number] = [Math.min(...ends), Math.max(...ends)];
  return {
    seconds: (to - from - counted) / 1000,
    worked: [...worked.filter((span) => !met.includes(span)), joined].slice(-SPANS_KEPT),
  };
}
