import { DAY_MS } from "../../../base/duration.ts";
import { formatInterval, formatSigned, uncertaintyOf } from "../../../base/text/numbers.ts";
import { inline } from "../../../base/text/text.ts";
import { ledgerBranch, runSetFolder } from "../../../records/refs.ts";
import { SOURCES } from "../../../search/credit.ts";
import type { Change, Draft, Entry, Evidence, Result, Step } from "./draft.ts";

// What measurements say of an entry.

const LOSS_WEIGHT = 3;
const UNUSED_WEIGHT = 0.1;
export const LOSSES_TO_RETIRE = 2;

export const tasksIn = (evidence: Evidence[]): number => new Set(evidence.map(({ task }) => task)).size;

/** A loss is no evidence for a route, nor a gain for a dead end. */
export const supports = ({ kind }: Pick<Entry, "kind">, { gain }: Evidence): boolean =>
  kind === "route" ? gain > 0 : kind === "dead-end" ? gain < 0 : gain !== 0;

/** Why the evidence is enough for a promotion, or null if it is not. Age is never a reason. */
export function groundsOf(evidence: Evidence[]): string | null {
  const confirmed = evidence.find(({ claim }) => claim !== null);
  if (confirmed) return `Measured in task ${confirmed.task}, whose claim was confirmed.`;
  return tasksIn(evidence) > 1 ? `Measured in ${tasksIn(evidence)} tasks.` : null;
}

function countOutcomes(results: Result[]): Record<Result["outcome"], number> {
  const counts = { won: 0, lost: 0, unused: 0 };
  for (const { outcome } of results) counts[outcome]++;
  return counts;
}

/** From 0 to 1: the share of what is known that speaks for it. */
function trustOf({ evidence, results, keeper }: Entry): number {
  const { lost, unused } = countOutcomes(results);
  const wins = new Set([...evidence, ...results.filter(({ outcome }) => outcome === "won")].map(({ task }) => task));
  const forIt = 1 + wins.size + Number(keeper !== null);
  return forIt / (forIt + 1 + LOSS_WEIGHT * lost + UNUSED_WEIGHT * unused);
}

/** From a half to 1. Of a task's routes, the one that made most of its gain counts most, whatever the metric's scale. */
function strengthOf({ kind, evidence }: Entry): number {
  if (kind !== "route" || evidence.length === 0) return 1;
  // An estimate that may be all luck adds nothing.
  const sure = ({ gain, low, source }: Evidence) => (source === "search" && (low ?? 0) <= 0 ? 0 : Math.max(0, gain));
  return 0.5 + 0.5 * Math.max(...evidence.map((piece) => (piece.claim ? Math.min(1, sure(piece) / piece.claim) : 0.5)));
}

export const worthOf = (entry: Entry): number => trustOf(entry) * strengthOf(entry);

export function hasStoppedWinning(results: Result[]): boolean {
  const latest = results.filter(({ outcome }) => outcome !== "unused").slice(-LOSSES_TO_RETIRE);
  return latest.length === LOSSES_TO_RETIRE && latest.every(({ outcome }) => outcome === "lost");
}

/** Small enough that all of ACTIVE.md fits in every brief. */
export const ACTIVE_CAP = { entries: 10, bytes: 1300 };
/** How long an entry that names no end stays in ACTIVE.md. */
export const ACTIVE_DAYS = 90;

const MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split(" ");
const MONTH = String.raw`(?<month>${MONTHS.join("|")})[a-z]*\.?`;
const DAY = String.raw`(?<day>\d{1,2})(?:st|nd|rd|th)?`;
const YEAR = String.raw`(?<year>\d{4})`;
const afterUntil = (pattern: string) =>
  new RegExp(String.raw`\b(?:until|till|expires?(?: on)?)[*_:\s]+${pattern}`, "i");
const DATES = [
  String.raw`${YEAR}[-/.](?<month>\d{1,2})[-/.]${DAY}`,
  `${DAY}[ -]${MONTH},?[ -]${YEAR}`,
  `${MONTH} ${DAY},? ${YEAR}`,
].map(afterUntil);
const UNCLEAR_DATE = afterUntil(String.raw`(?:\d{1,2}([-/.])\d{1,2}\1\d{2,4}|${MONTH} \d{1,2}\b)`);
const TASK = afterUntil(String.raw`(?:(?:task|issue) #?|#)((?:local-)?\d+)`);

