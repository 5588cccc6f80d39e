import { closest } from "fastest-levenshtein";
import { InputError } from "../../base/errors.ts";
import { byteLength, listSome, oneLine } from "../../base/text/text.ts";
import { type Change, type Draft, type Entry, MAX_TEXT_BYTES } from "./entries/draft.ts";
import { capActive, describeExpiry, hasExpired, readExpiry, withCondition } from "./entries/expiry.ts";
import { fieldsOf } from "./pages/page.ts";

// The commands that people with write access give the memory. Each returns its reply as plain text.

const COMMANDS_KEPT = 200;

export interface Writer {
  by: string;
  url?: string | undefined;
}

/** Runs the command with this key at most once. */
export function once({ books }: Draft, key: string, command: () => string): string {
  const earlier = books.answered.find((answer) => answer.key === key);
  if (earlier) return earlier.reply;
  const reply = command();
  books.answered = [...books.answered, { key, reply }].slice(-COMMANDS_KEPT);
  return reply;
}

/** A text that opens with "Try:" or "Dead end:" goes to LEARNINGS.md, and any other to ACTIVE.md. */
export function remember(draft: Draft, words: string, { by, url }: Writer): string {
  const { holds, ...fields } = fieldsOf({ text: words, heading: "" }, false);
  if (fields.text === "") throw new InputError('Say what to remember, such as "Keep the batch size under 64".');
  const bytes = Math.max(...Object.values(fields).map(byteLength));
  if (bytes > MAX_TEXT_BYTES)
    throw new InputError(
      `An entry holds at most ${MAX_TEXT_BYTES} bytes, and this has ${bytes}. Shorten it, or split it.`,
    );
  const { until, problem } = readExpiry(`${holds} ${fields.text}`, draft.today);
  if (problem) throw new InputError(problem);
  if (until && "day" in until && until.day < draft.today)
    throw new InputError(`${until.day} has passed. Write a later date, or none.`);
  if (until && "task" in until && draft.books.read[until.task]?.ended)
    throw new InputError(`Task ${until.task} had ended by the last dream. Write another end, or none.`);
  if (!until) fields.text = withCondition(fields.text, holds);

  draft.begin(by);
  // Entries are compared word for word here, since "A and B" has the same gist as "A or B".
  const wording = ({ kind, text, fits }: typeof fields) =>
    [kind, text.replace(/\.$/, ""), fits].join("\n").toLowerCase();
  const twin = draft.entries.find((other) => other.keeper && wording(other) === wording(fields));
  const { why = "", avoid = "", evidence, results, validated, metric } = twin ?? {};
  const known = { why: fields.why || why, avoid: fields.avoid || avoid, evidence, results, validated, metric };
  if (twin) draft.archive(twin, "Said again.");
  const place = fields.kind === "note" ? "active" : "learnings";
  const entry = draft.add(
    { ...fields, ...known, place, until, keeper: by, source: { kind: "person", name: by, url } },
    "A writer's word.",
  );
  if (place === "learnings") return `Remembered as ${entry.id}, in LEARNINGS.md.`;
  const before = draft.in("active");
  capActive(draft);
  const moved = before.filter(({ id }) => draft.get(id)?.place !== "active").map(({ id }) => id);
  const room = moved.length > 0 ? ` To keep ACTIVE.md short, ${listSome(moved)} moved to LEARNINGS.md.` : "";
  return `Remembered as ${entry.id}, ${describeExpiry(entry)}.${room}`;
}

export function forget(draft: Draft, id: string, { by }: Writer): string {
  const entry = entryCalled(draft, id);
  draft.begin(by);
  draft.archive(entry, "A writer's word.");
  return `Archived ${entry.id}: ${oneLine(entry.text, 100)}`;
}

export function promote(draft: Draft, id: string, { by }: Writer): string {
  const entry = entryCalled(draft, id);
  if (entry.place !== "inbox") throw new InputError(`${entry.id} is not in the inbox. Briefs can already recall it.`);
  draft.begin(by);
  draft.put("promoted", { ...entry, place: "learnings", keeper: by }, "A writer's word.");
  return `Promoted ${entry.id} to LEARNINGS.md.`;
}

/** Puts entries back as they were before `change`. They become the person's, or the next dream would do it again. */
export function rollBack(draft: Draft, change: Change, only: string | undefined, { by }: Writer): string {
  const touched = [...new Set(change.steps.map(({ id }) => id))];
  const ids = only === undefined ? touched : touched.filter((id) => id === normalId(only));
  if (ids.length === 0)
    throw new InputError(
      `Change ${change.number} did not touch ${oneLine(only ?? "", 40)}. It touched ${listSome(touched, 10)}.`,
    );

  draft.begin(by);
  const why = `Undoes change ${change.number}.`;
  const wording = (entry: Entry | null | undefined) => entry && [entry.place, entry.text, entry.written].join();
  const skipped: string[] = [];
  for (const id of ids) {
    const steps = change.steps.filter((step) => step.id === id);
    const before = steps[0]?.before ?? null;
    const now = draft.get(id);
    if ((wording(now) ?? null) !== (wording(steps.at(-1)?.after) ?? null)) skipped.push(id);
    else if (before) {
      const keeper = steps.every(({ verb }) => verb === "updated") ? before.keeper : (before.keeper ?? by);
      // Whoever brings back an entry that had run out wants it to hold for longer.
      const renewed =
        now?.place === before.place
          ? {}
          : { added: draft.today, until: hasExpired(before, draft) ? null : before.until };
      draft.put("restored", { ...before, ...renewed, keeper }, why);
    } else if (now) draft.archive(now, why);
  }
  const left = `${listSome(skipped)} changed again since. Roll back the later change first.`;
  if (skipped.length === ids.length) throw new InputError(left);
  capActive(draft);
  return `Undid change ${change.number}${only ? ` for ${ids[0]}` : ""}.${skipped.length > 0 ? ` But ${left}` : ""}`;
}

const normalId = (id: string): string =>
  `m-${id
    .trim()
    .toLowerCase()
    .replace(/^[`"']*(m-)?|(?<![`"'.])[`"'.]*$/g, "")}`;

export function entryCalled(draft: Draft, id: string): Entry {
  const entry = draft.get(normalId(id.trim().split(/\s/)[0] ?? ""));
  if (entry) return entry;
  const ids = draft.entries.map((known) => known.id);
  const hint =
    ids.length === 0
      ? "It is empty."
      : `Write an id from ACTIVE.md, LEARNINGS.md or "loopwright memory list", such as ${closest(normalId(id), ids)}.`;
  throw new InputError(`The memory has no entry "${oneLine(id, 40)}". ${hint}`);
}
