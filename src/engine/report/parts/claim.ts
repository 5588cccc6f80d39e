import { formatSeconds } from "../../base/duration.ts";
import { bullets, present, sentences } from "../../base/text/blocks.ts";
import { formatEstimate, inline, listSome, plural } from "../../base/text/text.ts";
import type { Claim } from "../../records/search.ts";
import { needsSeed, readsSeed } from "../../search/conclude.ts";
import { planOf } from "../../search/plan.ts";
import { claimOf, holdsKeep, oriented, type TaskState } from "../../state/state.ts";
import { noiseOf } from "../../stats/belief.ts";
import type { GainClaim } from "../../stats/claim.ts";

const SEED_LINE = 'seed = int(os.environ.get("LOOPWRIGHT_SEED", 0))';

function gainText({ gain, low, high }: GainClaim): string {
  if (low === null || high === null) return `${formatEstimate(gain)} (too few runs for an interval)`;
  const exact = low === high ? ", as the runs agree exactly" : "";
  return `${formatEstimate(gain)} (95% interval ${formatEstimate(low)} to ${formatEstimate(high)}${exact})`;
}

function holdoutText({ holdout }: Claim): string {
  if (!holdout) return "";
  const { gain } = holdout;
  if (gain === null)
    return "The holdout's command failed or printed no metric; its logs are in the ledger, under measurements.";
  return `On the holdout the ${gain < 0 ? "result is worse, with a gain of" : "gain is"} ${gainText({ ...holdout, gain })}.`;
}

/** What can be said of the result, which leads every report. Empty while the search goes on, and without a metric. */
export function claimLine(task: TaskState): string {
  if (!isConcluded(task)) return "";
  const claim = claimOf(task);
  const obstacle = whyNoClaim(task);
  if (obstacle || !claim) return sentences(`No gain was confirmed: ${obstacle}.`, missedLine(task));
  if (!claim.confirmed) return sentences("No gain was confirmed.", unconfirmedLine(task));
  return sentences(
    `Confirmed gain of ${gainText(claim)}: ${meansText(task, claim)}.`,
    holdoutText(claim),
    missedLine(task),
  );
}

const isConcluded = ({ settings, status, branch }: TaskState): boolean =>
  Boolean(settings.evaluation.metric) && status === "done" && branch.baseline !== null;

/** Why no gain was confirmed, for use under a headline that says so. */
export function unconfirmedLine(task: TaskState): string {
  if (!isConcluded(task)) return "";
  const claim = claimOf(task);
  const obstacle = whyNoClaim(task);
  if (obstacle || !claim)
    return sentences(`${obstacle.charAt(0).toUpperCase()}${obstacle.slice(1)}.`, missedLine(task));
  const difference = claim.oneSeed ? "which may be a lucky one" : `a difference of ${gainText(claim)}`;
  return sentences(
    holdoutText(claim),
    `${claim.holdout ? "On the search's data, " : ""}${meansText(task, claim)}, ${difference}.`,
    claim.oneSeed &&
      "The result does not use LOOPWRIGHT_SEED, or never varied with it; if it is at a ceiling, declare that under bounds.",
    claim.failures > 0 && `The result failed on ${plural(claim.failures, "more seed")}.`,
    missedLine(task),
  );
}

/** Null if there is no target, or it was reached. A mean beyond the target does not confirm it, but has not missed it. */
export function shortfallOf(task: TaskState): "missed" | "unconfirmed" | null {
  const { evaluation } = task.settings;
  if (evaluation.target === undefined || task.stop?.cause?.code === "target") return null;
  const claim = claimOf(task);
  return claim && oriented(evaluation, claim.result - evaluation.target) >= 0 ? "unconfirmed" : "missed";
}

function missedLine(task: TaskState): string {
  const shortfall = shortfallOf(task);
  const outcome = shortfall === "missed" ? "not reached" : "met on average, but not confirmed";
  return shortfall ? `The target of ${task.settings.evaluation.target} was ${outcome}.` : "";
}