export const addDays = (day: string, days: number): string =>
  new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);
export const daysBetween = (from: string, to: string): number => (Date.parse(to) - Date.parse(from)) / DAY_MS;

/** The end that a person's text names. `problem` is set where it seems to name one that cannot be read. */
export function readExpiry(said: string, today: string): { until: Entry["until"]; problem?: string } {
  // Code such as `git log --until 2020-01-01` names no end, but a date may be set as code.
  const text = said.replace(/`([^`]*)`/g, (_, code: string) => (/^[#\d./-]+$/.test(code) ? code : "code"));
  const unclear = (words: string) => ({
    until: null,
    problem: `"${words}" is no clear date. Write it like "until ${addDays(today, 30)}".`,
  });
  const date = DATES.map((form) => form.exec(text)).find(Boolean);
  if (date) {
    const { year, month = "", day = "" } = date.groups ?? {};
    const monthNumber = String(MONTHS.indexOf(month.toLowerCase()) + 1 || month);
    const iso = `${year}-${monthNumber.padStart(2, "0")}-${day.padStart(2, "0")}`;
    return !Number.isNaN(Date.parse(iso)) && addDays(iso, 0) === iso ? { until: { day: iso } } : unclear(date[0]);
  }
  const task = TASK.exec(text)?.[1];
  if (task) return { until: { task } };
  const [, count, unit = ""] = /\bfor the next (\d{1,3}) (day|week)s?\b/i.exec(text) ?? [];
  if (count) return { until: { day: addDays(today, Number(count) * (/week/i.test(unit) ? 7 : 1)) } };
  const words = UNCLEAR_DATE.exec(text)?.[0];
  return words ? unclear(words) : { until: null };
}

/** An end that code cannot read, such as "Until: the data is fixed", is still part of what the person said. */
export const withCondition = (text: string, holds: string): string => (holds ? `${text} (${holds})` : text);

/** Whether it ends with a task that no ledger is known for, such as the number of a pull request. */
export const awaitsNoTask = ({ until }: Entry, { books }: Draft): boolean =>
  until !== null && "task" in until && !books.read[until.task];

export function describeExpiry({ until, added }: Entry): string {
  if (until && "task" in until) return `until task ${until.task} ends`;
  return `until ${until?.day ?? addDays(added, ACTIVE_DAYS)}`;
}

/** Whether the end that a person gave it has come. A task's end is known once the dream has read its ledger. */
export function hasExpired({ until }: Entry, { today, books }: Draft): boolean {
  return until !== null && ("day" in until ? until.day < today : books.read[until.task]?.ended === true);
}

/** Keeps ACTIVE.md short. People wrote its entries, so the surplus moves to LEARNINGS.md and is not deleted. */
export function capActive(draft: Draft): void {
  const move = (entry: Entry, why: string) => draft.put("moved", { ...entry, place: "learnings" }, why);
  let count = 0;
  let bytes = 0;
  const oldestFirst = draft.in("active").sort((a, b) => a.added.localeCompare(b.added));
  for (const entry of oldestFirst.reverse()) {
    const size = Buffer.byteLength(entry.text + entry.fits + entry.why + entry.avoid);
    if ((!entry.until || awaitsNoTask(entry, draft)) && daysBetween(entry.added, draft.today) > ACTIVE_DAYS) {
      move(entry, `To LEARNINGS.md, after ${ACTIVE_DAYS} days in ACTIVE.md.`);
    } else if (count === ACTIVE_CAP.entries || bytes + size > ACTIVE_CAP.bytes) {
      move(entry, "To LEARNINGS.md, since ACTIVE.md is full.");
    } else {
      count++;
      bytes += size;
    }
  }
}

const FIELD_BYTES = 1000;
export const KIND_LABELS: Record<Entry["kind"], string> = { route: "Try", "dead-end": "Dead end", note: "Note" };

/** Gains are signed so that plus is better, whichever way the metric goes. */
function describeGain({ metric, gain, low, high, source, rounds = [], claim }: Evidence): string {
  const interval = { low: low ?? null, high: high ?? null };
  const range = formatInterval(interval);
  const how = !source || low === gain ? "" : `, by ${SOURCES[source]}`;
  const shared = rounds.length > 1 ? `, for rounds ${rounds.join(", ")} together` : "";
  // The claim is about all keeps, and must not seem to vouch for one that may have done nothing.
  const isClear = (low === undefined ? gain : (low ?? 0)) > 0;
  const confirmed = claim !== null && isClear ? `; the task's gain of ${formatSigned(claim, null)} was confirmed` : "";
  return `gain ${formatSigned(gain, uncertaintyOf(interval))}${range && ` (${range})`} in ${metric}${how}${shared}${confirmed}`;
}

