import { lessSpend } from "../records/budget.ts";
import type { Lease } from "../records/lease.ts";
import { isWork, type LedgerRecord, type RecordOf, type WorkRecord } from "../records/records.ts";
import { leaseOf } from "./lane.ts";
import type { TaskState, Winner } from "./state.ts";

// `state` is always the task before the record.

const SPANS_KEPT = 20;

export function leasesAfter({ leases, records }: TaskState, record: LedgerRecord): Lease[] {
  const changing = (id: string | undefined, change: (lease: Lease) => Partial<Lease>) =>
    leases.map((lease) => (lease.id === id ? { ...lease, ...change(lease) } : lease));
  if (isWork(record) || record.type === "lost" || record.type === "released")
    return leases.filter(({ id }) => id !== record.lease);
  switch (record.type) {
    case "leased":
      return [
        ...leases,
        { id: record.lease, at: record.at, record: records, allowance: record.allowance, claim: null },
      ];
    case "claimed": {
      const { type: _, lease, ...claim } = record;
      return changing(lease, () => ({ claim }));
    }
    case "announced":
      return changing(record.lease, () => ({ trying: { idea: record.idea, parameters: record.parameters } }));
    case "charged": {
      const spend = { ...record.spend, usd: record.spend.usd + record.spend.usdHeld };
      return changing(record.against, ({ allowance }) => ({ allowance: lessSpend(allowance, spend) }));
    }
    // Work that has begun is paid for, so it may still be recorded. Work that has not is called off.
    case "paused":
    case "blocked":
    case "finished":
      return leases.filter(({ claim }) => claim);
    // So is a draft that is still under way.
    case "evaluator-approved":
      return [];
    default:
      return leases;
  }
}

export function winnersAfter(state: TaskState, record: LedgerRecord): Winner[] {
  const { winners } = state;
  switch (record.type) {
    case "won":
      return [...winners, { round: record.round, gain: record.gain, alone: false, faults: 0 }];
    case "lost":
    case "released": {
      if (record.fault?.kind !== "failed" || leaseOf(state, record.lease)?.claim?.kind !== "combine") return winners;
      // One of them may be the cause, so each is tried alone from now on.
      const tried = nextWinners(state);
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

export function skippedAfter({ rounds, skipped }: TaskState, { number }: RecordOf<"round">): number[] {
  const next = rounds + skipped.length + 1;
  const passed = Array.from({ length: Math.max(0, number - next) }, (_, index) => next + index);
  return [...skipped.filter((it) => it !== number), ...passed];
}

/** The hour budget counts the time in which any lane works, so lanes that overlap use it up once. */
export function timeAtWork(
  state: TaskState,
  { type, lease, at, spend }: RecordOf<"charged" | "released"> | WorkRecord,
): { seconds: number; worked: TaskState["worked"] } {
  const { worked, leases, settings } = state;
  const claim = leaseOf(state, lease)?.claim;
  // When a killed attempt ran is no longer known.
  if (type === "charged") return { seconds: spend.seconds / settings.lanes, worked };
  if (!claim || (settings.lanes === 1 && leases.length === 1)) return { seconds: spend.seconds, worked };

  const [from, to] = [Date.parse(claim.at), Math.max(Date.parse(claim.at), Date.parse(at))];
  const met = worked.filter(([start, end]) => start <= to && end >= from);
  const counted = met.reduce((sum, [start, end]) => sum + Math.min(end, to) - Math.max(start, from), 0);
  // A lane that was alone knows best, since it leaves out the waits for a person or for another task's device.
  if (leases.length === 1 && counted === 0) return { seconds: spend.seconds, worked };
  const ends = [from, to, ...met.flat()];
  const joined: [number, number] = [Math.min(...ends), Math.max(...ends)];
  return {
    seconds: (to - from - counted) / 1000,
    worked: [...worked.filter((span) => !met.includes(span)), joined].slice(-SPANS_KEPT),
  };
}

/** The winners to measure next, best first. A tuned point stands for a whole file, so it is combined with no other. */
export function nextWinners({ winners }: TaskState): Winner[] {
  const ranked = winners.toSorted((a, b) => b.gain - a.gain);
  const loner = ranked.find(({ alone, round }) => alone || round.parameters);
  return loner ? [loner] : ranked;
}