/** The claim's details, for use under a headline that already gives both means. */
export function confirmationLine(task: TaskState, claim: Claim): string {
  const runs = `Baseline and result were both run again, on ${plural(claim.seeds, "seed")} that the search never used.`;
  return sentences(`Confirmed gain of ${gainText(claim)}.`, runs, holdoutText(claim), missedLine(task));
}

/** Empty if the task has a claim about what it kept. */
function whyNoClaim(task: TaskState): string {
  if (task.progress.tally.kept === 0) return "nothing was kept";
  if (!holdsKeep(task)) return "all that was kept has been reverted";
  if (claimOf(task)) return "";
  if (task.search.triedCommit === task.branch.head) return "the runs on fresh seeds failed";
  if (planOf(task).claimPairs === 0) return "the hours left no room for runs on fresh seeds";
  return "the task ended before its result was run on fresh seeds";
}

function meansText({ settings }: TaskState, { baseline, result, oneSeed, seeds }: Claim): string {
  const on = oneSeed ? "one seed" : plural(seeds, "fresh seed");
  return `${settings.evaluation.metric} went from ${formatEstimate(baseline)} to ${formatEstimate(result)} on ${on}`;
}

export const selfReportedLine = ({ settings }: TaskState): string =>
  `${settings.evaluation.metric} is self-reported: editable code prints it. To fix that, have run save its output, and set score to protected code that reads it as data.`;

/** What a reader should know before believing the numbers. */
export function caveatsOf(task: TaskState): string[] {
  const { settings, search } = task;
  const { footprint, pushedByOthers, incumbent } = task.branch;
  const { metric, noise, holdout } = settings.evaluation;
  if (!metric || !incumbent) return [];
  const seedless = needsSeed(task) && !readsSeed(search.origin?.seedReaders ?? [], noiseOf(search.belief) !== 0);
  return present(
    seedless &&
      `The evaluation does not read LOOPWRIGHT_SEED, so any gain will be labelled "one seed" and not confirmed. Seed it with a line such as ${SEED_LINE}, or write "noise: none" if seeds play no part.`,
    !seedless &&
      noise === "auto" &&
      noiseOf(search.belief) === 0 &&
      "Every seed gave the same number, so the evaluation is taken for exact. If it should vary, check that the seed is really used.",
    footprint.selfReported && selfReportedLine(task),
    holdout && incumbent.testbed.sandbox === "none" && "There is no sandbox, so the holdout is not sealed.",
    search.prunedRounds.length > 0 &&
      `Pruning took out the changes of round ${listSome(search.prunedRounds.map(String), 20)}, which did nothing measurable.`,
    pushedByOthers && "The branch also holds commits that people pushed, which the claim does not credit to the agent.",
  );
}

export const caveatList = (task: TaskState): string => bullets(caveatsOf(task).map((caveat) => inline(caveat, 600)));

/** How the hours will be spent. */
export function planLine(task: TaskState): string {
  if (!task.settings.evaluation.metric || !task.branch.incumbent) return "";
  const { rounds, runSeconds, ideaSeconds, claimPairs, pruneRuns } = planOf(task);
  const pruning = pruneRuns > 0 ? `up to ${plural(pruneRuns, "run")}` : "none";
  const claim =
    claimPairs > 0
      ? `${plural(claimPairs, "pair")} of runs for the claim and ${pruning} for pruning`
      : "no runs for a claim; raise budget.hours to get one";
  const fit =
    rounds >= task.budget.rounds ? `the budget of ${plural(rounds, "round")}` : `about ${plural(rounds, "round")}`;
  return `At ${formatSeconds(runSeconds)} a run and ${task.progress.rounds === 0 ? "an assumed " : ""}${formatSeconds(ideaSeconds)} an idea, ${fit} will fit, with ${claim}.`;
}
