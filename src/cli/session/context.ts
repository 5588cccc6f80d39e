import { InvalidArgumentError } from "commander";
import { durationMs, HOUR_MS } from "../../engine/base/duration.ts";
import { LIMITS } from "../../engine/base/limits.ts";
import type { Environment } from "../../engine/base/system/process.ts";
import { parseAmount, type Unit } from "../../engine/config/amount.ts";
import { MAX_LANES } from "../../engine/config/schema.ts";
import type { Session } from "./drive.ts";
import { Terminal } from "./terminal.ts";

/** What a group of commands is given when it adds itself to the program. */
export interface CommandContext {
  env: Environment;
  signal: AbortSignal;
  exit(code: number): void;
  /** The value of --project-dir, unresolved. It need not be a repository. */
  projectDir(): string;
  open(verbose?: boolean): Promise<Session>;
  /** Like `open`, but throws inside a round, where agent-written code must not change tasks. */
  openToWrite(verbose?: boolean): Promise<Session>;
}

/** With `json`, progress goes to standard error, so that standard output holds nothing but the JSON. */
export const sparingOutput = (session: Session, json: boolean | undefined): Session =>
  json ? { ...session, terminal: new Terminal(process.stderr, { env: session.repo.host.env }) } : session;

function numberOption(fix: string, accepts: (value: number) => boolean): (text: string) => number {
  return (text) => {
    if (/^\d+(\.\d+)?$/.test(text) && accepts(Number(text))) return Number(text);
    throw new InvalidArgumentError(fix);
  };
}

export function time(text: string): string {
  if (durationMs(text) <= LIMITS.waitHours * HOUR_MS) return text;
  throw new InvalidArgumentError(`Write a time with its unit, such as 90s or 10m, of at most ${LIMITS.waitHours}h.`);
}

export const amountOf = (unit: Unit) => (text: string) => {
  const amount = parseAmount(text, unit);
  if (amount.kind === "unclear") throw new InvalidArgumentError(amount.fix);
  return amount.value;
};

export const count = numberOption("Write a whole number from 1.", (value) => Number.isSafeInteger(value) && value >= 1);
export const lanes = numberOption(
  `Write a whole number from 1 to ${MAX_LANES}.`,
  (value) => Number.isInteger(value) && value >= 1 && value <= MAX_LANES,
);
export const seedCount = numberOption(
  `Write a whole number from 1 to ${LIMITS.seeds}.`,
  (value) => Number.isInteger(value) && value >= 1 && value <= LIMITS.seeds,
);
export const port = numberOption(
  "Write a port from 0 to 65535.",
  (value) => Number.isInteger(value) && value <= 65_535,
);
