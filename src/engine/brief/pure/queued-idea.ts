import { termsOf } from "../../base/text/words.ts";
import { awaitsApproval, type RecordOf, type Todo } from "../../records/records.ts";
import type { Guidance } from "../../records/steering.ts";
import { labelledIn, readNote } from "./note.ts";

export const TODO_ANSWER = "Make `Queued idea: tried` or `Queued idea: not tried` the second line of your note.";

/** What a round's brief gave its agent, and what the agent said at the end. */
interface Exchange {
  todo: Todo | null;
  guidance: Guidance[];
  note: string;
}

/** The queued idea as a round's record holds it: as tried, or as passed over. */
export function fateOfTodo(exchange: Exchange, hasEdits: boolean): Pick<RecordOf<"round">, "todo" | "passedOver"> {
  const { todo, guidance } = exchange;
  if (!todo || wasTried(todo, exchange, hasEdits)) return { todo };
  // Guidance that is not pinned ends with this round, so it cannot keep the idea waiting for ever.
  const isExcused = guidance.some(({ pinned }) => !pinned);
  return { todo: null, passedOver: { ...todo, passes: (todo.passes ?? 0) + (isExcused ? 0 : 1) } };
}

/** The same once the verdict is known. Whatever the agent said, an idea whose change was never judged has not been tried. */
export function fateAfter(round: RecordOf<"round">): Pick<RecordOf<"round">, "todo" | "passedOver"> {
  const { todo, passedOver, measurement, why } = round;
  // These changes were measured before, come back by themselves, or wait for a person.
  const isSettled =
    why.some(({ code }) => ["repeat", "already-held", "conflict"].includes(code)) ||
    Boolean(round.sweep?.runs) ||
    awaitsApproval(round);
  if (!todo || measurement || isSettled) return { todo, passedOver };
  return { todo: null, passedOver: { ...todo, passes: (todo.passes ?? 0) + 1 } };
}

function wasTried(todo: Todo, { guidance, note }: Exchange, hasEdits: boolean): boolean {
  const answer = labelledIn(note, "queued idea").findLast((text) => /^\W*(not|tried|yes|no)\b/i.test(text));
  if (answer) return /^\W*(tried|yes)\b/i.test(answer);
  const { idea } = readNote(note);
  // An agent that says nothing is taken to have followed its brief, where that asked for one thing only.
  if (idea === "") return hasEdits && guidance.length === 0;
  return opensAlike(idea, todo.wish ?? todo.text);
}

/** Shared words prove little: "Halve the learning rate" is not "Warm up the learning rate". */
function opensAlike(said: string, queued: string): boolean {
  const [ours, theirs] = [termsOf(said), termsOf(queued).slice(0, 12)];
  return said === queued || (theirs.length > 0 && theirs.every((term, index) => term === ours[index]));
}
