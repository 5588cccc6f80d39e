import { InputError } from "./errors.ts";
import type { RecordOf, Todo } from "./records.ts";
import type { TaskState } from "./state.ts";
import { byteLength } from "./text/cut.ts";
import { oneLine } from "./text/inert.ts";

const MAX_TODOS = 200;
const MAX_TODO_BYTES = 1500;
/** A round adds ideas faster than rounds use them, and old ones go stale. */
const MAX_FROM_ROUNDS = 5;

const sameIdea = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

/** The queue in the order in which rounds take it: what was asked for, then the plan, then what rounds suggested, newest first. */
export function inOrder(todos: Todo[]): Todo[] {
  const from = (...sources: Todo["source"][]) => todos.filter(({ source }) => sources.includes(source));
  return [...from("person", "agent"), ...from("plan"), ...from("round").toReversed()];
}

/** The record that adds an idea to the queue, or null if it is there already. */
export function queueing(
  { todos }: TaskState,
  rawText: string,
  source: Todo["source"],
  at: string,
): RecordOf<"queued"> | null {
  if (byteLength(rawText) > MAX_TODO_BYTES)
    throw new InputError(`An idea may take ${MAX_TODO_BYTES} bytes. Shorten it, or point to a file in the repository.`);
  const text = oneLine(rawText, MAX_TODO_BYTES);
  if (text === "") throw new InputError("The idea is empty. Say what a round should try.");
  if (todos.some((todo) => todo.source !== "round" && todo.source !== "plan" && sameIdea(todo.text, text))) return null;
  if (todos.length >= MAX_TODOS)
    throw new InputError(`The queue holds ${MAX_TODOS} ideas. Remove some with "loopwright plan --remove ID".`);
  return { type: "queued", at, text, source };
}

export function withTodos(
  state: Pick<TaskState, "todos" | "todosAdded">,
  texts: string[],
  source: Todo["source"],
): Pick<TaskState, "todos" | "todosAdded"> {
  let { todos, todosAdded } = state;
  for (const text of texts) {
    if ((source === "round" || source === "plan") && todos.some((todo) => sameIdea(todo.text, text))) continue;
    todos = [...todos, { id: ++todosAdded, text, source }];
  }
  const stale = todos.filter((todo) => todo.source === "round").slice(0, -MAX_FROM_ROUNDS);
  return { todos: todos.filter((todo) => !stale.includes(todo)), todosAdded };
}
