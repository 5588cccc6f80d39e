import { durationMs } from "../../base/duration.ts";
import type { Evaluation } from "../../config/schema.ts";
import type { Order } from "../far/run-folder.ts";
import type { Demand } from "./scheduler.ts";

/** For a job's start, its checkout and its artifacts. */
export const MARGIN_SECONDS = 120;
/** What each precondition and guard is allowed in a job's time limit. A whole timeout for each would keep jobs queued. */
const QUICK_SECONDS = 300;

export function demandOf(evaluation: Evaluation, { kind, spec }: Order["work"]): Demand {
  const { lineage } = spec;
  const title = lineage ? `loopwright-${lineage.task}-round-${lineage.round}` : "loopwright";
  if (kind === "trial") return { title, seconds: durationMs(spec.timeout) / 1000 + MARGIN_SECONDS };
  const { run, score, holdout, preconditions, guards, timeout } = evaluation;
  const seconds = durationMs(timeout) / 1000;
  const long = [run, score, spec.holdout && holdout].filter(Boolean).length * seconds;
  const quick = (preconditions.length + guards.length) * (run ? Math.min(seconds, QUICK_SECONDS) : seconds);
  return { title, seconds: long + quick + MARGIN_SECONDS, on: spec.on };
}
