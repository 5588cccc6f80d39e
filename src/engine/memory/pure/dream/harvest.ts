import { oneLine } from "../../../base/text/text.ts";
import { gistOf } from "../../../base/text/words.ts";
import { type RoundSummary, unnamedIdea } from "../../../records/records.ts";
import { ledgerBranch, runSetFolder } from "../../../records/refs.ts";
import { describeUndoing } from "../../../records/search.ts";
import { creditOf, ranked } from "../../../search/credit.ts";
import { movedSince } from "../../../state/one-scale.ts";
import { baselineOf, claimOf, oriented, overwrittenIn, type TaskState, undoingOf } from "../../../state/state.ts";
import { noiseOf } from "../../../stats/belief.ts";
import { type Evidence, MAX_TEXT_BYTES, type NewEntry, type Result } from "../entries/draft.ts";
import { formatPoint } from "../recall/parameters.ts";

// Turns a ledger into observations. Every number in the memory comes from this file.

const MOST_ROUTES = 5;
const MOST_DEAD_ENDS = 3;
/** In standard deviations of one run. */
const CLEAR_LOSS = 2;

export interface TaskFacts {
  sha: string;
  task: TaskState;
  history: RoundSummary[];
  /** The repository's page, if it has one. */
  webUrl: string | null;
}

/** An entry for the inbox, and the round that it comes from. */
export interface Observation {
  round: number;
  entry: NewEntry;
}

export interface Measured {
  round: RoundSummary;
  evidence: Evidence;
  /** How much worse than no change it did. A tuned point replaces all values, so it is compared with the baseline. */
  harm: number;
}

const urlOf = ({ task, webUrl }: TaskFacts, round: number): string | null =>
  webUrl && `${webUrl}/tree/${ledgerBranch(task.id)}/${runSetFolder(round)}`;

/** How far each round that gave a trusted number was ahead of the incumbent of its time, and how much worse than no change. */
function scoresIn({ task, history }: TaskFacts): { round: RoundSummary; ahead: number; harm: number }[] {
  const { evaluation } = task.settings;
  const baseline = baselineOf(task);
  if (baseline === null) return [];
  let lastKept = baseline;
  return history.flatMap((round, index) => {
    const { number, metric, verdict } = round;
    // A round that lost to a bad seed, a shift or a keep that was later reverted is no evidence.
    if (metric === null || !round.valid || (verdict !== "kept" && task.search.reopened.includes(number))) return [];
    const ahead = oriented(evaluation, metric - (round.memory?.level ?? lastKept));
    if (verdict === "kept") lastKept = metric;
    return {
      round,
      ahead,
      harm: round.parameters ? oriented(evaluation, baseline - metric - movedSince(task, index)) : -ahead,
    };
  });
}

/** The rounds that are evidence. A keep that is no longer part of the result is none. */
export function measuredIn(facts: TaskFacts): Measured[] {
  const { task } = facts;
  const { metric } = task.settings.evaluation;
  const claim = claimOf(task);
  if (!metric) return [];
  return scoresIn(facts).flatMap(({ round, ahead, harm }) => {
    const { number, verdict, commit, parameters } = round;
    const credit = creditOf(task, number);
    if (verdict === "kept" && !credit) return [];
    // The claim measured the final branch, so it does not confirm a gain that was never kept.
    const vouched = claim?.confirmed && (ahead <= 0 || credit);
    const evidence: Evidence = {
      task: task.id,
      round: number,
      metric,
      gain: ahead,
      ...credit,
      ...(credit && commit && { change: { to: commit, ...(parameters && { from: task.search.origin?.commit }) } }),
      claim: vouched ? claim.gain : null,
      url: urlOf(facts, number),
    };
    return { round, evidence, harm };
  });
}

const stands = (task: TaskState, { verdict, number }: RoundSummary): boolean =>
  verdict === "kept" && !undoingOf(task, number);

const survives = (task: TaskState, round: RoundSummary): boolean =>
  stands(task, round) && !overwrittenIn(task).has(round.number);

/** The rounds that would make a route and a dead end, the clearest first. */
export function clearRoundsIn(facts: TaskFacts): Record<"route" | "dead-end", Measured[]> {
  const { task, history } = facts;
  const noise = noiseOf(task.search.belief) ?? 0;
  const measured = measuredIn(facts).filter(
    ({ round }) => !round.memory?.echoesLog && round.idea !== unnamedIdea(round.number),
  );
  const keeps = measured.filter(({ round, evidence }) => survives(task, round) && evidence.gain > 0);
  // Only the last tuned point counts, since each replaces the one before.
  const tuned = keeps.findLast(({ round }) => round.parameters);
  const credited = keeps.flatMap((one) =>
    one.round.parameters ? [] : { ...one, credit: creditOf(task, one.round.number) },
  );
  const ideas = ranked(credited).flat();
  // Where no estimate is clear of the noise, choosing among them would be choosing by luck.
  const isToss = !ideas.some(({ evidence }) => (evidence.low ?? 0) > 0);
  const wins = ideas.filter(
    ({ evidence: { gain, low, source } }) => (low ?? 0) > 0 || gain > noise || (isToss && source === "search"),
  );
  const kept = history.filter((round) => stands(task, round));
  const won = new Set(kept.map((round) => gistOf(textOf(round))));
  const losses = measured
    .filter(
      ({ round, evidence, harm }) =>
        round.verdict === "discarded" &&
        evidence.gain < 0 &&
        // The noise may have shrunk since, or may not have shown by then.
        harm > CLEAR_LOSS * Math.max(noise, round.estimate?.noise ?? 0) &&
        !won.has(gistOf(textOf(round))) &&
        !kept.some(({ again }) => again === round.number),
    )
    .sort((a, b) => b.harm - a.harm);
  return { route: [...(tuned ? [tuned] : []), ...wins], "dead-end": losses };
}

