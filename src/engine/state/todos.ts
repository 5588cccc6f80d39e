import { InputError } from "../base/errors.ts";
import { byteLength, listSome } from "../base/text/cut.ts";
import { oneLine } from "../base/text/inert.ts";
import type { RecordOf, Todo } from "../records/records.ts";
import type { TaskState } from "./state.ts";

const MAX_TODOS = 200;
const MAX_TODO_BYTES = 1500;
/** A round adds ideas faster than rounds use them, and old ones go stale. */
const MAX_FROM_ROUNDS = 5;

export const TODO_SOURCES: Record<Todo["source"], string> = {
  person: "from a person",
  agent: "from an agent",
  conflict: "after a conflict",
  plan: "from the agent's plan",
  round: "suggested by a round",
};

const sameIdea = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

/** The queue in the order in which rounds take it: what was asked for, then what met a conflict, then the plan, then what rounds suggested, newest first. */
export function inOrder(todos: Todo[]): Todo[] {
  const from = (...sources: Todo["source"][]) => todos.filter(({ source }) => sources.includes(source));
  return [...from("person", "agent"), ...from("conflict"), ...from("plan"), ...from("round").toReversed()];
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

/** The queue once a round is recorded. An idea that met a conflict keeps the standing of a person who asked for it. */
export function todosAfter(state: TaskState, round: RecordOf<"round">): Pick<TaskState, "todos" | "todosAdded"> {
  const { todo, idea, number, files, followUps, requeued } = round;
  const rest = withTodos({ ...state, todos: state.todos.filter(({ id }) => id !== todo?.id) }, followUps, "round");
  if (!requeued) return rest;
  const asked = todo?.source === "person" || todo?.source === "agent" ? todo : null;
  const note = `Round ${number} made this change to ${listSome(files, 3)}, but it conflicted with a newer incumbent. Make it again.`;
  const text = (asked?.text ?? idea).replace(/ \(Round \d+ made this change .*$/, "");
  return withTodos(rest, [`${text} (${oneLine(note, 300)})`], asked?.source ?? "conflict");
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
