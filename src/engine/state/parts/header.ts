import { z } from "zod";
import { obstacleSchema } from "../../base/errors.ts";
import { budgetSchema } from "../../config/schema.ts";
import { settingsSchema } from "../../config/settings.ts";
import { time } from "../../records/parts.ts";
import { causeSchema, describeCause } from "../../records/reasons.ts";
import { baseSchema, type LedgerRecord, type RecordOf } from "../../records/records.ts";

/** What the task is, the terms that it runs on, and whether it runs. */
export const headerSchema = z.object({
  /** How many records are folded in. */
  records: z.int(),
  id: z.string(),
  title: z.string(),
  issue: z.int().nullable(),
  bot: z.string().nullable(),
  /** The newest label event that has been acted on. */
  labelling: z.number(),
  startedAt: time,
  base: baseSchema,
  settings: settingsSchema,
  budget: budgetSchema,
  status: z.enum(["running", "paused", "blocked", "done"]),
  /** Why the task is not running. A block has a `fix`, and any other stop a `cause`. `record` tells one from the next. */
  stop: obstacleSchema
    .partial({ fix: true })
    .extend({ cause: causeSchema.optional(), resultWaits: z.boolean().optional(), at: time, record: z.int() })
    .nullable(),
});

export type Header = z.infer<typeof headerSchema>;

export function startHeader(started: RecordOf<"started">): Header {
  const { task, title, issue, bot, labelling = 0, at, base, settings, budget } = started;
  return {
    records: 1,
    id: task,
    title,
    issue,
    bot,
    labelling,
    startedAt: at,
    base,
    settings,
    budget,
    status: "running",
    stop: null,
  };
}

export const foldHeader = (header: Header, record: LedgerRecord): Header => ({
  ...header,
  ...changes(header, record),
  records: header.records + 1,
});

function changes({ base, settings, status, labelling, records }: Header, record: LedgerRecord): Partial<Header> {
  switch (record.type) {
    case "repinned":
      return { base: record.base, settings: record.settings, budget: record.budget };
    case "evaluator-approved": {
      const { commit, evaluation, setup, mode } = record;
      return { base: { ...base, sha: commit }, settings: { ...settings, evaluation, setup, mode } };
    }
    case "intent-approved":
      return { title: record.title };
    case "labelled":
      return { labelling: record.labelling };
    case "reconfigured": {
      const evaluation = { ...settings.evaluation, outputs: record.outputs ?? settings.evaluation.outputs };
      const unset = { reviewer: undefined, maxLanes: undefined, executor: undefined, tracking: undefined };
      return { settings: { ...settings, ...unset, ...record.settings, evaluation } };
    }
    case "budgeted":
      return { budget: record.budget };
    case "blocked": {
      const { type: _, ...stop } = record;
      return status === "done" ? {} : { status: "blocked", stop: { ...stop, record: records } };
    }
    case "paused":
    case "finished": {
      const { type, cause, at } = record;
      const stop = { cause, reason: describeCause(cause), at, record: records };
      return status === "done" ? {} : { status: type === "paused" ? "paused" : "done", stop };
    }
    case "resumed":
      return { status: "running", stop: null, labelling: record.labelling ?? labelling };
    default:
      return {};
  }
}
