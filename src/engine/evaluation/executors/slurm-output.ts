import type { Listed } from "../remote/nodes.ts";
import type { Death } from "../remote/scheduler.ts";

export const NODE_FORMAT = "--format=%N|%T|%G|%c|%m|%f";
/** The folder comes last, since it is the one field that may hold a bar. */
export const JOB_FORMAT = "--format=%i|%T|%r|%P|%Z";

const DEATHS: Record<string, Death> = {
  TIMEOUT: "timed-out",
  OUT_OF_MEMORY: "out-of-memory",
  PREEMPTED: "pre-empted",
  NODE_FAIL: "node-failed",
  BOOT_FAIL: "node-failed",
  CANCELLED: "cancelled",
  DEADLINE: "cancelled",
  FAILED: "exited",
  COMPLETED: "exited",
};
/** What Slurm writes into a job's output. It is there when the controller has forgotten the job, and says more than FAILED. */
const LAST_WORDS: [RegExp, Death][] = [
  [/DUE TO TIME LIMIT/, "timed-out"],
  [/exceeded (job |step )?memory limit|oom[-_]kill/i, "out-of-memory"],
  [/DUE TO PREEMPTION/, "pre-empted"],
  [/DUE TO NODE FAILURE/, "node-failed"],
];

export interface Queued {
  id: string;
  state: string;
  reason: string;
  partitions: string;
  dir: string;
}

/** From sinfo, with NODE_FORMAT. */
export const nodesIn = (output: string): Listed[] =>
  [...output.matchAll(/^([^|\n]+)\|([^|\n]*)\|(.*)$/gm)].map(([, name = "", state = "", kind = ""]) => ({
    name,
    kind,
    isInService: !/down|drain|fail|\*/.test(state),
  }));

/** From squeue, with JOB_FORMAT. */
export const jobsIn = (output: string): Queued[] =>
  output.split("\n").flatMap((line) => {
    const [id = "", state = "", reason = "", partitions = "", ...dir] = line.split("|");
    return dir.length > 0 ? { id, state, reason, partitions, dir: dir.join("|") } : [];
  });

/** From `sbatch --parsable`. A site's plugin may print other lines around it. */
export const jobIdIn = (output: string): string | undefined => /^(\d+)(;.*)?$/m.exec(output)?.[1];

/** How a job ended, by its output and its state, which sacct may follow with more words. Null if neither says that it has. */
export const deathOf = (log: string, state = ""): Death | null =>
  LAST_WORDS.find(([words]) => words.test(log))?.[1] ?? DEATHS[/^[A-Z_]+/.exec(state)?.[0] ?? ""] ?? null;
