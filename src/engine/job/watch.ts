import type { Watch } from "../evaluation/executor.ts";
import type { Stop } from "../records/stop.ts";
import { seenOn } from "../search/hardware.ts";
import { isSpared } from "../search/stopping/rule.ts";
import type { Job } from "./job.ts";

/** The watch for a candidate's run on this seed. Undefined if the run has to finish. */
export function watchFor(
  { task, search }: Pick<Job, "task" | "search">,
  seed: number,
  ignored: Stop["code"][] = [],
): Watch | undefined {
  const { metric, "stop-early": stopsEarly } = task.settings.evaluation;
  const isOrdered =
    task.lease.holder?.purpose === "revisit" && task.steering.orders.some(({ kind }) => kind === "revisit");
  if (!stopsEarly || !metric || !task.branch.incumbent || isOrdered) return undefined;
  return (curves, seconds, testbed) => {
    const there = seenOn(task, testbed);
    const stop = search.shouldStop(there ?? task, curves, seconds);
    // On hardware that the incumbent has not run on, nothing says how fast or how good a run should be.
    if (stop && (ignored.includes(stop.code) || (!there && stop.code !== "diverged"))) return null;
    return stop?.code === "hopeless" && isSpared(task, seed) ? null : stop;
  };
}
