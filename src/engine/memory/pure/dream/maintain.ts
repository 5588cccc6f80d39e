import { gistOf } from "../../../base/text/words.ts";
import type { Draft, Entry, Evidence, NewEntry, Result } from "../entries/draft.ts";
import { capActive, daysBetween, hasExpired } from "../entries/expiry.ts";
import { groundsOf, hasStoppedWinning, LOSSES_TO_RETIRE, tasksIn, worthOf } from "../entries/standing.ts";
import {
  clearRoundsIn,
  faultsIn,
  lessonsIn,
  measuredIn,
  resultsIn,
  routesIn,
  type TaskFacts,
  unrefutedIn,
} from "./harvest.ts";

// The dream's rules. They need no model, and leave every person's entry alone but for its own expiry.

export const DREAM = "the dream";
/** People's entries do not count, and are never pushed out. */
export const CAPS = { learnings: 300, inbox: 300 };
const STALE_DAYS = { learnings: 365, inbox: 90 };
/** Below the half that a route has whose gain may be all luck. */
const DEAD_END_WEIGHT = 0.4;

const lowRisk = (why: string): string => `No review, as low-risk: ${why}.`;
const BY_MEASUREMENT = lowRisk("a fixed rule applied to ledger figures, with no model involved");
const BY_UNDOING = lowRisk("a writer, a reviewer or a measurement took the change out of its task");
const BY_DATE = lowRisk("a fixed rule applied to dates, and the entry stays in the archive");

export function maintain(draft: Draft, ledgers: TaskFacts[]): void {
  draft.begin(DREAM);
  for (const facts of ledgers.toSorted((a, b) => a.task.startedAt.localeCompare(b.task.startedAt)))
    absorb(draft, facts);
  for (const entry of draft.entries)
    if (hasExpired(entry, draft))
      draft.archive(entry, "The end that it names has come.", lowRisk("a person set that end"));
  capActive(draft);
  mergeDuplicates(draft);
  drainInbox(draft);
  resolveContradictions(draft);
  retire(draft, "learnings");
  retire(draft, "inbox");
}

const ours = (entries: Entry[]): Entry[] => entries.filter(({ keeper }) => keeper === null);
const lastSeen = ({ validated, added }: Entry): string => validated ?? added;

/** Moves `from`'s evidence into `into`, whose words stay as they are. */
export function merge(draft: Draft, from: Entry, into: Entry, review: string): void {
  const [, later = draft.today] = [from, into].map(lastSeen).sort();
  const merged = withEvidence(into, from.evidence, later);
  if (merged !== into) draft.put("updated", merged, `It takes the evidence of ${from.id}.`);
  draft.archive(from, `A duplicate of ${into.id}.`, review);
}

function mergeDuplicates(draft: Draft): void {
  for (const { id } of ours(draft.entries).reverse()) {
    const entry = draft.get(id);
    const outranks = (other: Entry) => other.keeper !== null || other.place === "learnings" || entry?.place === "inbox";
    const twin =
      entry &&
      draft.entries.find(
        (other) => other !== entry && other.kind === entry.kind && outranks(other) && sameSubject(other, entry),
      );
    if (twin) merge(draft, entry, twin, lowRisk("the two have the same words, and the evidence is kept"));
  }
}

export function drainInbox(draft: Draft, review = BY_MEASUREMENT): void {
  for (const entry of ours(draft.in("inbox"))) {
    const grounds = groundsOf(entry.evidence);
    if (grounds) draft.put("promoted", { ...entry, place: "learnings" }, grounds, review);
  }
}

/** Pairs of a route and a dead end that say the same thing. */
export function contradictionsIn(draft: Draft): [Entry, Entry][] {
  const learnings = draft.in("learnings");
  const deadEnds = learnings.filter(({ kind }) => kind === "dead-end");
  return learnings
    .filter(({ kind }) => kind === "route")
    .flatMap((route) =>
      deadEnds.filter((deadEnd) => sameSubject(route, deadEnd)).map((deadEnd): [Entry, Entry] => [route, deadEnd]),
    );
}

