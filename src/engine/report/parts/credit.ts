import { LIMITS } from "../../base/limits.ts";
import { bullets, paragraphs, present, sentences, table } from "../../base/text/blocks.ts";
import { inline, listSome, oneLine, plural } from "../../base/text/text.ts";
import type { Figure } from "../../records/ablation.ts";
import { type Credit, creditOf, formatCredit, isAblated, ranked, SOURCES } from "../../search/credit.ts";
import { ablationOf, overwrittenIn, spell, type TaskState, undoingOf } from "../../state/state.ts";

/** Where the gains of a table come from, and how far to trust them. */
export function sourcesLine(credits: Credit[]): string {
  const hasAblated = credits.some(isAblated);
  const estimates = credits.filter(({ source }) => source === "search");
  const isRough = estimates.some(({ gain, low }) => low !== gain);
  return sentences(
    hasAblated && "A gain is what the result loses without that change, on fresh seeds.",
    hasAblated && estimates.length > 0 && "One that is marked as estimated comes from the search's one run.",
    !hasAblated && isRough && "These gains are the search's estimates, each from one run.",
    credits.some(({ low, high }) => low !== high) && "The ranges are 95% intervals.",
    isRough && "Estimates whose ranges overlap are not ranked.",
    credits.length > 1 && (hasAblated || isRough) && "The gains need not add up to the whole.",
  );
}

const problemsOf = (task: TaskState) => ({
  conflict: "it cannot be taken out, since later commits changed the same lines",
  needed: "the evaluation fails without it",
  unmeasured: "the ablation ended before it had enough runs",
  "left-out": `it did not fit. ${spell(task, "ablate")} measures up to ${LIMITS.ablationKeeps} keeps`,
});

/** What an ablation found beside the gain. It goes on from a round's number and a colon. */
function remarksOn(task: TaskState, { problem, along, failures, seeds }: Figure): string[] {
  if (problem) return [`not ablated, as ${problemsOf(task)[problem]}`];
  return present(
    along.length > 0 &&
      `measured with round ${listSome(along.map(String), 5)} left out as well, which cannot stay without it`,
    failures > 0 &&
      `a run without it failed on ${failures} of ${plural(failures + seeds, "seed")}, which the gain leaves out`,
  );
}

/** What a reader of the ablation's figures should know, a sentence for each thing. */
export function ablationNotes(task: TaskState): string[] {
  const { figures = [], badSeeds = [], gaveUp } = ablationOf(task) ?? {};
  const rounds = new Map<string, string[]>();
  for (const figure of figures)
    for (const remark of remarksOn(task, figure))
      rounds.set(remark, [...(rounds.get(remark) ?? []), String(figure.round)]);
  return present(
    ...[...rounds].map(([remark, numbers]) => `Round ${listSome(numbers, 10)}: ${remark}.`),
    badSeeds.length > 0 &&
      `The result itself failed or diverged on seed ${listSome(badSeeds.map(String))}, so no figure uses that.`,
    gaveUp && `That ended the ablation. Once the cause is gone, ${spell(task, "ablate")} tries other seeds.`,
  );
}

const FAILURES_NAMED = 3;

/** How the latest runs that crashed did. A commit that has passed on that seed since is left out. */
function failureLines(task: TaskState): string[] {
  const { runs = [] } = ablationOf(task) ?? {};
  const latest = new Map(runs.map((run) => [`${run.seed} ${run.without}`, run]));
  const lines = [...latest.values()].flatMap(({ without, failure }) =>
    failure ? `${without ? `Without round ${without}` : "For the result"}, the ${failure}.` : [],
  );
  return [...new Set(lines)].slice(-FAILURES_NAMED);
}

/** A keep's figure with its source, such as "0.218 (0.19 to 0.246), by ablation". */
export function describeCredit(credit: Credit): string {
  const shared = credit.rounds.length > 1 ? `, for rounds ${listSome(credit.rounds.map(String), 16)} together` : "";
  return `${formatCredit(credit)}, by ${SOURCES[credit.source]}${shared}`;
}

const NAMED = 20;

/** The ablation of the result as it is, in plain lines. None if there is no such ablation. */
export function ablationLines(task: TaskState): string[] {
  const figures = ablationOf(task)?.figures ?? [];
  const keeps = ranked(figures.map(({ round }) => ({ round, credit: creditOf(task, round) }))).flat();
  const ideaOf = (round: number) => task.progress.kept.find(({ number }) => number === round)?.idea;
  const lines = keeps.slice(0, NAMED).map(({ round, credit }) => {
    const idea = ideaOf(round);
    return `Round ${round}: ${credit ? describeCredit(credit) : "unknown"}.${idea ? ` ${oneLine(idea, 80)}` : ""}`;
  });
  return present(
    ...lines,
    keeps.length > NAMED && `And ${keeps.length - NAMED} more.`,
    ...ablationNotes(task),
    ...failureLines(task),
  );
}

export function ablationReport(task: TaskState): string {
  const { figures = [], commit = "" } = ablationOf(task) ?? {};
  const rows = figures.map(({ round, gain, low, high, seeds }) => [
    String(round),
    gain === null ? "" : formatCredit({ gain, low, high }),
    String(seeds),
  ]);
  return paragraphs(
    "## Ablation",
    `What the result, ${commit}, loses in ${inline(task.settings.evaluation.metric ?? "")} without each keep, on fresh seeds. A range is a 95% interval.`,
    table(["Round", "Gain", "Seeds"], rows),
    bullets([...ablationNotes(task), ...failureLines(task).map((line) => inline(line, 300))]),
  );
}

/** The line on a kept round's page. Empty for a keep that was never scored. */
export function worthLine(task: TaskState, round: number): string {
  const credit = creditOf(task, round);
  if (credit) return `**Worth:** ${describeCredit(credit)}.`;
  const isGone = undoingOf(task, round) || overwrittenIn(task).has(round);
  return isGone ? "**Worth:** nothing, as its change is no longer part of the result." : "";
}

/** A round's page with this line below its verdict, in place of any that stood there. */
export const withWorth = (page: string, line: string): string =>
  page.replace(/^(## Round .*\n\n\*\*Result:\*\* .*\n\n)(?:\*\*Worth:\*\* .*\n\n)?/, (_, top: string) =>
    line ? `${top}${line}\n\n` : top,
  );
