import type { Cause, Reason } from "../records/reasons.ts";
import { startBelief } from "../stats/belief.ts";

// The one place that knows of format 1. Its records are read as format 2's, and never rewritten.

type Stored = Record<string, unknown>;

/** What is damaged passes through, for the schema to refuse. */
const objectOf = (value: unknown): Stored => Object(value);

/** A stored record in today's format, still to be parsed. */
export function migrate(stored: Stored): Stored {
  if (stored.format !== 1) return stored;
  const record: Stored = stored.belief ? { ...stored, belief: beliefOf(objectOf(stored.belief)) } : stored;
  switch (record.type) {
    case "claimed":
      return { ...record, type: "taken", purpose: record.kind };
    case "paused":
    case "finished":
    case "stopping":
    case "ending":
      return { ...record, cause: typeof record.reason === "string" ? causeOf(record.reason) : record.reason };
    case "prune-run":
    case "pruned":
      return { ...record, reduction: record.trial, why: { code: "idle" } };
    case "concluded":
      return { ...record, claim: record.claim && claimOf(objectOf(record.claim)) };
    case "baseline":
      return { ...record, footprint: withPlainReaders(objectOf(record.footprint)) };
    case "claim-run":
      return withPlainReaders(record);
    case "round":
      return roundOf(record);
    case "won":
      return { ...record, round: roundOf(objectOf(record.round)) };
    case "combined":
      return { ...record, why: reasonsOf(record) };
    default:
      return record;
  }
}

/** The parts of a cached state that a poll reads, where today's cache has them. */
export const migrateOutline = (cache: Stored): Stored =>
  cache.format === 1 ? { ...cache, lanes: cache, publishing: cache } : cache;

const CAUSE_BY_WORDS = new Map(
  Object.entries<Cause>({
    "all checks pass": { code: "solved" },
    "target reached": { code: "target", oneSeed: false },
    "target reached, on one seed": { code: "target", oneSeed: true },
    "the target was met, but the gain failed on the holdout": { code: "holdout-failed" },
    "round budget spent": { code: "budget", budget: "round" },
    "hour budget spent": { code: "budget", budget: "hour" },
    "dollar budget spent": { code: "budget", budget: "dollar" },
    "token budget spent": { code: "budget", budget: "token" },
    "stopped by hand": { code: "by-hand" },
    "issue closed": { code: "issue-closed" },
    "pull request closed": { code: "pull-closed" },
    "pull request merged": { code: "pull-merged" },
  }),
);

/** The causes that nothing acts on keep their words. */
function causeOf(text: string): Cause {
  const label = /^the (.+) label was removed$/s.exec(text)?.[1];
  return label ? { code: "unlabelled", label } : (CAUSE_BY_WORDS.get(text) ?? { code: "words", text });
}

/** It held the mean of the incumbent's runs, and their deviations among the others. Its keeps can only be pruned. */
function beliefOf(belief: Stored): Stored {
  const { meanOfRuns, keep, ...incumbent } = objectOf(belief.incumbent);
  return {
    ...startBelief("auto"),
    ...belief,
    gaps: largestGain(belief),
    incumbent: belief.incumbent && {
      ...incumbent,
      runs: [{ seed: -1, value: meanOfRuns, apart: false }],
      seen: [],
      losses: [],
      lossesChecked: 0,
      keep: keep && { ...objectOf(keep), lessCode: false, isJump: false, checks: 0, moved: 0 },
    },
  };
}

/** Without it, a gain like the task's earlier ones would pass for a jump. One gap is too few for other rules to trust. */
function largestGain({ steps, incumbent }: Stored): number[] {
  const meanOf = (level: unknown) => Number(objectOf(level).mean);
  const { level, keep } = objectOf(incumbent);
  const gains = [...Object.values(objectOf(steps)).map(meanOf), meanOf(level) - meanOf(objectOf(keep).before)];
  const largest = Math.max(0, ...gains.filter(Number.isFinite));
  return largest > 0 ? [largest] : [];
}

/** A question mark stood before a file that the evaluation was not known to load. */
const withPlainReaders = (holder: Stored): Stored =>
  Array.isArray(holder.seedReaders)
    ? { ...holder, seedReaders: holder.seedReaders.map((reader) => String(reader).replace(/^\?/, "")) }
    : holder;

const claimOf = (claim: Stored): Stored => ({
  ...claim,
  confidence: 0.95,
  pairs: [],
  lost: null,
  worse: typeof claim.high === "number" && claim.high < 0,
  byOthers: null,
  unchanged: false,
  price: null,
});

function reasonsOf({ reason }: Stored): Reason[] {
  const text = String(reason);
  return [{ code: "words", text, byScore: !/ But |holds this change already|conflicts with the newer/.test(text) }];
}

function roundOf(round: Stored): Stored {
  const todo = round.todo === null ? null : objectOf(round.todo);
  const wish = /^(.*?) \(Round \d+ made this change /s.exec(String(todo?.text))?.[1];
  const again = round.driver === "revisit" ? /^Round (\d+) again: /.exec(String(round.idea))?.[1] : undefined;
  return { ...round, why: reasonsOf(round), todo: todo && { ...todo, wish }, again: again && Number(again) };
}
