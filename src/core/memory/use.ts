import { z } from "zod";
import { labelledIn } from "../note.ts";
import { inline, oneLine } from "../text/inert.ts";
import { describeSearch, searchSchema } from "./capability.ts";
import { ENTRY_ID, MAX_TEXT_BYTES } from "./schema.ts";
import { gistOf, termsOf } from "./words.ts";

const MAX_LESSONS = 2;
/** A shorter line of a log, such as "out of memory", turns up in honest notes too. */
const QUOTED_WORDS = 4;

/** What a round's record says of memory. A round writes nothing else, and the dream reads it from there. */
export const memoryUseSchema = z.object({
  given: z.array(z.string()),
  used: z.array(z.string()),
  /** What the agent inferred, for the inbox. */
  lessons: z.array(z.string()),
  /** The incumbent's estimated score when the round began. */
  level: z.number().nullable(),
  /** Of a kept round, so that the dream need read no more than the history. */
  hypothesis: z.string().optional(),
  /** The idea repeats a line of a log, so it never becomes an entry. */
  echoesLog: z.boolean().optional(),
  search: searchSchema.optional(),
});
export type MemoryUse = z.infer<typeof memoryUseSchema>;

/** For the round's report, as Markdown. */
export function describeUse({ given, used, search }: MemoryUse): string {
  const ids = given.map((id) => `\`${id}\`${used.includes(id) ? " (used)" : ""}`);
  const [searched, ...details] = search ? describeSearch(search).map((line) => inline(line, 600)) : [];
  const parts = [
    ids.length > 0 && `**Memory given:** ${ids.join(", ")}`,
    searched,
    details.map((line) => `- ${line}`).join("\n"),
  ];
  return parts.filter(Boolean).join("\n\n");
}

export interface Said {
  note: string;
  idea: string;
  /** Given only for a kept round. */
  hypothesis?: string | null;
  /** The program output that the agent has seen. */
  logs: string[];
}

/** Reads the note's `Used:` and `Lesson:` lines. Only what was given can have been used, and a log teaches nothing. */
export function readUse(
  given: string[],
  { note, idea, hypothesis, logs }: Said,
): Pick<MemoryUse, "used" | "lessons" | "echoesLog" | "hypothesis"> {
  const logged = logs.map((log) => ` ${gistOf(log)} `);
  const lines = [...new Set(logs.flatMap((log) => log.split(/[\r\n]+/)))]
    .map(termsOf)
    .filter((terms) => terms.filter((term) => /\p{L}/u.test(term)).length >= QUOTED_WORDS)
    .map((terms) => ` ${terms.join(" ")} `);
  const isEcho = (text: string) => {
    const gist = ` ${gistOf(text)} `;
    return logged.some((log) => log.includes(gist)) || lines.some((line) => gist.includes(line));
  };
  const named: string[] = labelledIn(note, "used").join(" ").toLowerCase().match(ENTRY_ID) ?? [];
  const lessons = labelledIn(note, "lesson").map((lesson) => oneLine(lesson, MAX_TEXT_BYTES));
  return {
    used: given.filter((id) => named.includes(id)),
    lessons: lessons.filter((lesson) => lesson !== "" && !isEcho(lesson)).slice(0, MAX_LESSONS),
    ...(hypothesis && !isEcho(hypothesis) && { hypothesis }),
    ...(isEcho(idea) && { echoesLog: true }),
  };
}
