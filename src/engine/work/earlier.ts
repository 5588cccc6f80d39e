import { type Job, type Result, stampOf } from "../job/job.ts";
import { runSetFolder } from "../records/refs.ts";
import { changeOf } from "../search/settle.ts";
import type { Order } from "../state/parts/steering.ts";

/** An earlier round's record, with its own change. */
export async function earlierRound({ stored }: Job, number: number) {
  const record = await stored.recordIn(runSetFolder(number));
  const change = record?.type === "round" && changeOf(record);
  if (!change || !record.commit) throw new Error(`The ledger has no candidate for round ${number}.`);
  return { ...record, ...change, commit: record.commit };
}

export const refused = (job: Job, order: Order, reason: string, log = ""): Result => ({
  record: { type: "order-failed", ...stampOf(job), order: order.id, reason },
  logs: { "evaluation.log": log },
});
