import { z } from "zod";
import { dayOf, lessSpend } from "../../records/budget.ts";
import { announcementSchema, type Lease, leaseSchema, mayAskAgent, waitSchema } from "../../records/lease.ts";
import { time } from "../../records/parts.ts";
import { faultSchema, isWork, type LedgerRecord, type RecordOf, roundSchema } from "../../records/records.ts";

/** `alone`: it failed together with others. `faults`: how often the job that was to measure it failed. */
const winnerSchema = z.object({ round: roundSchema, gain: z.number(), alone: z.boolean(), faults: z.int() });

const UNBILLED_KEPT = 100;

/** A lease whose job was lost with its bill. `day` is the one that it counts for. `sought`: a job has since looked on its own runner. */
const unbilledSchema = z.object({ lease: leaseSchema, day: z.string(), sought: z.boolean() });

/** The work in flight, and what holds new work back. */
export const lanesSchema = z.object({
  leases: z.array(leaseSchema),
  /** When the task last got a lease, or else when it started. */
  leasedAt: time,
  /** Rounds that won on an incumbent which has moved, and wait to be measured again. */
  winners: z.array(winnerSchema),
  /** Faults since work last ended in a result. */
  faults: z.object({ failed: z.int(), waiting: z.int(), last: faultSchema, at: time, record: z.int() }).nullable(),
  deferred: z.object({ until: time, reason: z.string() }).nullable(),
  waiting: waitSchema.nullable(),
  unbilled: z.array(unbilledSchema),
  /** How many leases have ended in a result. */
  works: z.int(),
  /** How often something other than a round has changed what rounds build on. */
  epoch: z.int(),
});

export type Lanes = z.infer<typeof lanesSchema>;
export type Winner = z.infer<typeof winnerSchema>;

export const startLanes = ({ at }: RecordOf<"started">): Lanes => ({
  leases: [],
  leasedAt: at,
  winners: [],
  faults: null,
  deferred: null,
  waiting: null,
  unbilled: [],
  works: 0,
  epoch: 0,
});

/** Whether the record is a lease's result. A winner that waited had its result when it won. */
export const endsWork = ({ winners }: Lanes, record: LedgerRecord): boolean =>
  isWork(record) && !(record.type === "round" && winners.some(({ round }) => round.number === record.number));

/** `index` is the record's place in the ledger, and `head` the branch's tip before it. */
export function foldLanes(lanes: Lanes, record: LedgerRecord, { index, head }: { index: number; head: string }): Lanes {
  return {
    ...lanes,
    ...(endsWork(lanes, record) && { faults: null, works: lanes.works + 1 }),
    ...holdsAfter(lanes, record, index),
    leases: leasesAfter(lanes.leases, record, index),
    unbilled: unbilledAfter(lanes, record),
    winners: winnersAfter(lanes, record),
    epoch: lanes.epoch + Number(opensEpoch(record, head)),
  };
}

function opensEpoch(record: LedgerRecord, head: string): boolean {
  if (record.type === "baseline") return record.commit !== head;
  const beside: LedgerRecord["type"][] = ["round", "won", "combined", "repeated", "refreshed", "ablation-run"];
  return record.type === "repinned" || (isWork(record) && !beside.includes(record.type));
}

function holdsAfter(lanes: Lanes, record: LedgerRecord, index: number): Partial<Lanes> {
  switch (record.type) {
    case "deferred":
      return { deferred: { until: record.until, reason: record.reason }, waiting: null };
    case "waiting":
      return { waiting: record.wait };
    case "leased":
      return { leasedAt: record.at, deferred: null, waiting: null };
    case "budgeted":
      return { deferred: null };
    case "lost":
    case "released":
      return { faults: faultsAfter(lanes, record, index) };
    case "resumed":
      return { faults: null, waiting: null };
    case "stopping":
    case "ending":
      return { deferred: null, faults: null, waiting: null };
    default:
      return {};
  }
}

