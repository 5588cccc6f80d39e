import { formatSeconds } from "../../base/duration.ts";
import { section, sentences, table } from "../../base/text/blocks.ts";
import {
  formatGain,
  formatInterval,
  formatMetric,
  formatRough,
  formatScores,
  uncertaintyOf,
} from "../../base/text/numbers.ts";
import { capitalized, formatBytes, listSome, oneLine, plural } from "../../base/text/text.ts";
import { describeFinding } from "../../records/measurement.ts";
import { shortSha } from "../../records/refs.ts";
import type { Claim } from "../../records/search.ts";
import { planOf } from "../../search/plan.ts";
import { auditOf, claimOf, hasEnded, holdsKeep, oriented, type TaskState } from "../../state/state.ts";
import { confidenceAfter, type GainClaim, isUnfair, type Pair } from "../../stats/claim.ts";

/** A result is costly if it takes this many times the baseline's amount, and more than small runs vary by. */
const COSTLY = 1.5;
const PRICES = [
  { key: "seconds", name: "time", least: 1, format: formatSeconds },
  { key: "memoryMb", name: "memory", least: 50, format: (mb: number) => formatBytes(mb * 2 ** 20) },
  { key: "gpuMemoryMb", name: "GPU memory", least: 256, format: (mb: number) => formatBytes(mb * 2 ** 20) },
] as const;

export const confidenceOf = ({ confidence }: Claim): string => `${Number((100 * confidence).toPrecision(3))}%`;

/** The baseline's mean and the result's, rounded as the gain between them is. */
export const meansOf = (claim: Claim): [string, string] =>
  formatScores(claim.baseline, claim.result, uncertaintyOf(claim));

function gainText(figure: GainClaim, claim: Claim): string {
  const uncertainty = uncertaintyOf(figure);
  const gain = formatGain(figure.gain, uncertainty);
  if (uncertainty === null) return `${gain} (too few runs for an interval)`;
  if (uncertainty === 0) return `${gain} (the runs agree exactly)`;
  return `${gain} (${confidenceOf(claim)} interval ${formatInterval(figure)})`;
}

function holdoutText(claim: Claim): string {
  const { holdout } = claim;
  if (!holdout) return "";
  const { gain } = holdout;
  if (gain === null)
    return "The holdout's command failed or printed no metric; its logs are in the ledger, under measurements.";
  return `On the holdout the ${gain < 0 ? "result is worse, with a gain of" : "gain is"} ${gainText({ ...holdout, gain }, claim)}.`;
}

/** Such as "3 times the time (15m against 5m)". Empty unless the result takes much more than the baseline. */
export function priceText({ price }: Claim): string {
  const costs = PRICES.flatMap(({ key, name, least, format }) => {
    const [from = null, to = null] = [price?.baseline[key], price?.result[key]];
    if (!from || to === null || to < COSTLY * from || to - from < least) return [];
    return `${formatRough(to / from)} times the ${name} (${format(to)} against ${format(from)})`;
  });
  return costs.join(" and ");
}

/** What the mean hides: seeds that the result lost, failures on either side, and people's part. */
function detailsText(claim: Claim): string {
  const { pairs, lost, byOthers, confidence, oneSeed } = claim;
  const seedsWhere = (side: Pair["failed"]) =>
    pairs.flatMap(({ seed, failed }) => (failed === side ? String(seed) : []));
  const failure = (who: string, side: Pair["failed"], outcome: string) =>
    seedsWhere(side).length > 0 && `${who} failed or diverged on seed ${listSome(seedsWhere(side), 5)}${outcome}.`;
  const compared = pairs.filter((pair) => !isUnfair(pair)).length;
  return sentences(
    compared > 1 && !oneSeed && `The result lost on ${lost} of ${compared} seeds.`,
    failure("The result alone", "result", ""),
    failure("The baseline alone", "baseline", ", which is left out"),
    failure("Baseline and result both", "both", ", which is left out"),
    byOthers !== null &&
      byOthers !== 0 &&
      (byOthers > 0
        ? `People's commits gained ${formatGain(byOthers, uncertaintyOf(claim))} of the difference, which is not counted in the gain.`
        : `People's commits lost ${formatGain(0 - byOthers, uncertaintyOf(claim))}, which is counted in the gain.`),
    confidence > confidenceAfter(0) && !oneSeed && "The interval is wider than 95%, since an earlier claim failed.",
  );
}

/** Each seed's pair. With no claim on the branch as it is, this shows the last one that was made. */
export function pairsSection(task: TaskState): string {
  const { claim, failures, origin, triedCommit } = task.search;
  const pairs = claim?.pairs ?? failures;
  const commit = claim?.commit ?? triedCommit;
  if (!commit || pairs.length === 0 || !hasEnded(task)) return "";
  const { evaluation } = task.settings;
  const cell = (value: number | null) => (value === null ? "failed" : formatMetric(value));
  const outcomeOf = ({ baseline, result, failed }: Pair) => {
    if (failed)
      return {
        baseline: "left out: the baseline failed",
        both: "left out: both failed",
        result: "lost: the result failed",
      }[failed];
    const gain = oriented(evaluation, (result ?? 0) - (baseline ?? 0));
    return gain > 0 ? "won" : gain < 0 ? "lost" : "tied";
  };
  const title = claim?.oneSeed ? "Each pair of runs" : "Each fresh seed";
  return section(
    commit === (task.branch.movedTo ?? task.branch.head) ? title : `${title}, before the branch last moved`,
    table(
      ["Seed", `Baseline (${shortSha(origin?.commit ?? task.base.sha)})`, `Result (${shortSha(commit)})`, "Outcome"],
      pairs.map((pair) => [String(pair.seed), cell(pair.baseline), cell(pair.result), outcomeOf(pair)]),
    ),
  );
}

