import { z } from "zod";
import type { LedgerRecord, RecordOf } from "../../records/records.ts";

/** What a task knows of how safe it is to stop its hopeless runs. */
export const stopsSchema = z.object({
  /** Runs that were stopped as hopeless. */
  stopped: z.int(),
  /** Runs that looked as hopeless and were left to finish: how many lost, and in which rounds one won. */
  lost: z.int(),
  won: z.array(z.int()),
});

export type Stops = z.infer<typeof stopsSchema>;

export const START_STOPS: Stops = { stopped: 0, lost: 0, won: [] };

export function foldStops(stops: Stops, record: LedgerRecord): Stops {
  if (record.type === "round") return afterRound(afterSweep(stops, record), record);
  return record.type === "won" ? afterRound(stops, record.round) : stops;
}

function afterSweep(stops: Stops, { number, sweep }: RecordOf<"round">): Stops {
  const count = (fate: string) => sweep?.points.filter(({ hopeless }) => hopeless === fate).length ?? 0;
  return {
    stopped: stops.stopped + count("stopped"),
    lost: stops.lost + count("lost"),
    won: count("won") > 0 && !stops.won.includes(number) ? [...stops.won, number] : stops.won,
  };
}

function afterRound(stops: Stops, { number, measurement, why, combined }: RecordOf<"round">): Stops {
  // Rounds that were measured together share one run.
  if (stops.won.includes(number) || (combined && combined.rounds[0] !== number)) return stops;
  if (measurement?.stopped?.code === "hopeless") return { ...stops, stopped: stops.stopped + 1 };
  if (why.some(({ code }) => code === "late-win")) return { ...stops, won: [...stops.won, number] };
  return measurement?.foreseen?.code === "hopeless" ? { ...stops, lost: stops.lost + 1 } : stops;
}
