import { oneLine } from "../../base/text/text.ts";
import { type LaneState, otherLanes, type TaskState } from "../../state/state.ts";

const IDEA_BYTES = 160;

/** A line for each round that is in flight beside this one. */
export function othersTrying(task: LaneState): string[] {
  const inFlight = otherLanes(task).flatMap(({ holder, trying }) => {
    if (!holder?.round) return [];
    const idea = trying?.idea ?? queued(task, holder.todo);
    const doing = trying ? "is being measured" : idea ? "is working on" : "is still choosing its idea";
    return { number: holder.round, text: `${doing}${idea ? `: ${oneLine(idea, IDEA_BYTES)}` : "."}` };
  });
  const won = task.lanes.winners.map(({ round: { number, idea } }) => ({
    number,
    text: `won, and waits to be combined: ${oneLine(idea, IDEA_BYTES)}`,
  }));
  return [...inFlight, ...won]
    .sort((a, b) => a.number - b.number)
    .map(({ number, text }) => `- Round ${number} ${text}`);
}

const queued = ({ queue }: TaskState, todo: number | null): string | undefined =>
  queue.todos.find(({ id }) => id === todo)?.text;
