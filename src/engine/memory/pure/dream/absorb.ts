import { gistOf } from "../../../base/text/words.ts";
import type { Draft, Entry, Evidence, NewEntry, Result } from "../entries/draft.ts";
import { lessonsIn, resultsIn, routesIn, type TaskFacts } from "./harvest.ts";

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
export const sameSubject = (a: Subject, b: Subject): boolean =>
  (!a.metric || !b.metric || a.metric === b.metric) && gist(a) === gist(b);

const figuresOf = (evidence: Evidence[]): string =>
  evidence.map(({ task, round, gain, claim }) => [task, round, gain, claim]).join();

/** Adds evidence. An entry keeps one piece for each of the latest tasks, and always the newest confirmed piece. */
export function withEvidence(entry: Entry, more: Evidence[], today: string): Entry {
  const all = [...new Map([...entry.evidence, ...more].map((piece) => [piece.task, piece])).values()];
  const confirmed = all.findLast(({ claim }) => claim !== null);
  const evidence = all.filter((piece, at) => piece === confirmed || at >= all.length - EVIDENCE_KEPT);
  return figuresOf(evidence) === figuresOf(entry.evidence) ? entry : { ...entry, evidence, validated: today };
}

/** Takes in what is new in one ledger. Taking it in twice changes nothing. */
export function absorb(draft: Draft, facts: TaskFacts): void {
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
  for (const [id, outcome] of resultsIn(facts)) score(draft, id, { task: task.id, outcome });
  draft.books.read[task.id] = {
    sha,
    startedAt: task.startedAt,
    rounds: task.progress.rounds,
    ended: task.status === "done",
    taken: [...taken],
  };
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
