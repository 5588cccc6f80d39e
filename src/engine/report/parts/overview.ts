import { present, section, sentences } from "../../base/text/blocks.ts";
import { formatGain, formatMetric, formatPercentChange, uncertaintyOf } from "../../base/text/numbers.ts";
import { byteLength, code, fenced, inline, listSome, oneLine, plural, shellQuoted } from "../../base/text/text.ts";
import { describeFailure, isFailure, passedOf, planChecks } from "../../records/measurement.ts";
import { wasClosed } from "../../records/reasons.ts";
import { experimentBranch, shortSha } from "../../records/refs.ts";
import type { Claim } from "../../records/search.ts";
import {
  claimOf,
  hasEnded,
  hasKept,
  isBuilding,
  isDrafting,
  spell,
  standingOf,
  type TaskState,
} from "../../state/state.ts";
import { isUnfair } from "../../stats/claim.ts";
import { doubtLines } from "./caveats.ts";
import { type Changes, holdsChange } from "./changes.ts";
import {
  confirmationLine,
  failureHeadline,
  hasFailedClaim,
  meansOf,
  priceText,
  shortfallOf,
  unconfirmedLine,
} from "./claim.ts";
import { moneyStopLine } from "./money.ts";
import { ceilingHint, fixOf, raiseOf, resultLine, spendLine, withdrawalAdvice } from "./progress.ts";

// What a reader first asks about a task, in plain sentences for the pull request, the hand-off and the terminal.

const NAMED_CHANGES = 3;

const isSolved = ({ stop }: TaskState): boolean => stop?.cause?.code === "solved";
const confirmedClaim = (task: TaskState): Claim | null =>
  hasEnded(task) && claimOf(task)?.confirmed ? claimOf(task) : null;
