import type { Entry, Evidence, Result } from "./draft.ts";

// What measurements say of an entry.

const LOSS_WEIGHT = 3;
const UNUSED_WEIGHT = 0.1;
export const LOSSES_TO_RETIRE = 2;

export const tasksIn = (evidence: Evidence[]): number => new Set(evidence.map(({ task }) => task)).size;

/** A loss is no evidence for a route, nor a gain for a dead end. */
export const supports = ({ kind }: Pick<Entry, "kind">, { gain }: Evidence): boolean =>
  kind === "route" ? gain > 0 : kind === "dead-end" ? gain < 0 : gain !== 0;

/** Why the evidence is enough for a promotion, or null if it is not. Age is never a reason. */
export function groundsOf(evidence: Evidence[]): string | null {
  const confirmed = evidence.find(({ claim }) => claim !== null);
  if (confirmed) return `Measured in task ${confirmed.task}, whose claim was confirmed.`;
  return tasksIn(evidence) > 1 ? `Measured in ${tasksIn(evidence)} tasks.` : null;
}

export function countOutcomes(results: Result[]): Record<Result["outcome"], number> {
  const counts = { won: 0, lost: 0, unused: 0 };
  for (const { outcome } of results) counts[outcome]++;
  return counts;
}

/** From 0 to 1: the share of what is known that speaks for it. */
function trustOf({ evidence, results, keeper }: Entry): number {
  const { lost, unused } = countOutcomes(results);
  const wins = new Set([...evidence, ...results.filter(({ outcome }) => outcome === "won")].map(({ task }) => task));
  const forIt = 1 + wins.size + Number(keeper !== null);
  return forIt / (forIt + 1 + LOSS_WEIGHT * lost + UNUSED_WEIGHT * unused);
}

/** From a half to 1. Of a task's routes, the one that made most of its gain counts most, whatever the metric's scale. */
function strengthOf({ kind, evidence }: Entry): number {
  if (kind !== "route" || evidence.length === 0) return 1;
  // An estimate that may be all luck adds nothing.
  const sure = ({ gain, low, source }: Evidence) => (source === "search" && (low ?? 0) <= 0 ? 0 : Math.max(0, gain));
  return 0.5 + 0.5 * Math.max(...evidence.map((piece) => (piece.claim ? Math.min(1, sure(piece) / piece.claim) : 0.5)));
}

export const worthOf = (entry: Entry): number => trustOf(entry) * strengthOf(entry);

export function hasStoppedWinning(results: Result[]): boolean {
  const latest = results.filter(({ outcome }) => outcome !== "unused").slice(-LOSSES_TO_RETIRE);
  return latest.length === LOSSES_TO_RETIRE && latest.every(({ outcome }) => outcome === "lost");
}
