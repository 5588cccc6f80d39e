// How long an entry holds, and how long it stays in ACTIVE.md.

import { DAY_MS } from "../../../base/duration.ts";
import type { Draft, Entry } from "./draft.ts";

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
