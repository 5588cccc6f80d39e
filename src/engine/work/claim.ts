import { z } from "zod";
import { seedReadersIn } from "../checkout/tree.ts";
import { filesOf, HardwareGoneError, type Run } from "../evaluation/executor.ts";
import { ownHardware } from "../job/hardware.ts";
import { type Job, type Result, runOnce, specAgain, stampOf } from "../job/job.ts";
import { isWantedBack, mayBeCrowded, provingWidth, sideBySide, type Turn } from "../job/side-by-side.ts";
import { NO_SPEND } from "../records/budget.ts";
import { ofClaimRun, together } from "../records/curves.ts";
import { validMetric } from "../records/measurement.ts";
import type { RecordOf } from "../records/records.ts";
import { INTERRUPTED, SetbackError } from "../records/setback.ts";
import { pairsAtOnce } from "../search/plan.ts";
import { nextClaimSeed } from "../state/seeds.ts";

const BEGUN = "pairs begun";
const OVERLAPPED = "pairs overlapped";

interface Pair {
  runs: Run[];
  /** Its runs beside other pairs, if those failed and it was run again alone. */
  setAside: Run[];
}

/** Runs the claim's next pairs, one on each device. Each is recorded as if it had been run alone. */
export async function claim(job: Job, commits: string[]): Promise<Result> {
  const { task } = job;
  const { project } = job.checkout;
  const { head } = task.branch;
  const { pairs, crowded } = await runPairs(job, commits);
  const seedReaders = await seedReadersIn(project.git, await project.snapshot(head), task.settings.evaluation);
  const unchanged = (await project.treeOf(head)) === (await project.treeOf(commits[0] ?? head));
  const stamp = stampOf(job);
  const [first, ...more] = pairs.map(({ runs, setAside }, index) => {
    const record: RecordOf<"claim-run"> = {
      type: "claim-run",
      runs: runs.map(({ commit, measurement, holdout }) => ({ commit, value: validMetric(measurement), holdout })),
      measurements: runs.map(({ measurement }) => measurement),
      seedReaders,
      unchanged,
      ...(crowded && { crowded }),
      ...stamp,
      ...(index > 0 && { spend: NO_SPEND }),
    };
    const curves = together(runs.map(({ commit, curves }) => [ofClaimRun(commit), curves]));
    const log = [
      ...setAside.map(({ commit, log }) => `[set aside, since it ran beside others] ${commit}\n${log}`),
      ...runs.map(({ commit, log }) => `[commit] ${commit}\n${log}`),
    ].join("\n");
    return { record, logs: filesOf({ log, curves }) };
  });
  if (!first) throw new Error("The claim made no run.");
  return { ...first, more };
}

/** The runs on each of the next seeds, with no seed left out. No result has a say in how many there are. */
export async function runPairs(job: Job, commits: string[]): Promise<{ pairs: Pair[]; crowded: boolean }> {
  const { task, checkpoint } = job;
  const on = await ownHardware(job);
  const runPair = async (own: Job, index: number, manner = ""): Promise<Run[]> => {
    const seed = nextClaimSeed(task, index);
    const runs: Run[] = [];
    // The order alternates, in case the later run finds a warmer machine.
    for (const commit of (task.search.claimRuns + index) % 2 === 0 ? commits : commits.toReversed()) {
      const spec = { ...specAgain(task, commit), seed, holdout: true, on };
      runs.push(await runOnce(own, `claim ${seed} of ${commit}${manner}`, spec));
    }
    return runs;
  };

  const most = Math.min(pairsAtOnce(task), await provingWidth(job));
  const paidFor = checkpoint.find(BEGUN, z.int()) ?? 1;
  const finished = new Map<number, Run[]>();
  let begun = 0;
  const next = async (): Promise<Turn | "end"> => {
    if (begun >= paidFor) {
      if (begun >= most || !job.hasTime("runs") || isWantedBack(task, await job.lane.latest())) return "end";
      checkpoint.put(BEGUN, begun + 1);
    }
    if (begun > finished.size) checkpoint.put(OVERLAPPED, true);
    const index = begun++;
    return async (own) => void finished.set(index, await runPair(own, index));
  };
  if (Math.max(most, paidFor) === 1) return { pairs: [{ runs: await runPair(job, 0), setAside: [] }], crowded: false };
  await sideBySide(job, { most, on }, next).catch((error: unknown) => {
    // The pairs that have finished are recorded, and the next job finds that the hardware has gone.
    if (!(error instanceof HardwareGoneError && finished.has(0))) throw error;
  });

  // A pair that had the machine to itself gets no second chance.
  const overlapped = checkpoint.find(OVERLAPPED, z.boolean()) === true;
  const isInDoubt = (runs: Run[]) => overlapped && runs.some((run) => mayBeCrowded(job, run));
  const pairs: Pair[] = [];
  for (let runs = finished.get(0); runs; runs = finished.get(pairs.length)) {
    if (!isInDoubt(runs)) {
      pairs.push({ runs, setAside: [] });
      continue;
    }
    // The runs stay in the checkpoint, so none is paid for again when the task goes on.
    if ((await job.lane.latest()).status !== "running") throw new SetbackError(INTERRUPTED);
    // A job records at least one pair, or jobs on fresh runners would repeat each other for ever.
    if (pairs.length > 0 && !job.hasTime("runs")) break;
    pairs.push({ runs: await runPair(job, pairs.length, ", alone"), setAside: runs });
  }
  return { pairs, crowded: [...finished.values()].some(isInDoubt) };
}