/** The rounds that still bear out a route. A figure too rough to make one is no reason to give one up. */
export function unrefutedIn(facts: TaskFacts): Measured[] {
  const noise = noiseOf(facts.task.search.belief) ?? 0;
  const open = measuredIn(facts).filter(
    ({ round, evidence: { high } }) =>
      !round.parameters && survives(facts.task, round) && (high ?? Number.POSITIVE_INFINITY) > noise,
  );
  return [...clearRoundsIn(facts).route, ...open];
}

/** The clearest wins and losses of a task that has stopped. */
export function routesIn(facts: TaskFacts): Observation[] {
  const { route: wins, "dead-end": losses } = clearRoundsIn(facts);
  const observe =
    (kind: "route" | "dead-end") =>
    ({ round, evidence }: Measured): Observation => ({
      round: round.number,
      entry: {
        ...common(facts, round, "ledger"),
        kind,
        text: textOf(round),
        why: kind === "route" ? whyOf(round) : "",
        avoid:
          kind === "route" ? "If the code has it already. Fall back to a new idea if one round shows no gain." : "",
        evidence: [evidence],
      },
    });
  return [
    ...wins.slice(0, MOST_ROUTES).map(observe("route")),
    ...losses.slice(0, MOST_DEAD_ENDS).map(observe("dead-end")),
  ];
}

/** Keeps that were taken out for a reason. Their measured gain would mislead, so the entry has the reason in its place. */
export function faultsIn(facts: TaskFacts): Observation[] {
  const faults = facts.task.search.undone.flatMap(({ round: number, why }): Observation[] => {
    const round = facts.history.find((it) => it.number === number);
    const hasReason = why.code === "unstable" || ("reason" in why && why.reason !== "");
    if (!round || !hasReason || round.memory?.echoesLog) return [];
    const entry = { ...common(facts, round, "ledger"), kind: "dead-end" as const, text: textOf(round) };
    return [{ round: number, entry: { ...entry, why: `It was kept, and then ${describeUndoing(why)}.` } }];
  });
  return faults.slice(-MOST_DEAD_ENDS);
}

const textOf = ({ parameters, idea }: RoundSummary): string =>
  parameters ? formatPoint(parameters) : oneLine(idea, MAX_TEXT_BYTES);

function whyOf({ parameters, memory }: RoundSummary): string {
  if (parameters) return "The best values that the search found.";
  return memory?.hypothesis ? `The agent's hypothesis: ${memory.hypothesis}` : "";
}

/** What agents inferred after the first `since` rounds that were recorded. It has no evidence until a reviewed operation gives it some. */
export function lessonsIn(facts: TaskFacts, since: number): NewEntry[] {
  return facts.history
    .slice(since)
    .flatMap((round) =>
      (round.memory?.lessons ?? []).map((text) => ({ ...common(facts, round, "agent"), kind: "note" as const, text })),
    );
}

function common(facts: TaskFacts, { number }: RoundSummary, kind: "ledger" | "agent") {
  const { id, title, settings } = facts.task;
  const { metric = null, direction } = settings.evaluation;
  const name = `${kind === "agent" ? "the agent in " : ""}task ${id}, round ${number}`;
  return {
    place: "inbox" as const,
    fits: `${oneLine(title, 160)}${metric ? ` (${direction} ${metric})` : ""}`,
    metric,
    source: { kind, name, url: urlOf(facts, number) ?? undefined },
  };
}

/** How each entry that the task was given did there. A use that neither helped nor harmed says nothing. */
export function resultsIn(facts: TaskFacts): Map<string, Result["outcome"]> {
  const measured = new Map(scoresIn(facts).map((one) => [one.round.number, one]));
  const hasMetric = facts.task.settings.evaluation.metric !== undefined;
  const outcomes = new Map<string, Result["outcome"]>();
  const used = new Set(facts.history.flatMap(({ memory }) => memory?.used ?? []));
  for (const round of facts.history) {
    const { given = [], used: usedHere = [] } = round.memory ?? {};
    if (facts.task.status === "done") for (const id of given.filter((id) => !used.has(id))) outcomes.set(id, "unused");
    // A round that was requeued or reopened says nothing about the entries that it used.
    if (round.requeued || facts.task.search.reopened.includes(round.number)) continue;
    const harm = measured.get(round.number)?.harm;
    // Remembered values are where tuning starts, so it is no fault of theirs that it goes on to better ones.
    const won = (round.parameters ? stands : survives)(facts.task, round) && (!hasMetric || (harm ?? 0) < 0);
    const lost = round.verdict === "crashed" || (round.verdict === "discarded" && (harm === undefined || harm >= 0));
    for (const id of usedHere) if (won || (lost && outcomes.get(id) !== "won")) outcomes.set(id, won ? "won" : "lost");
  }
  return outcomes;
}
