import { type Logger, pino } from "pino";
import { messageOf } from "../../engine/base/errors.ts";
import { Secrets } from "../../engine/base/text/secrets.ts";
import type { Outcome } from "./task-queue.ts";

/** Installation tokens and the app's JWTs come and go, so they are known by their form. */
const TOKEN = /\b(gh[a-z]_[\w.-]{20,}|eyJ[\w-]+\.[\w-]+\.[\w-]+)/g;

/** One JSON object a line, on standard output. */
export function createLog(secretValues: string[]): Logger {
  const secrets = new Secrets(secretValues);
  return pino({
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
    hooks: { streamWrite: (line) => secrets.mask(line).replace(TOKEN, "***") },
  });
}

export function logOutcome(log: Logger, { key: task, failure, ...details }: Outcome): void {
  if (failure) {
    const { error, retryInMs } = failure;
    const level = retryInMs === null ? "error" : "warn";
    log[level]({ task, ...details, error: messageOf(error), retryInMs }, "Work failed");
    // Work that a poll asked for is not logged, since it would fill the log.
  } else if (details.deliveries.length > 0 || details.attempt > 1) log.info({ task, ...details }, "Work done");
}
