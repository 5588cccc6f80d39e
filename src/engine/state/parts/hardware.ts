import { z } from "zod";
import { type Measurement, measurementSchema, sameHardware, type Testbed } from "../../records/measurement.ts";
import { sha } from "../../records/parts.ts";
import { isWork, type LedgerRecord } from "../../records/records.ts";
import { capped } from "../../stats/sample.ts";

/** A lane may still be judging by an earlier incumbent, so its references do not go at once. */
const REFERENCES_KEPT = 16;
const MOVES_KEPT = 100;

/** The task's own hardware is that of the incumbent's measurement. This is what it knows of any other. */
export const hardwareSchema = z.object({
  /** Runs of incumbents on other hardware than the task's own. */
  references: z.array(z.object({ commit: sha, measurement: measurementSchema })),
  /** The times that other hardware became the task's own, and how far that moved the metric. */
  moves: z.array(z.object({ afterRounds: z.int(), by: z.number() })),
  /** How often the tip has been measured since any other work ended in a result. */
  measuredInARow: z.int(),
});

export type HardwareState = z.infer<typeof hardwareSchema>;

export const START_HARDWARE: HardwareState = { references: [], moves: [], measuredInARow: 0 };

export const referenceIn = ({ references }: HardwareState, commit: string, testbed: Testbed): Measurement | undefined =>
  references.findLast((it) => it.commit === commit && sameHardware(it.measurement.testbed, testbed))?.measurement;

/** The task as it was before a record. */
interface Facts {
  head: string;
  incumbent: Measurement | null;
  /** The search's estimate of the incumbent. */
  best: number | null;
  rounds: number;
}

/** `run` is of the incumbent, on the hardware that becomes the task's own. */
export interface Move {
  run: Measurement;
  by: number;
}

/** The move that a record makes, if any. A keep that was judged before the last move takes the task back. */
export function moveIn(hardware: HardwareState, record: LedgerRecord, { head, incumbent, best }: Facts): Move | null {
  const run =
    record.type === "baseline"
      ? record.belief && record.commit === head && record.measurement
      : record.type === "round" &&
        record.verdict === "kept" &&
        record.measurement &&
        referenceIn(hardware, head, record.measurement.testbed);
  if (!run || run.metric === null || best === null || !incumbent) return null;
  return sameHardware(run.testbed, incumbent.testbed) ? null : { run, by: capped(run.metric - best) };
}

export function foldHardware(
  hardware: HardwareState,
  record: LedgerRecord,
  { head, incumbent, rounds, move }: Facts & { move: Move | null },
): HardwareState {
  if (record.type === "repinned" || record.type === "evaluator-approved") return START_HARDWARE;
  const left = move && incumbent ? [{ commit: head, measurement: incumbent }] : [];
  const goesOn = isWork(record) || record.type === "resumed";
  return {
    references: [...hardware.references, ...left, ...referencesIn(record)].slice(-REFERENCES_KEPT),
    moves: move ? [...hardware.moves, { afterRounds: rounds, by: move.by }].slice(-MOVES_KEPT) : hardware.moves,
    measuredInARow: record.type === "baseline" ? hardware.measuredInARow + 1 : goesOn ? 0 : hardware.measuredInARow,
  };
}

/** A keep that first ran on other hardware has been measured there already. */
function referencesIn(record: LedgerRecord): HardwareState["references"] {
  if (record.type === "reference-run") return [{ commit: record.commit, measurement: record.measurement }];
  if (record.type !== "round" || record.verdict !== "kept" || !record.commit || !record.firstRun) return [];
  return [{ commit: record.commit, measurement: record.firstRun }];
}
