import { formatSeconds } from "../duration.ts";
import { readsSeed } from "../search/conclude.ts";
import { claimOf } from "../search/values.ts";
import { planOf } from "../search/work.ts";
import type { TaskState } from "../state.ts";
import { noiseOf } from "../stats/belief.ts";
import type { GainClaim } from "../stats/claim.ts";
import { listSome, plural } from "../text/cut.ts";
import { formatEstimate } from "../text/number.ts";

const SEED_LINE = 'seed = int(os.environ.get("LOOPWRIGHT_SEED", 0))';

function gainText({ gain, low, high }: GainClaim): string {
  const interval =
    low === null || high === null
      ? "too few runs for an interval"
      : `95% interval ${formatEstimate(low)} to ${formatEstimate(high)}`;
  return `${formatEstimate(gain)} (${interval})`;
}

/** What can be said of the result, which leads every report. Empty while the search goes on, and without a metric. */
export function claimLine(task: TaskState): string {
  const { metric } = task.settings.evaluation;
  const claim = claimOf(task);
  if (!metric || task.status !== "done" || !task.baseline) return "";
  if (task.tally.kept === 0) return "No gain was confirmed: nothing was kept.";
  if (!claim && task.search.triedCommit !== task.head)
    return "No gain was confirmed: the task ended before its result was run on fresh seeds.";
  if (!claim) return "No gain was confirmed: the budget had no room for runs on fresh seeds, or they all failed.";

  const seeds = claim.oneSeed ? "one seed" : plural(claim.seeds, "fresh seed");
  const measured = `${metric} went from ${formatEstimate(claim.baseline)} to ${formatEstimate(claim.result)} on ${seeds}`;
  const holdout = claim.holdout ? ` On the holdout the gain is ${gainText(claim.holdout)}.` : "";
  if (claim.confirmed) return `Confirmed gain of ${gainText(claim)}: ${measured}.${holdout}`;
  if (claim.oneSeed) {
    return `No gain was confirmed: ${measured}, which may be a lucky one. The result does not use LOOPWRIGHT_SEED, or never varied with it; if it is at a ceiling, declare that under bounds.${holdout}`;
  }
  const why = claim.failures > 0 ? ` The result failed on ${plural(claim.failures, "more seed")}.` : "";
  return `No gain was confirmed${claim.holdout?.confirmed === false ? " on the holdout" : ""}: ${measured}, a difference of ${gainText(claim)}.${why}${holdout}`;
}

export const selfReportedLine = ({ settings }: TaskState): string =>
  `${settings.evaluation.metric} is self-reported: editable code prints it. To fix that, have run save its output, and set score to protected code that reads it as data.`;

/** What a reader should know before believing the numbers. */
export function caveatsOf(task: TaskState): string[] {
  const { settings, footprint, search, pushedByOthers, incumbent } = task;
  const { metric, noise, holdout } = settings.evaluation;
  if (!metric || !incumbent) return [];
  const seedless =
    noise !== "none" && noise !== 0 && !readsSeed(search.origin?.seedReaders ?? [], noiseOf(search.belief) !== 0);
  return [
    seedless &&
      `The evaluation does not read LOOPWRIGHT_SEED, so any gain will be labelled "one seed" and not confirmed. Seed it with a line such as ${SEED_LINE}, or write "noise: none" if seeds play no part.`,
    footprint.selfReported && selfReportedLine(task),
    holdout && incumbent.testbed.sandbox === "none" && "There is no sandbox, so the holdout is not sealed.",
    search.prunedRounds.length > 0 &&
      `Pruning took out the changes of round ${listSome(search.prunedRounds.map(String), 20)}, which did nothing measurable.`,
    pushedByOthers && "The branch also holds commits that people pushed, which the claim does not credit to the agent.",
  ].filter((caveat) => typeof caveat === "string");
}

/** How the hours will be spent. */
export function planLine(task: TaskState): string {
  if (!task.settings.evaluation.metric || !task.incumbent) return "";
  const { rounds, runSeconds, ideaSeconds, claimPairs, pruneRuns } = planOf(task);
  const claim =
    claimPairs > 0
      ? `${plural(claimPairs, "pair")} of runs for the claim and ${pruneRuns} for pruning`
      : "no runs for a claim; raise budget.hours to get one";
  const fit = rounds >= task.budget.rounds ? `all ${plural(rounds, "round")}` : `about ${plural(rounds, "round")}`;
  return `At ${formatSeconds(runSeconds)} a run and ${formatSeconds(ideaSeconds)} an idea, ${fit} will fit, with ${claim}.`;
}