function faultsAfter(
  { faults, leases }: Lanes,
  { fault, at, lease }: RecordOf<"released" | "lost">,
  index: number,
): Lanes["faults"] {
  if (!fault || fault.kind === "interrupted") return faults;
  // Lanes that one outage takes down together are one failed attempt.
  if (faults?.[fault.kind] && (leases.find(({ id }) => id === lease)?.record ?? index) < faults.record)
    return { ...faults, last: fault, at };
  const counts = { failed: faults?.failed ?? 0, waiting: faults?.waiting ?? 0 };
  return { ...counts, [fault.kind]: counts[fault.kind] + 1, last: fault, at, record: index };
}

function leasesAfter(leases: Lease[], record: LedgerRecord, index: number): Lease[] {
  const changing = (id: string, change: (lease: Lease) => Partial<Lease>) =>
    leases.map((lease) => (lease.id === id ? { ...lease, ...change(lease) } : lease));
  if (isWork(record) || record.type === "lost" || record.type === "released")
    return leases.filter(({ id }) => id !== record.lease);
  switch (record.type) {
    case "leased": {
      const { lease: id, at, allowance, withoutAgent } = record;
      return [...leases, { id, at, record: index, allowance, withoutAgent, holder: null }];
    }
    case "taken": {
      const { type: _, lease, ...holder } = record;
      return changing(lease, () => ({ holder }));
    }
    case "announced":
      return changing(record.lease, () => ({ trying: announcementSchema.parse(record) }));
    case "measuring":
      return changing(record.lease, () => ({ measuring: record.subject }));
    case "charged":
      return changing(record.against, ({ allowance }) => ({ allowance: lessSpend(allowance, record.spend) }));
    // Work that has begun is paid for, so it may still be recorded. Work that has not is called off.
    case "paused":
    case "blocked":
    case "finished":
      return leases.filter(({ holder }) => holder);
    // A draft that is still under way is of no use once another has been approved.
    case "evaluator-approved":
      return [];
    default:
      return leases;
  }
}

function unbilledAfter({ unbilled, leases }: Lanes, record: LedgerRecord): Lanes["unbilled"] {
  switch (record.type) {
    case "lost": {
      const lease = leases.find(({ id }) => id === record.lease);
      if (!lease?.holder || !mayAskAgent(lease.holder.purpose)) return unbilled;
      // A process that died is found only when a person comes back, which may be days after it spent anything.
      const day = dayOf(record.fault.kind === "interrupted" ? lease.holder.at : record.at);
      return [...unbilled, { lease, day, sought: false }].slice(-UNBILLED_KEPT);
    }
    case "charged":
      return unbilled.filter(({ lease }) => lease.id !== record.lease);
    case "taken":
      return unbilled.map((lost) => ({ ...lost, sought: true }));
    default:
      return unbilled;
  }
}

function winnersAfter({ winners, leases }: Lanes, record: LedgerRecord): Winner[] {
  switch (record.type) {
    case "won":
      return [...winners, { round: record.round, gain: record.gain, alone: false, faults: 0 }];
    case "lost":
    case "released": {
      const purpose = leases.find(({ id }) => id === record.lease)?.holder?.purpose;
      if (record.fault?.kind !== "failed" || purpose !== "combine") return winners;
      // One of them may have caused the failure, so each is tried alone from now on.
      const tried = nextWinners(winners);
      return winners.map((it) => (tried.includes(it) ? { ...it, alone: true, faults: it.faults + 1 } : it));
    }
    case "combined":
      return winners.map((it) =>
        record.apart && record.rounds.includes(it.round.number) ? { ...it, alone: true } : it,
      );
    case "round":
      return winners.filter(({ round }) => round.number !== record.number);
    default:
      return winners;
  }
}

/** The winners to measure next, best first. A tuned point stands for a whole file, so it is combined with no other. */
export function nextWinners(winners: Winner[]): Winner[] {
  const ranked = winners.toSorted((a, b) => b.gain - a.gain);
  const loner = ranked.find(({ alone, round }) => alone || round.parameters);
  return loner ? [loner] : ranked;
}
