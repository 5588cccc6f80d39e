import { join } from "node:path";
import type { z } from "zod";
import { durationMs } from "../base/duration.ts";
import { emptyFolder, remove } from "../base/system/disk.ts";
import { lastObjectIn } from "../base/text/json.ts";
import type { Agent } from "./choose.ts";
import { type JobResult, type Round, runJob } from "./job.ts";

const TRIES = 2;

export type Asked<Value> =
  { kind: "answered"; answer: Value | null; transcript: string } | Extract<JobResult, { kind: "failed" }>;

/** Puts a question to a read-only agent in a fresh context. An answer that does not fit `schema` is asked for once more, then null. */
export async function askAgent<Schema extends z.ZodType>(
  round: Round,
  { settings, ...rest }: Agent,
  purpose: string,
  prompt: string,
  schema: Schema,
): Promise<Asked<z.infer<Schema>>> {
  const agent: Agent = { ...rest, settings: { ...settings, mode: "headless" } };
  const home = join(round.bench.slot.dir, "job-home");
  const deadlineMs = round.meter.nowMs() + durationMs(settings.timeout);
  const transcripts: string[] = [];
  let answer: z.infer<Schema> | null = null;
  for (let attempt = 1; attempt <= TRIES && answer === null; attempt++) {
    emptyFolder(home);
    const job = {
      role: "review",
      purpose,
      agent,
      prompt: round.bench.secrets.mask(prompt),
      objective: "",
      thread: null,
      home,
      deadlineMs,
    } as const;
    const result = await runJob(round, job).finally(() => remove(home));
    if (result.kind === "failed") return result;
    transcripts.push(result.transcript);
    answer = result.kind === "finished" ? lastObjectIn(result.note, schema) : null;
  }
  return { kind: "answered", answer, transcript: transcripts.join("\n") };
}