/** A person's entry wins, then the one with more tasks, then the newer. Two people's entries are both left alone. */
function resolveContradictions(draft: Draft): void {
  for (const pair of contradictionsIn(draft)) {
    if (!pair.every(({ id }) => draft.get(id)) || pair.every(({ keeper }) => keeper)) continue;
    const [route, deadEnd] = pair;
    const lead =
      Number(route.keeper !== null) - Number(deadEnd.keeper !== null) ||
      tasksIn(route.evidence) - tasksIn(deadEnd.evidence) ||
      lastSeen(route).localeCompare(lastSeen(deadEnd));
    const [winner, loser] = lead >= 0 ? [route, deadEnd] : [deadEnd, route];
    draft.archive(
      loser,
      `It contradicts ${winner.id}, which has ${winner.keeper ? "a person's word" : "more or newer evidence"}.`,
      BY_MEASUREMENT,
    );
    // If the route wins, the dead end's evidence is added to its results as losses.
    const losses = loser.evidence.map(({ task }) => ({ task, outcome: "lost" as const }));
    const results = [...route.results.filter(({ task }) => !losses.some((loss) => loss.task === task)), ...losses];
    if (winner === route && losses.length > 0)
      draft.put("updated", { ...route, results }, `${deadEnd.id} measured it as a loss.`);
  }
}

function retire(draft: Draft, place: keyof typeof CAPS): void {
  for (const entry of ours(draft.in(place))) {
    if (hasStoppedWinning(entry.results))
      draft.archive(entry, `It lost in the last ${LOSSES_TO_RETIRE} tasks that tried it.`, BY_MEASUREMENT);
    else if (daysBetween(lastSeen(entry), draft.today) > STALE_DAYS[place])
      draft.archive(entry, `Nothing has borne it out for ${STALE_DAYS[place]} days.`, BY_DATE);
  }
  const surplus = byValue(ours(draft.in(place)), draft.today, STALE_DAYS[place]).slice(CAPS[place]);
  for (const entry of surplus)
    draft.archive(entry, `The weakest of more than ${CAPS[place]} entries in the ${place}.`, BY_MEASUREMENT);
}

/**
 * The most worth keeping first. Worth fades with age, or a full memory could take in nothing new. A dead end saves one
 * round at most. And a second route for one kind of task is worth less than the only one for another.
 */
function byValue(entries: Entry[], today: string, staleDays: number): Entry[] {
  const valued = entries.toReversed().map((entry) => {
    const freshness = 1 - daysBetween(lastSeen(entry), today) / (2 * staleDays);
    return { entry, value: worthOf(entry) * freshness * (entry.kind === "dead-end" ? DEAD_END_WEIGHT : 1) };
  });
  const alike = new Map<string, number>();
  for (const one of valued.sort((a, b) => b.value - a.value)) {
    const nth = (alike.get(one.entry.fits) ?? 0) + 1;
    alike.set(one.entry.fits, nth);
    one.value /= nth;
  }
  return valued.sort((a, b) => b.value - a.value).map(({ entry }) => entry);
}

const EVIDENCE_KEPT = 4;
const RESULTS_KEPT = 10;
const BORROWED_KEPT = 200;

type Subject = Pick<NewEntry, "text" | "metric">;

/** A cache, since the dream compares each entry with all the others. Entries are never changed in place. */
const gists = new WeakMap<Subject, string>();
function gist(said: Subject): string {
  const known = gists.get(said) ?? gistOf(said.text);
  gists.set(said, known);
  return known;
}

/** Whether two entries are about the same thing. An entry without a metric matches any metric. */
const sameSubject = (a: Subject, b: Subject): boolean =>
  (!a.metric || !b.metric || a.metric === b.metric) && gist(a) === gist(b);

const figuresOf = (evidence: Evidence[]): string =>
  evidence
    .map(({ task, round, gain, low, source, claim, change }) => [task, round, gain, low, source, claim, change?.to])
    .join();

/** Adds evidence. An entry keeps one piece for each of the latest tasks, and always the newest confirmed piece. */
export function withEvidence(entry: Entry, more: Evidence[], today: string): Entry {
  const all = [...new Map([...entry.evidence, ...more].map((piece) => [piece.task, piece])).values()];
  const confirmed = all.findLast(({ claim }) => claim !== null);
  const evidence = all.filter((piece, at) => piece === confirmed || at >= all.length - EVIDENCE_KEPT);
  return figuresOf(evidence) === figuresOf(entry.evidence) ? entry : { ...entry, evidence, validated: today };
}

