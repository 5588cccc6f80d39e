import { z } from "zod";
import { allPassed, measurementSchema } from "../../records/measurement.ts";
import type { LedgerRecord } from "../../records/records.ts";

export const buildSchema = z.object({
  stage: z.enum(["plan", "rounds", "tidy", "done"]),
  /** Of the branch's tip. */
  measurement: measurementSchema,
  kept: z.int(),
  /** The number of the last of those rounds, or 0. */
  lastKept: z.int(),
  /** The reviewer has passed all that was built. */
  reviewed: z.boolean(),
});
export type Build = z.infer<typeof buildSchema>;

/** Whether a kept round is part of the baseline, and so no gain over it. */
export const builtBaseline = (build: Build | null, round: number): boolean => round <= (build?.lastKept ?? 0);

export function foldBuild(
  build: Build | null,
  record: LedgerRecord,
  { buildsFirst }: { buildsFirst: boolean },
): Build | null {
  if (record.type === "repinned") return null;
  if (record.type === "baseline" && buildsFirst) {
    const { measurement } = record;
    if (allPassed(measurement))
      return (
        build && { ...build, measurement, stage: build.stage === "rounds" || build.stage === "tidy" ? "tidy" : "done" }
      );
    const planned = build?.stage === "rounds" || build?.stage === "tidy";
    const { kept = 0, lastKept = 0 } = build ?? {};
    return { stage: planned ? "rounds" : "plan", measurement, kept, lastKept, reviewed: false };
  }
  if (!build || build.stage === "done") return build;
  if (record.type === "build-planned") return { ...build, stage: "rounds" };
  if (record.type === "built") return { ...build, stage: "done" };
  if (record.type !== "round" || record.verdict !== "kept" || !record.measurement) return build;
  return {
    stage: allPassed(record.measurement) ? "tidy" : "rounds",
    measurement: record.measurement,
    kept: build.kept + 1,
    lastKept: record.number,
    reviewed: record.review?.pass === true,
  };
}
