import { oneLine } from "../../base/text/inert.ts";
import { type LaneState, otherLanes } from "../../state/lane.ts";
import type { TaskState } from "../../state/state.ts";

const IDEA_BYTES = 160;

/** A line for each round that is in flight beside this one. */
export function othersTrying(task: LaneState): string[] {
  const inFlight = otherLanes(task).flatMap(({ claim, trying }) => {
    if (!claim?.round) return [];
    const idea = trying?.idea ?? queued(task, claim.todo);
    const doing = trying ? "is being measured" : idea ? "is working on" : "is still choosing its idea";
    return { number: claim.round, text: `${doing}${idea ? `: ${oneLine(idea, IDEA_BYTES)}` : "."}` };
  });
  const won = task.winners.map(({ round: { number, idea } }) => ({
    number,
    text: `won, and waits to be combined: ${oneLine(idea, IDEA_BYTES)}`,
  }));
  return [...inFlight, ...won]
    .sort((a, b) => a.number - b.number)
    .map(({ number, text }) => `- Round ${number} ${text}`);
}

const queued = ({ todos }: TaskState, todo: number | null): string | undefined =>
  todos.find(({ id }) => id === todo)?.text;
