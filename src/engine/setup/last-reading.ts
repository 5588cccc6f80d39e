import { join } from "node:path";
import { z } from "zod";
import { loadJson, saveJson } from "../base/system/disk.ts";
import { filesLoadedBy, type Tree, textsIn } from "../checkout/tree.ts";
import type { Evaluation } from "../config/schema.ts";
import { describeFailure, type Measurement } from "../records/measurement.ts";
import { digest } from "./installation.ts";
import { SOURCE } from "./pure/find/survey.ts";
import { unreadMetric } from "./pure/proof.ts";

const attemptSchema = z.object({
  at: z.string(),
  /** The digest of the code that ran. */
  code: z.string(),
  /** Null if the metric was read. */
  failure: z.object({ text: z.string(), fix: z.string().optional() }).nullable(),
});
/** What one run showed about reading the metric. */
export type ReadingAttempt = z.infer<typeof attemptSchema>;

/** Equal for evaluations that run the same commands and look for the metric in the same way. */
export const readingKey = ({ run, score, metric, read = {} }: Evaluation): string =>
  digest(JSON.stringify([run, score, metric, Object.entries(read).sort()]));

/** Of the code that the commands load, or of all the code if they name none. */
export async function codeDigest(tree: Tree, { run, score }: Evaluation): Promise<string> {
  const loaded = await filesLoadedBy(tree, [run, score].join("\n"));
  const paths = loaded.length > 0 ? loaded : [...tree.files.keys()].filter((path) => SOURCE.test(path));
  return digest(
    JSON.stringify([...(await textsIn(tree, paths.filter((path) => !path.startsWith(".github/")).sort()))]),
  );
}

/** Null if the run failed before its metric was looked for. */
export async function attemptOf(
  measurement: Measurement,
  at: string,
  evaluation: Evaluation,
  tree: Tree,
): Promise<ReadingAttempt | null> {
  const unread = unreadMetric(measurement);
  if (!unread && measurement.metric === null && !measurement.readings?.[evaluation.metric ?? ""]) return null;
  const failure = unread ? { text: describeFailure(unread), fix: unread.fix } : null;
  return { at, code: await codeDigest(tree, evaluation), failure };
}

const fileOf = (cacheDir: string, evaluation: Evaluation) => join(cacheDir, "proofs", `${readingKey(evaluation)}.json`);

export const saveProof = (cacheDir: string, evaluation: Evaluation, attempt: ReadingAttempt): void =>
  saveJson(fileOf(cacheDir, evaluation), attempt);

export const loadProof = (cacheDir: string, evaluation: Evaluation): ReadingAttempt | null =>
  loadJson(fileOf(cacheDir, evaluation), attemptSchema);