/** Whether the branch's result was put to its claim, and did not pass. */
export const hasFailedClaim = (task: TaskState): boolean =>
  holdsKeep(task) && !task.branch.movedTo && task.search.triedCommit === task.branch.head && !claimOf(task)?.confirmed;

/** The headline of a task with a metric that confirmed no gain. */
export function failureHeadline(task: TaskState): string {
  if (claimOf(task)?.worse) return "No gain was confirmed: the result is worse than the baseline";
  return auditOf(task)?.review?.pass === false
    ? "No gain was confirmed: the reviewer refused the changes"
    : "No gain was confirmed";
}

/** What can be said of the result, which leads every report. Empty while the search goes on, and without a metric. */
export function claimLine(task: TaskState): string {
  if (!isConcluded(task)) return "";
  const claim = claimOf(task);
  const obstacle = whyNoClaim(task);
  if (obstacle || !claim) return sentences(`No gain was confirmed: ${obstacle}.`, missedLine(task));
  if (!claim.confirmed) return sentences(`${failureHeadline(task)}.`, unconfirmedLine(task));
  const price = priceText(claim);
  return sentences(
    `Confirmed gain of ${gainText(claim, claim)}: ${meansText(task, claim)}${price && `, at ${price}`}.`,
    detailsText(claim),
    holdoutText(claim),
    missedLine(task),
  );
}

const isConcluded = (task: TaskState): boolean =>
  Boolean(task.settings.evaluation.metric) && hasEnded(task) && task.branch.baseline !== null;

/** Why no gain was confirmed, for use under a headline that says so. */
export function unconfirmedLine(task: TaskState): string {
  if (!isConcluded(task)) return "";
  const claim = claimOf(task);
  const obstacle = whyNoClaim(task);
  if (obstacle || !claim) return sentences(`${capitalized(obstacle)}.`, missedLine(task));
  const review = auditOf(task)?.review;
  const findings =
    review?.pass === false ? review.findings.map(describeFinding).map((finding) => oneLine(finding, 200)) : [];
  const difference = claim.oneSeed
    ? "which may be a lucky one"
    : `a ${claim.byOthers ? "gain" : "difference"} of ${gainText(claim, claim)}`;
  return sentences(
    findings.length > 0 && `The reviewer found: ${listSome(findings, 2).replace(/\.$/, "")}.`,
    holdoutText(claim),
    `${claim.holdout ? "On the search's data, " : ""}${meansText(task, claim)}, ${difference}.`,
    claim.unchanged && "The result's files are the baseline's, so that is noise.",
    claim.oneSeed &&
      'The runs do not use LOOPWRIGHT_SEED, or never varied with it. If seeds play no part, write "noise: none"; if the score is at a ceiling, declare that under bounds. Either takes effect in a new task.',
    detailsText(claim),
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
  return sentences(
    `Confirmed gain of ${gainText(claim, claim)}.`,
    runs,
    detailsText(claim),
    holdoutText(claim),
    missedLine(task),
  );
}

/** Empty if the task has a claim about what it kept. */
function whyNoClaim(task: TaskState): string {
  if (task.branch.movedTo) return `the branch has moved to ${shortSha(task.branch.movedTo)} since the task ended`;
  if (task.progress.tally.kept === 0) return "nothing was kept";
  if (!holdsKeep(task)) return "all that was kept has been taken out again";
  if (claimOf(task)) return "";
  if (task.search.triedCommit === task.branch.head) return failuresText(task.search.failures);
  if (planOf(task).claimPairs === 0) return "the hours left no room for runs on fresh seeds";
  return "the task ended before its result was run on fresh seeds";
}

function failuresText(pairs: Pair[]): string {
  const crashes = (side: "baseline" | "result") => pairs.filter((pair) => pair[side] === null).length;
  return pairs.length > 0
    ? `the result failed on ${crashes("result")} of ${plural(pairs.length, "fresh seed")}, and the baseline on ${crashes("baseline")}`
    : "the runs on fresh seeds failed";
}

function meansText({ settings }: TaskState, claim: Claim): string {
  const on = claim.oneSeed ? "one seed" : plural(claim.seeds, "fresh seed");
  return `${settings.evaluation.metric} went from ${meansOf(claim).join(" to ")} on ${on}`;
}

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
  const assumed = task.progress.rounds === 0 ? "an assumed " : "";
  const idea = ideaSeconds > 0 ? ` and ${assumed}${formatSeconds(ideaSeconds)} an idea` : "";
  return `At ${formatSeconds(runSeconds)} a run${idea}, ${fit} will fit, with ${claim}.`;
}
