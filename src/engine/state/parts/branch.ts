import { z } from "zod";
import { footprintSchema, type Measurement, measurementSchema, NO_FOOTPRINT } from "../../records/measurement.ts";
import { sha } from "../../records/parts.ts";
import type { LedgerRecord, RecordOf } from "../../records/records.ts";
import { capped } from "../../stats/sample.ts";

/** The experiment branch, and how it has measured. */
export const branchSchema = z.object({
  head: sha,
  baseline: measurementSchema.nullable(),
  /** How many measurements of the tip came before that one. */
  baselineIndex: z.int(),
  /** The measurement of `head`. */
  incumbent: measurementSchema.nullable(),
  /** How many times the tip has been measured outside a round. */
  baselines: z.int(),
  /** Where a person has moved the branch of a finished task to, until that is measured. */
  movedTo: sha.nullable(),
  pushedByOthers: z.boolean(),
  /** How far their commits moved the metric, after something had been kept. */
  movedByOthers: z.number(),
  footprint: footprintSchema,
});

export type Branch = z.infer<typeof branchSchema>;

interface Facts {
  hasKeeps: boolean;
  building: boolean;
  buildsFirst: boolean;
  /** Whether the record is a baseline that candidates can be compared with. */
  isUsable: boolean;
  /** The search's estimate of the incumbent. */
  best: number | null;
  /** The incumbent's run on other hardware, if the record makes that the task's own. */
  movedWith: Measurement | undefined;
}

export const startBranch = ({ head }: RecordOf<"started">): Branch => ({
  head,
  baseline: null,
  baselineIndex: 0,
  incumbent: null,
  baselines: 0,
  movedTo: null,
  pushedByOthers: false,
  movedByOthers: 0,
  footprint: NO_FOOTPRINT,
});

export function foldBranch(branch: Branch, record: LedgerRecord, facts: Facts): Branch {
  switch (record.type) {
    case "repinned":
      return { ...branch, head: record.head, baseline: null, incumbent: null };
    case "branch-moved":
      return { ...branch, movedTo: record.commit };
    case "baseline":
      return afterBaseline({ ...branch, baselines: branch.baselines + 1 }, record, facts);
    case "round":
      if (record.verdict !== "kept" || !record.commit) return branch;
      return {
        ...branch,
        head: record.commit,
        // A project that is still being built has no incumbent.
        incumbent: facts.building ? branch.incumbent : record.measurement,
        baseline: facts.movedWith ? rescaled(branch, facts.movedWith) : branch.baseline,
      };
    case "pruned":
      return { ...branch, head: record.reduction.commit, incumbent: record.reduction.measurement };
    case "reverted":
      return { ...branch, head: record.commit, incumbent: record.measurement };
    case "drafted":
      return record.problem === null && record.commit ? { ...branch, head: record.commit } : branch;
    case "build-planned":
    case "built":
      return { ...branch, head: record.commit };
    default:
      return branch;
  }
}

function afterBaseline(branch: Branch, { commit, measurement, footprint }: RecordOf<"baseline">, facts: Facts): Branch {
  const wasPushed = commit !== branch.head;
  const moved = {
    ...branch,
    head: commit,
    movedTo: null,
    footprint,
    pushedByOthers: branch.pushedByOthers || wasPushed,
  };
  if (!facts.isUsable) return facts.buildsFirst ? moved : branch;
  // Until something is kept, the tip is the starting point, whoever pushed it.
  if (!facts.hasKeeps)
    return { ...moved, incumbent: measurement, baseline: measurement, baselineIndex: branch.baselines - 1 };
  if (!wasPushed) return { ...moved, incumbent: measurement, baseline: rescaled(branch, measurement) };
  const movedByOthers = branch.movedByOthers + (capped(measurement.metric ?? 0) - (facts.best ?? 0));
  return { ...moved, incumbent: measurement, movedByOthers };
}

/** Limits in per cent refer to the baseline's numbers. On another testbed those move as the incumbent's did. */
export function rescaled({ baseline, incumbent }: Branch, now: Measurement): Measurement | null {
  if (!baseline) return null;
  const metrics = Object.entries(baseline.metrics).map(([name, value]) => {
    const ratio = (now.metrics[name] ?? Number.NaN) / (incumbent?.metrics[name] ?? Number.NaN);
    return [name, Number.isFinite(ratio) && ratio > 0 ? capped(value * ratio) : value];
  });
  return { ...baseline, metrics: Object.fromEntries(metrics) };
}