/** Takes in what is new in one ledger. Taking it in twice changes nothing. */
function absorb(draft: Draft, facts: TaskFacts): void {
  const { task, sha } = facts;
  const known = draft.books.read[task.id];
  // An issue's task can be deleted and started afresh.
  const bookmark = known?.startedAt === task.startedAt ? known : { rounds: 0, taken: [] };
  const taken = new Set(bookmark.taken);
  const note = (entry: NewEntry, mayAdd: boolean) => {
    const twin = draft.entries.find((other) => other.kind === entry.kind && sameSubject(other, entry));
    const updated = twin && withEvidence(twin, entry.evidence ?? [], draft.today);
    if (updated && updated !== twin) draft.put("updated", updated, `Measured in task ${task.id}.`);
    else if (!twin && mayAdd)
      draft.add(
        { ...entry, validated: entry.evidence ? draft.today : null },
        `To the inbox, from ${entry.source.name}.`,
      );
    else return;
    draft.books.unstudied = true;
    draft.books.learnt = draft.today;
  };

  for (const lesson of lessonsIn(facts, bookmark.rounds)) note(lesson, true);
  const observed = task.status === "running" ? [] : routesIn(facts);
  for (const { round, entry } of observed) {
    // An entry holds one round per task. A second round would replace the first, and count as news every night.
    const clearest = observed.find((other) => other.entry.kind === entry.kind && sameSubject(other.entry, entry));
    if (clearest?.round === round) note(entry, !taken.has(round));
    taken.add(round);
  }
  for (const { round, entry } of faultsIn(facts)) {
    const about = (kind: Entry["kind"]) => ours(draft.entries).find((it) => it.kind === kind && sameSubject(it, entry));
    const route = about("route");
    const wasLearnt = route?.evidence.some((piece) => piece.task === task.id && piece.round === round) === true;
    if (route && wasLearnt) draft.archive(route, entry.why ?? "", BY_UNDOING);
    note(entry, wasLearnt || !taken.has(round));
    const added = about("dead-end");
    if (added?.place === "inbox") draft.put("promoted", { ...added, place: "learnings" }, entry.why ?? "", BY_UNDOING);
    taken.add(round);
  }
  // What a measurement archived, a later one may bring back.
  if (task.status !== "running") for (const round of revise(draft, facts, bookmark.taken)) taken.delete(round);
  for (const [id, outcome] of resultsIn(facts)) score(draft, id, { task: task.id, outcome });
  draft.books.read[task.id] = {
    sha,
    startedAt: task.startedAt,
    rounds: task.progress.rounds,
    ended: task.status === "done",
    taken: [...taken],
  };
}

/**
 * Brings what was learnt from the rounds `taken` up to date. Since then a keep may have been ablated, overwritten or
 * undone, and a loss may have been reopened. Returns the rounds whose entry it archived.
 */
function revise(draft: Draft, facts: TaskFacts, taken: number[]): number[] {
  const { id } = facts.task;
  const isRevised = ({ task, round }: Evidence) => task === id && taken.includes(round);
  const measured = { ...clearRoundsIn(facts), route: unrefutedIn(facts), note: measuredIn(facts) };
  const archived: number[] = [];
  for (const entry of draft.entries.filter(({ evidence }) => evidence.some(isRevised))) {
    const evidence = entry.evidence.flatMap((piece) =>
      isRevised(piece)
        ? (measured[entry.kind].find(({ round }) => round.number === piece.round)?.evidence ?? [])
        : piece,
    );
    if (evidence.length === 0 && entry.keeper === null) {
      draft.archive(entry, `Task ${id} no longer bears it out.`, BY_MEASUREMENT);
      archived.push(...entry.evidence.map(({ round }) => round));
    } else if (figuresOf(evidence) !== figuresOf(entry.evidence))
      draft.put("updated", { ...entry, evidence }, `Task ${id} has other figures now.`);
  }
  return archived;
}

function score(draft: Draft, id: string, result: Result): void {
  const entry = draft.get(id);
  const { books } = draft;
  // Only routes are scored, since no round tests a rule or a dead end.
  if (entry ? entry.kind !== "route" : result.outcome === "unused") return;
  const earlier = entry?.results ?? books.borrowed[id] ?? [];
  if (earlier.some(({ task, outcome }) => task === result.task && outcome === result.outcome)) return;
  const results = [...earlier.filter(({ task }) => task !== result.task), result].slice(-RESULTS_KEPT);
  if (entry) {
    const validated = result.outcome === "won" ? draft.today : entry.validated;
    const how = result.outcome === "unused" ? "was given and not used" : result.outcome;
    draft.put("updated", { ...entry, results, validated }, `It ${how} in task ${result.task}.`);
  } else {
    const others = Object.entries(books.borrowed).filter(([other]) => other !== id);
    books.borrowed = Object.fromEntries([...others, [id, results]].slice(-BORROWED_KEPT));
  }
}
