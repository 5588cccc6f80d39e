import { oneLine } from "../../../base/text/text.ts";
import { gistOf, termsOf } from "../../../base/text/words.ts";
import { labelledIn } from "../../../brief/pure/note.ts";
import type { MemoryUse } from "../../../records/memory.ts";
import { ENTRY_ID, MAX_TEXT_BYTES } from "../entries/draft.ts";

const MAX_LESSONS = 2;
/** A shorter line of a log, such as "out of memory", turns up in honest notes too. */
const QUOTED_WORDS = 4;

export interface AgentNote {
  note: string;
  idea: string;
  /** Given only for a kept round. */
  hypothesis?: string | null;
  /** The program output that the agent has seen. */
  logs: string[];
}

/** Reads the note's `Used:` and `Lesson:` lines. Ids that were not given, and lessons copied from a log, are dropped. */
export function readUse(
  given: string[],
  { note, idea, hypothesis, logs }: AgentNote,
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
