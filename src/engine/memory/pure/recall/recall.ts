import { byteLength, head, oneLine } from "../../../base/text/text.ts";
import { gistOf } from "../../../base/text/words.ts";
import type { RoundSummary } from "../../../records/records.ts";
import type { TaskState } from "../../../state/state.ts";
import { type Draft, type Entry, MAX_TEXT_BYTES } from "../entries/draft.ts";
import { hasExpired } from "../entries/expiry.ts";
import { describeEvidence, describeResults, KIND_LABELS } from "../entries/render.ts";
import { hasStoppedWinning, worthOf } from "../entries/standing.ts";
import { relevanceOf } from "./relevance.ts";

/** Memory's share of a brief. */
export const MEMORY_BYTES = 3000;
export const MOST_RECALLED = 5;
const DETAIL_BYTES = 420;
const RULES_TITLE = "Standing rules, from people:";
/** An entry that fits much worse than the best one is left out, though there is room. */
const LEAST_SHARE = 0.25;
const OTHER_METRIC_WEIGHT = 0.5;
/** The small score that an entry gets for having the task's metric, even if no word matches. */
const SAME_METRIC_SCORE = 0.5;

export interface Query {
  text: string;
  metric: string | null;
  /** Routes that this task has tried. Its own history says how they went. */
  tried: string[];
}

export function queryOf(task: TaskState, intent: string, history: RoundSummary[], idea = ""): Query {
  const { evaluation, agent } = task.settings;
  const about = [task.title, head(intent, 4000), idea, evaluation.metric, ...Object.keys(agent.tune?.parameters ?? {})];
  return {
    text: [...about, ...task.steering.guidance.slice(-5).map(({ text }) => head(text, 500))].join("\n"),
    metric: evaluation.metric ?? null,
    tried: history.flatMap(({ memory }) => memory?.used ?? []),
  };
}

/** All that a brief may be given. What is borrowed is judged by how it did here, and never becomes a standing rule. */
export function recallable(own: Draft, others: { name: string; draft: Draft }[] = []): Entry[] {
  const current = (draft: Draft) =>
    draft.entries.filter((entry) => entry.place !== "inbox" && !hasExpired(entry, draft));
  const keyOf = ({ kind, text }: Entry) => `${kind} ${gistOf(text)}`;
  const entries = current(own);
  const known = new Set(others.length > 0 ? entries.map(keyOf) : []);
  for (const { name, draft } of others) {
    for (const entry of current(draft)) {
      const results = (entry.kind === "route" && own.books.borrowed[entry.id]) || [];
      if (known.has(keyOf(entry)) || hasStoppedWinning(results)) continue;
      known.add(keyOf(entry));
      entries.push({ ...entry, place: "learnings", results, lender: name });
    }
  }
  return entries;
}

/** The learnings that fit, best first: by how well they match, times what measurements say of them. */
export function rank(entries: Entry[], { text, metric, tried }: Query): Entry[] {
  const pool = entries.filter(
    ({ id, place, kind }) => place === "learnings" && !(kind === "route" && tried.includes(id)),
  );
  // `fits` is repeated to give it double weight.
  const matches = relevanceOf(
    pool.map((entry) => [entry.fits, entry.fits, entry.text, entry.why, entry.avoid, entry.metric].join("\n")),
    text,
  );
  const scored = pool.map((entry, at) => {
    const match = matches[at] ?? 0;
    const fit =
      entry.metric === null || metric === null
        ? match
        : entry.metric === metric
          ? match + SAME_METRIC_SCORE
          : match * OTHER_METRIC_WEIGHT;
    // The fit is squared, so that an entry that wins often is not given to tasks that it hardly fits.
    return { entry, fit, score: fit ** 2 * worthOf(entry) };
  });
  const bestFit = Math.max(...scored.map(({ fit }) => fit));
  // The list is reversed before the stable sort, so that the newer entry wins a tie.
  return scored
    .filter(({ fit }) => fit > 0 && fit >= LEAST_SHARE * bestFit)
    .reverse()
    .sort((a, b) => b.score - a.score)
    .map(({ entry }) => entry);
}

export interface Slice {
  text: string;
  /** The entries that it holds, in its order, each with the offset at which it ends. */
  given: (Entry & { end: number })[];
}

/** Every standing rule, then the best few learnings, in at most `maxBytes`. No entry is given by halves. */
export function recall(entries: Entry[], query: Query, maxBytes: number): Slice {
  const ranked = rank(entries, query);
  const [deadEnd, ...moreDeadEnds] = ranked.filter(({ kind }) => kind === "dead-end");
  const route = ranked.find(({ kind }) => kind === "route");
  const others = ranked.filter((entry) => entry.kind !== "dead-end" && entry !== route);
  // The best route and the best dead end come first, so both fit in little room. Further dead ends come last.
  const learnings = [route, deadEnd, ...others, ...moreDeadEnds]
    .filter((entry) => entry !== undefined)
    .slice(0, MOST_RECALLED);
  const groups = [
    { title: RULES_TITLE, entries: rulesWithin(entries, maxBytes) },
    { title: "From earlier work. A gain above 0 is better:", entries: learnings },
  ];

  const given: Slice["given"] = [];
  let text = "";
  for (const group of groups) {
    let opening = `${text && "\n\n"}${group.title}`;
    for (const entry of group.entries) {
      const longer = `${text}${opening}\n${lineOf(entry)}`;
      if (byteLength(longer) > maxBytes) continue;
      [text, opening] = [longer, ""];
      given.push({ ...entry, end: text.length });
    }
  }
  return { text, given };
}

/** The rules in the page's order, since one may build on another. If not all fit, the last ones are taken. */
function rulesWithin(entries: Entry[], maxBytes: number): Entry[] {
  let left = maxBytes - byteLength(RULES_TITLE);
  const rules: Entry[] = [];
  for (const entry of entries.filter(({ place }) => place === "active").reverse()) {
    const size = byteLength(lineOf(entry)) + 1;
    if (size > left) continue;
    left -= size;
    rules.unshift(entry);
  }
  return rules;
}

function lineOf(entry: Entry): string {
  const { id, kind, place, text, fits, why, avoid, evidence, results, lender, source, written } = entry;
  const isRule = place === "active";
  // A person's entry is never cut, and its heading is shown because that may state a condition.
  const isTheirs = source.kind === "person" || written !== undefined;
  const details = [
    isTheirs && fits && `Under "${fits}".`,
    evidence.length > 0 && `Measured in ${evidence.slice(-2).map(describeEvidence).join("; and ")}.`,
    describeResults(results) && `It ${describeResults(results)}.`,
    source.kind === "person" && !isRule && "A person's word.",
    lender && `From the memory of ${lender}.`,
    avoid && `Avoid: ${avoid}`,
    why && `Why: ${why}`,
  ];
  const label = isRule && kind === "note" ? "" : `${KIND_LABELS[kind]}: `;
  const more = oneLine(details.filter(Boolean).join(" "), isTheirs ? Infinity : DETAIL_BYTES);
  return `- [${id}] ${label}${oneLine(text, isTheirs ? Infinity : MAX_TEXT_BYTES)}${more && `\n  ${more}`}`;
}
