import { InputError } from "../../engine/base/errors.ts";
import type { Ledger } from "../../engine/ledger/ledger.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import type { Todo } from "../../engine/records/records.ts";
import { inOrder, isSetAside, originOf, queueing } from "../../engine/state/parts/queue.ts";
import { isTaken, type TaskState } from "../../engine/state/state.ts";
import { EXIT, type Session } from "../session/drive.ts";
import type { Terminal } from "../session/terminal.ts";

export interface PlanOptions {
  task?: string;
  add: string[];
  remove?: number;
}

/** False if the idea was in the queue already. */
export function addTodo(repo: LocalRepository, ledger: Ledger, text: string, source: Todo["source"]): Promise<boolean> {
  return ledger.update((task) => {
    const record = queueing(task.queue, repo.mask(text, task.settings), source, new Date().toISOString());
    return record && { records: [record] };
  });
}

export async function plan({ repo, terminal }: Session, { task: wanted, add, remove }: PlanOptions): Promise<number> {
  const found = await repo.findTask(wanted);
  let task: TaskState = await found.commit.state();
  if (add.length > 0 || remove !== undefined) {
    const ledger = await repo.openLedger(found);
    if (remove !== undefined) {
      const at = new Date().toISOString();
      const removed = await ledger.update(({ queue }) =>
        queue.todos.some(({ id }) => id === remove) ? { records: [{ type: "unqueued", at, todo: remove }] } : null,
      );
      if (!removed) throw new InputError(`The queue has no idea ${remove}. List them with: loopwright plan`);
    }
    for (const text of add)
      if (!(await addTodo(repo, ledger, text, "person"))) terminal.notice(`"${text}" is queued already.`);
    task = ledger.state;
  }
  showPlan(terminal, task);
  return EXIT.ok;
}

export function showPlan(terminal: Terminal, task: TaskState): void {
  if (task.queue.todos.length === 0)
    terminal.say(`Task ${task.id} has no queued ideas. Add one with: loopwright plan --add "..."`);
  for (const todo of inOrder(task.queue.todos)) {
    const { id, text, source } = todo;
    terminal.say(
      `${String(id).padStart(4)}  ${text}${source === "person" && !isSetAside(todo) ? "" : ` (${originOf(todo)})`}${isTaken(task, id) ? " (taken)" : ""}`,
    );
  }
  if (task.queue.todos.some(isSetAside))
    terminal.notice(
      "Rounds passed over the ideas that are set aside, and get them no more. Add one again to bring it back.",
    );
  if (task.queue.todos.length > 0 && task.status !== "running")
    terminal.notice(`The task is ${task.status}, so these wait until it runs again.`);
}
