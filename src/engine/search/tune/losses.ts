/**
 * Maps results (lower is better, null is a crash) onto a scale that a smooth model can fit.
 * The better half keeps its proportions, from 0 to 1, because that is where the search is decided.
 * The worse half keeps only its order, from 1 to 2, so one diverged run cannot flatten everything else.
 * A crash is as bad as the worst result, which steers the search away from its neighbours.
 */
export function toLosses(results: readonly (number | null)[]): number[] {
  const levels = [...new Set(results.filter((result) => result !== null))].sort((a, b) => a - b);
  // The median of the distinct values, so that a plateau holding most of the runs cannot be the whole scale.
  const middle = Math.floor(levels.length / 2);
  const [best = 0] = levels;
  const median = levels[middle] ?? 0;
  const lossOf = new Map(
    levels.map((level, rank) => [
      level,
      rank > middle ? 1 + (rank - middle) / (levels.length - 1 - middle) : (level - best) / (median - best) || 0,
    ]),
  );
  return results.map((result) => (result === null ? 2 : (lossOf.get(result) ?? 2)));
}
