// Entries and changes in words, for the pages, the log and prompts.

import { formatInterval, formatSigned, uncertaintyOf } from "../../../base/text/numbers.ts";
import { inline } from "../../../base/text/text.ts";
import { ledgerBranch, runSetFolder } from "../../../records/refs.ts";
import { SOURCES } from "../../../search/credit.ts";
import type { Change, Entry, Evidence, Result, Step } from "./draft.ts";
import { describeExpiry } from "./expiry.ts";
import { countOutcomes } from "./standing.ts";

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
