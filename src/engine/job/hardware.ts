import { hardwareOf } from "../records/measurement.ts";
import { comparesNumbers } from "../search/hardware.ts";
import type { Job } from "./job.ts";

/**
 * The `on` of a run that is compared with the task's earlier ones. An executor that has only this machine names that,
 * whatever the incumbent ran on.
 */
export async function ownHardware({ task, executor }: Pick<Job, "task" | "executor">): Promise<string | undefined> {
  const { head, incumbent } = task.branch;
  return incumbent && comparesNumbers(task)
    ? hardwareOf(await executor.testbedFor(head, incumbent.testbed))
    : undefined;
}
