import { z } from "zod";
import { InputError } from "../../base/errors.ts";
import { byteLength, listSome, oneLine } from "../../base/text/text.ts";
import { type LedgerRecord, type RecordOf, type Todo, todoSchema } from "../../records/records.ts";

const MAX_TODOS = 200;
const MAX_TODO_BYTES = 1500;
/** A round adds ideas faster than rounds use them, and old ones go stale. */
const MAX_FROM_ROUNDS = 5;
/** An idea that somebody asked for, or that met a conflict, is offered this often. The agent may turn down one of its own at once. */
const MAX_PASSES = 3;

/** The ideas that wait for a round. `added` counts all that there have been, and gives the next its id. */
export const queueSchema = z.object({ todos: z.array(todoSchema), added: z.int() });

export type Queue = z.infer<typeof queueSchema>;

export const START_QUEUE: Queue = { todos: [], added: 0 };

const TODO_SOURCES: Record<Todo["source"], string> = {
  person: "from a person",
  agent: "from an agent",
  conflict: "after a conflict",
  plan: "from the agent's plan",
  round: "suggested by a round",
};

const sameIdea = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();
const isAskedFor = ({ source }: Todo): boolean => source === "person" || source === "agent";
/** A new plan replaces the agent's own suggestions. It must not lose a change that won and then met a conflict. */
const outlastsPlan = (todo: Todo): boolean => isAskedFor(todo) || todo.source === "conflict";

/** An idea that rounds keep passing over is still listed, but no longer given to them, so that it holds up no other. */
export const isSetAside = (todo: Todo): boolean => (todo.passes ?? 0) >= (outlastsPlan(todo) ? MAX_PASSES : 1);

/** The ideas that rounds will take, in order: those asked for, those that met a conflict, the plan, and rounds' suggestions, newest first. */
export function upcoming(todos: Todo[]): Todo[] {
  const open = todos.filter((todo) => !isSetAside(todo));
  const from = (source: Todo["source"]) => open.filter((todo) => todo.source === source);
  return [...open.filter(isAskedFor), ...from("conflict"), ...from("plan"), ...from("round").toReversed()];
}

/** Where an idea came from, and whether it has been set aside, in words. */
export const originOf = (todo: Todo): string => TODO_SOURCES[todo.source] + (isSetAside(todo) ? ", set aside" : "");

/** The whole queue, as it is listed. */
export const inOrder = (todos: Todo[]): Todo[] => [...upcoming(todos), ...todos.filter(isSetAside)];

/** An idea as `status --json` and the MCP tools give it. */
export const shownTodo = (todo: Todo) => ({
  id: todo.id,
  text: todo.text,
  source: todo.source,
  setAside: isSetAside(todo),
});

/** The record that adds an idea to the queue, or null if it waits there already. */
export function queueing(
  { todos }: Queue,
  rawText: string,
  source: Todo["source"],
  at: string,
): RecordOf<"queued"> | null {
  if (byteLength(rawText) > MAX_TODO_BYTES)
    throw new InputError(`An idea may take ${MAX_TODO_BYTES} bytes. Shorten it, or point to a file in the repository.`);
  const text = oneLine(rawText, MAX_TODO_BYTES);
  if (text === "") throw new InputError("The idea is empty. Say what a round should try.");
  if (upcoming(todos).some((todo) => todo.source !== "round" && todo.source !== "plan" && sameIdea(todo.text, text)))
    return null;
  if (todos.length >= MAX_TODOS)
    throw new InputError(`The queue holds ${MAX_TODOS} ideas. Remove some with "loopwright plan --remove ID".`);
  return { type: "queued", at, text, source };
}

export function foldQueue(queue: Queue, record: LedgerRecord): Queue {
  const without = (id: number | undefined) => ({ ...queue, todos: queue.todos.filter((todo) => todo.id !== id) });
  switch (record.type) {
    case "queued": {
      const replaced = queue.todos.find((todo) => isSetAside(todo) && sameIdea(todo.text, record.text));
      return adding(without(replaced?.id), [record.text], record.source);
    }
    case "unqueued":
      return without(record.todo);
    case "won":
      return without(record.round.todo?.id);
    case "round": {
      const rest = adding(passing(without(record.todo?.id), record), record.followUps, "round");
      return record.requeued ? requeuing(rest, record) : rest;
    }
    case "retry-failed": {
      const { round, idea: wish } = record;
      if (wish === undefined) return queue;
      const text = `${wish} (Round ${round} tried this on code that has changed since. Make it again.)`;
      return appending(queue, { text, source: "conflict", wish });
    }
    case "refreshed":
      return record.ideas.length > 0
        ? adding({ ...queue, todos: queue.todos.filter(outlastsPlan) }, record.ideas, "plan")
        : queue;
    default:
      return queue;
  }
}

/** Lanes may record their rounds out of order, so the count never falls. */
function passing(queue: Queue, { passedOver }: RecordOf<"round">): Queue {
  const counted = (todo: Todo) => ({ ...todo, passes: Math.max(todo.passes ?? 0, passedOver?.passes ?? 0) });
  return { ...queue, todos: queue.todos.map((todo) => (todo.id === passedOver?.id ? counted(todo) : todo)) };
}

/** An idea that a person asked for keeps its wording and its place in the order when its change meets a conflict. */
function requeuing(queue: Queue, { todo, idea, number, files }: RecordOf<"round">): Queue {
  const asked = todo && isAskedFor(todo) ? todo : null;
  const wish = asked ? (asked.wish ?? asked.text) : idea;
  const note = `Round ${number} made this change to ${listSome(files, 3)}, but it conflicted with a newer incumbent. Make it again.`;
  return appending(queue, { text: `${wish} (${oneLine(note, 300)})`, source: asked?.source ?? "conflict", wish });
}

function appending({ todos, added }: Queue, todo: Omit<Todo, "id">): Queue {
  return { todos: [...todos, { id: added + 1, ...todo }], added: added + 1 };
}

function adding({ todos, added }: Queue, texts: string[], source: Todo["source"]): Queue {
  for (const text of texts) {
    if ((source === "round" || source === "plan") && todos.some((todo) => sameIdea(todo.text, text))) continue;
    todos = [...todos, { id: ++added, text, source }];
  }
  const stale = todos.filter((todo) => todo.source === "round").slice(0, -MAX_FROM_ROUNDS);
  return { todos: todos.filter((todo) => !stale.includes(todo)), added };
}
