import { rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { entriesOf } from "../base/system/paths.ts";
import { loadJson, saveJson } from "../base/system/private-file.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { isFree, isRecorded, type LaneState } from "../state/lane.ts";
import type { TaskState } from "../state/state.ts";
import { baselinePosition, positionOf, roundPosition, roundSeat, seatOf } from "./position.ts";
import { type Result, resultSchema } from "./result.ts";

const storedSchema = z.object({ position: z.string(), result: resultSchema });

/** Holds finished results on this machine until the ledger has them, so that a failed push does not cost the work. */
export class Outbox {
  readonly #dir: string;

  constructor(ledger: Ledger) {
    this.#dir = join(ledger.remote.cacheDir, "outbox", ledger.task);
  }

  put(task: LaneState, result: Result): void {
    const position = result.record.type === "baseline" ? baselinePosition(task) : positionOf(task);
    saveJson(this.#fileOf(seatOf(task)), { position, result });
  }

  find(task: LaneState): Result | null {
    return this.#load(seatOf(task), positionOf(task)) ?? this.#load(seatOf(task), baselinePosition(task));
  }

  clear(task: LaneState): void {
    rmSync(this.#fileOf(seatOf(task)), { force: true });
  }

  /** A finished round that nobody has recorded or taken over. It comes before whatever else the task needs. */
  waitingRound(task: TaskState): number | undefined {
    const rounds = entriesOf(this.#dir).flatMap((name) => Number(/^round-(\d+)\.json$/.exec(name)?.[1]) || []);
    for (const round of rounds.filter((it) => isRecorded(task, it)))
      rmSync(this.#fileOf(roundSeat(round)), { force: true });
    return rounds.find((round) => isFree(task, round) && this.#load(roundSeat(round), roundPosition(task, round)));
  }

  #load(seat: string, position: string): Result | null {
    const stored = loadJson(this.#fileOf(seat), storedSchema);
    return stored?.position === position ? stored.result : null;
  }

  #fileOf(seat: string): string {
    return join(this.#dir, `${seat}.json`);
  }
}
