import { formatSeconds } from "../../engine/base/duration.ts";
import { present } from "../../engine/base/text/blocks.ts";
import { oneLine } from "../../engine/base/text/text.ts";
import type { Doing } from "../../engine/local/activity.ts";
import { describeDoing, laneOutlook, type Outlook, taskOutlook, timeLeft } from "../../engine/local/outlook.ts";
import type { TaskState } from "../../engine/state/state.ts";
import { bestText } from "./lasting-lines.ts";

const BAR_CELLS = 12;
const TIME_CELLS = "59m 59s left".length;

function bar(outlook: Outlook | null): string {
  // A bar is not full while time is left.
  const full = Math.min(Math.round(BAR_CELLS * (outlook?.share ?? 0)), BAR_CELLS - (outlook?.secondsLeft ? 1 : 0));
  return "█".repeat(full).padEnd(BAR_CELLS, "░");
}

/** Such as "round 7: evaluating". */
export const named = (work: string, doing: string): string => present(work.replace("the ", ""), doing).join(": ");

/** A line for each lane and, below them, one for the task. A lane with no estimate shows the time that it has taken. */
export function liveLines(task: TaskState | null, lanes: Doing[], nowMs: number, mostLines: number): string[] {
  const line = (outlook: Outlook | null, time: string, text: string) =>
    `${bar(outlook)} ${time.padEnd(TIME_CELLS)} ${text}`;
  const ofLanes = lanes.map((doing) => {
    const outlook = task && laneOutlook(task, doing, nowMs);
    const time = timeLeft(outlook) || formatSeconds(Math.floor((nowMs - doing.sinceMs) / 1000));
    const text = named(doing.work, describeDoing(task, doing));
    return task ? line(outlook, time, text) : `${text} (${time})`;
  });
  const whole = task && taskOutlook(task);
  if (!task || !whole) return ofLanes.slice(0, mostLines);
  const facts = present(`${task.progress.rounds} of ${task.budget.rounds} rounds`, bestText(task)).join(", ");
  return [...ofLanes.slice(0, mostLines - 1), line(whole, timeLeft(whole), `task: ${oneLine(facts, 200)}`)];
}