const sentence = (text: string): string => text.replace(/(?<![.?!"])$/, ".");
const giving = (task: TaskState, command: string): string =>
  `${task.issue === null ? "run" : "write"} ${spell(task, command)}`;

/** Did it work? The search's own numbers flatter the result, so they never appear here. */
export function headline(task: TaskState): string {
  const { metric } = task.settings.evaluation;
  const standing = standingOf(task);
  const claim = confirmedClaim(task);
  if (claim) {
    const share = formatPercentChange(claim.baseline, claim.result);
    const price = priceText(claim);
    const byOthers = claim.byOthers ?? 0;
    const theirs = byOthers > 0 ? `, ${formatGain(byOthers, uncertaintyOf(claim))} of it by people's commits` : "";
    const moved = `${metric} ${claim.result < claim.baseline ? "fell" : "rose"} from ${meansOf(claim).join(" to ")}${share && ` (${share})`}${theirs}${price && `, at ${price}`}`;
    const shortfall = shortfallOf(task);
    if (!shortfall) return `It worked: ${moved}`;
    return `Better, but ${shortfall === "missed" ? "short of the target" : "the target is not confirmed"}: ${moved}`;
  }
  if (hasEnded(task)) {
    if (isSolved(task)) return hasKept(task) ? "It worked: all checks pass" : "All checks passed from the start";
    if (!standing) return "It ended without a result";
    if (metric && task.branch.baseline && task.build && task.progress.tally.kept === 0)
      return "It is built, with no gain beyond that";
    return metric && task.branch.baseline ? failureHeadline(task) : `Not solved: ${passedOf(standing)}`;
  }
  const state = { running: "Running", paused: "Paused", blocked: "Needs you", done: "Done" }[task.status];
  if (isDrafting(task))
    return `${state}: ${task.draft?.stage === "approval" ? "an evaluator waits for approval" : "an evaluator is being drafted"}`;
  if (!standing) return `${state}: there is no baseline yet`;
  if (isBuilding(task)) return `${state}: the project is being built`;
  if (task.status === "blocked") return `${state}: the task is blocked`;
  return `${state}: ${metric ? "no gain is confirmed yet" : passedOf(standing)}`;
}

/** By how much, and how surely? */
export function evidenceLine(task: TaskState): string {
  const claim = confirmedClaim(task);
  if (claim) return confirmationLine(task, claim);
  const failing = standingOf(task)?.checks.filter(isFailure) ?? [];
  return sentences(
    unconfirmedLine(task),
    // Beside a claim, the search's estimate would only be a second, rosier number.
    !(hasEnded(task) && claimOf(task)) && resultLine(task),
    failing.length > 0 && `Still failing: ${listSome(failing.map(describeFailure), 3)}.`,
  );
}

/** What changed? */
export function changedLine(task: TaskState, { held, leading, untold }: Changes): string {
  if (held.length + untold === 0) return hasKept(task) ? "Nothing: all that was kept has been taken out again." : "";
  if (held.length === 0) return `What ${plural(untold, "earlier round")} kept.`;
  const files = [...new Set(held.flatMap(({ rounds }) => rounds.flatMap((round) => round.files ?? [])))];
  const named = held.slice(0, NAMED_CHANGES).map(({ rounds, credit }) => {
    const ideas = oneLine(rounds.map(({ idea }) => idea.replace(/\.$/, "")).join(" + "), 90);
    // A gain that has no room for its interval here is named only if it is exact, or was measured and is clearly there.
    const isSure = credit?.low === credit?.gain || (credit?.source !== "search" && (credit?.low ?? 0) > 0);
    return credit && isSure && held.length > 1
      ? `${ideas} (gain ${formatGain(credit.gain, uncertaintyOf(credit))})`
      : ideas;
  });
  const where = files.length > 0 ? `, in ${listSome(files, 4)}` : "";
  if (untold > 0)
    return `${plural(held.length, "recent change")} and ${plural(untold, "earlier kept round")}. Among the recent: ${named.join("; ")}.`;
  const some = held[0]?.credit && leading.includes(NAMED_CHANGES) ? ". The largest:" : ". Among them:";
  const lead = held.length <= NAMED_CHANGES ? ":" : some;
  return `${plural(held.length, "change")}${where}${lead} ${named.join("; ")}.`;
}

/** What did it cost? */
export function costSentence(task: TaskState): string {
  return `${spendLine(task)}.${task.status === "done" && task.stop ? ` Stopped: ${sentence(task.stop.reason)}` : ""}`;
}

/** What should I do now? */
export function nextLine(task: TaskState, changes: Changes): string {
  const { status, stop, issue, steering } = task;
  if (status === "running")
    return steering.requests.length > 0
      ? "The task goes on, but something waits for your approval."
      : "Nothing is needed.";
  if (status === "paused") {
    if (stop?.cause?.code === "withdrawal")
      return `${sentence(`It paused, since ${stop.reason}`)} ${withdrawalAdvice(task)}`;
    const how = stop?.cause?.code === "unlabelled" ? "add the label again" : giving(task, "resume");
    return `To go on, ${how}. Why it paused: ${sentence(stop?.reason ?? "")}`;
  }
  if (status === "blocked") {
    const wake = isDrafting(task) ? "" : ` Guidance in a ${issue === null ? "message" : "comment"} wakes the task.`;
    const { advice, settings } = fixOf(task);
    const fix = settings ? `${advice} see the task's status.` : advice;
    return `${sentence(oneLine(stop?.reason ?? "", 700))} ${fix}${stop?.wakes ? wake : ` Then ${giving(task, "resume")}.`}`;
  }
  if (wasClosed(stop?.cause)) return "To go further, label a new issue.";
  if (task.branch.movedTo) return `To measure the branch as it is now, ${giving(task, "resume")}.`;
  return sentences(afterEnd(task, changes), furtherLine(task), moneyStopLine(task));
}

function afterEnd(task: TaskState, { held, untold }: Changes): string {
  const local = task.issue === null;
  const review = `Review the changes${local ? ` (git diff ${shortSha(task.base.sha)} ${experimentBranch(task.id)})` : ""}`;
  if (held.length + untold === 0) {
    if (task.branch.pushedByOthers || task.draft?.proven)
      return "No round's change is on the branch. Merge it only for what else it holds.";
    return `There is nothing to merge${local ? "" : ", so this pull request can be closed"}.`;
  }
  if (confirmedClaim(task) || isSolved(task) || (task.branch.baseline && task.progress.tally.kept === 0))
    return `${review}, and merge ${local ? "that branch" : "this pull request"}${doubtLines(task).length > 0 ? " only if the doubts above prove groundless" : ""}.`;
  if (hasFailedClaim(task))
    return "The changes failed their claim, so there is nothing to merge. They stay on the branch for you to read.";
  return task.settings.evaluation.metric && task.branch.baseline
    ? `${review}. They were never run on fresh seeds, so nothing proves a gain.`
    : `${review}, and merge them only if a part of the solution is of use.`;
}

function furtherLine(task: TaskState): string {
  const amount = raiseOf(task)?.amount;
  return amount
    ? `Or, to search on, ${giving(task, `budget ${amount}`)} and ${spell(task, "resume")}.${ceilingHint(task)}`
    : "";
}

const MAX_SCRIPT_BYTES = 4000;

/** Commands to paste into a shell in a clone, which measure the result again on the seeds behind its number. */
export function reproduceSection(task: TaskState): string {
  const standing = standingOf(task);
  if (!standing || !holdsChange(task)) return "";
  const { search, settings } = task;
  const { metric, env } = settings.evaluation;
  const claim = search.ending || !claimOf(task)?.pairs.length ? null : claimOf(task);
  const seeds = claim ? seedsOf(claim) : [standing.seed];
  const runs = seeds.length;
  const outcome =
    metric && claim
      ? `${inline(metric)} ${runs > 1 ? "averaged" : "was"} ${meansOf(claim)[1]}`
      : metric && standing.metric !== null
        ? `${inline(metric)} was ${formatMetric(standing.metric)}`
        : passedOf(standing);
  const script = scriptFor(task, seeds);
  const block = fenced(script, "sh");
  // The script is shown only if it needs no cutting or cleaning, since either would change what it does.
  const intact = byteLength(script) <= MAX_SCRIPT_BYTES && block.includes(script);
  const { gpus, cpu } = standing.testbed;
  return section(
    "Reproduce it",
    intact
      ? block
      : `Run the evaluation ${code(settings.evaluationName)} on commit ${task.branch.head}, with \`LOOPWRIGHT_SEED\` set to ${seeds.join(", ")}.`,
    sentences(
      `On ${inline(gpus[0] ?? cpu, 100)}, ${outcome}.`,
      claim && search.origin && `With the baseline's commit, ${search.origin.commit}, it was ${meansOf(claim)[0]}.`,
      env.length > 0 && `Set ${listSome(env.map(code), 5)} first.`,
      "This runs the agent's code outside the sandbox, so read the changes first.",
    ),
  );
}

const seedsOf = ({ pairs }: Claim): number[] =>
  pairs.flatMap((pair) => (isUnfair(pair) || pair.result === null ? [] : pair.seed));

function scriptFor({ id, issue, settings, branch }: TaskState, seeds: number[]): string {
  const kinds = ["precondition", "run", "score", ...(settings.evaluation.metric ? [] : ["guard"])];
  const commands = planChecks(settings.evaluation)
    .filter(({ kind }) => kinds.includes(kind))
    .map(({ name }) => `  LOOPWRIGHT_SEED=$seed sh -c ${shellQuoted(name.trim())}`);
  return present(
    issue !== null && `git fetch origin ${experimentBranch(id)}`,
    `git switch --detach ${branch.head}`,
    settings.setup && `sh -c ${shellQuoted(settings.setup.trim())}`,
    commands.length > 0 && `for seed in ${seeds.join(" ")}; do\n${commands.join(" &&\n")}\ndone`,
  ).join(" &&\n");
}