export const describeEvidence = (evidence: Evidence): string =>
  `task ${evidence.task}, round ${evidence.round}: ${describeGain(evidence)}`;

function linkEvidence(evidence: Evidence): string {
  const { task, round, url } = evidence;
  const name = `task ${task}, round ${round}`;
  const place = url ? `[${name}](${url})` : `${name} (\`${ledgerBranch(task)}:${runSetFolder(round)}\`)`;
  return `${place}: ${inline(describeGain(evidence))}`;
}

export function describeResults(results: Result[]): string {
  const { won, lost } = countOutcomes(results);
  return won + lost === 0 ? "" : `won ${won} and lost ${lost} when tried again`;
}

function describeSource({ source: { name, url } }: Entry): string {
  return url ? `[${inline(name)}](${url})` : inline(name);
}

/** An entry as a list item of ACTIVE.md or LEARNINGS.md. */
export function renderEntry(entry: Entry): string {
  if (entry.written !== undefined) return entry.written;
  const text = (field: string) => inline(field, FIELD_BYTES);
  const fields = {
    Fits: text(entry.fits),
    Why: text(entry.why),
    Avoid: text(entry.avoid),
    Evidence: entry.evidence.map(linkEvidence).join(" · "),
    Validated: [entry.validated, describeResults(entry.results)].filter(Boolean).join(", "),
    Holds: entry.place === "active" || entry.until ? describeExpiry(entry) : "",
    Source: `${describeSource(entry)}, ${entry.added}`,
  };
  return [
    `- **${KIND_LABELS[entry.kind]}:** ${text(entry.text)} \`${entry.id}\``,
    ...Object.entries(fields).flatMap(([label, value]) => (value ? [`  - ${label}: ${value}`] : [])),
  ].join("\n");
}

export const INDEX_HEAD = ["| Id | Kind | Fits | Entry |", "| --- | --- | --- | --- |"];

export const renderIndexRow = ({ id, kind, fits, text }: Entry): string =>
  `| \`${id}\` | ${kind.replace("-", " ")} | ${inline(fits, 60)} | ${inline(text, 80)} |`;

export function describeStep({ verb, id, why, review, before, after }: Step): string {
  const entry = after ?? before;
  // A dead end keeps its label, since the log would otherwise read as advice to try it.
  const text = `${entry?.kind === "dead-end" ? `${KIND_LABELS[entry.kind]}: ` : ""}${inline(entry?.text ?? "", 100)}`;
  return `${verb} \`${id}\` (${text}). ${inline(why, 500)}${review ? ` ${inline(review, 600)}` : ""}`;
}

export const renderChange = ({ number, at, by, steps }: Change): string =>
  `\n## Change ${number}, ${at.slice(0, 16).replace("T", " ")} UTC, by ${inline(by)}\n\n${steps.map((step) => `- ${describeStep(step)}\n`).join("")}`;

/** What a change put into the archive. */
export function renderArchived({ number, by, steps }: Change): string {
  const archived = steps.flatMap(({ verb, before, why }) => (verb === "archived" && before ? [{ before, why }] : []));
  return archived
    .map(
      ({ before, why }) =>
        `\n## ${before.id}, in change ${number}, by ${inline(by)}\n\n${inline(why, 500)}\n\n${renderEntry(before)}\n`,
    )
    .join("");
}

/** Our own Markdown, for a terminal. */
export const asPlainText = (markdown: string): string => markdown.replace(/^#+ |\\(.)|\*\*|`/gm, "$1");
