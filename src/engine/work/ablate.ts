import { filesOf, HardwareGoneError, type Run } from "../evaluation/executor.ts";
import { type Job, type Result, runOnce, specOf, stampOf } from "../job/job.ts";
import { mayBeCrowded, provingWidth, type Rest, sideBySide, type Turn } from "../job/side-by-side.ts";
import { type Cut, keyOf, sidesOf, titleOf } from "../records/ablation.ts";
import { ofAblationRun, together } from "../records/curves.ts";
import { hardwareOf } from "../records/measurement.ts";
import { INTERRUPTED, SetbackError } from "../records/setback.ts";
import { ablationRunSeconds, ablationSecondsLeft, nextAblation, soFar } from "../search/ablation.ts";
import { replacedBy } from "../search/credit.ts";
import { standingRounds } from "../search/keeps.ts";
import { erases } from "../search/overwrite.ts";
import { ablationRunOf } from "../state/parts/credit.ts";
import { keptWith } from "../state/parts/search.ts";
import { takeOut } from "./undo.ts";

interface Planned {
  without: number[];
  commit: string;
}

/** Runs the result on one seed, with and without each of some keeps. It moves no branch and changes no belief. */
export async function ablate(job: Job): Promise<Result> {
  const { task, executor } = job;
  const { head, incumbent } = task.branch;
  const next = nextAblation(task);
  if (!next || !incumbent) throw new SetbackError(INTERRUPTED);
  try {
    return await ablateOn(job, next, hardwareOf(await executor.testbedFor(head, incumbent.testbed)));
  } catch (error) {
    if (!(error instanceof HardwareGoneError)) throw error;
    // The result runs wherever it can, and the other runs of its seed follow it there.
    const spec = { ...specOf(task, head), seed: next.seed, baseline: null };
    const result = await runOnce(job, `ablation on ${next.seed}, anywhere`, spec);
    const hardware = hardwareOf(result.measurement.testbed);
    job.checkpoint.put(stepOf(next.seed, [], hardware), result);
    return ablateOn(job, next, hardware).catch((again: unknown) => {
      // The next attempt would otherwise follow the stored run to hardware that has gone too.
      if (again instanceof HardwareGoneError) job.checkpoint.clear();
      throw again;
    });
  }
}

const stepOf = (seed: number, without: number[], hardware: string): string =>
  `ablation on ${seed} without ${keyOf(without)} on ${hardware}`;

async function ablateOn(
  job: Job,
  { seed, rounds }: { seed: number; rounds: number[] },
  hardware: string,
): Promise<Result> {
  const { task } = job;
  const { project } = job.checkout;
  const { head } = task.branch;
  const ablation = soFar(task);
  // Runs are compared only on the same hardware, so what other hardware has run on this seed is run again.
  const earlier = ablation.runs.filter((run) => run.seed === seed && run.hardware === hardware);

  const commits = new Map<string, Planned>();
  const add = async (without: number[]): Promise<boolean> => {
    const key = keyOf(without);
    if (commits.has(key) || earlier.some((run) => run.without === key)) return true;
    const left = await takeOut(job, without);
    if (left.kind === "conflict") return false;
    const message = `Leave out round ${key}\n\nLoopwright-Task: ${task.id}\n`;
    commits.set(key, { without, commit: key ? await project.keep(left.tree, head, message) : head });
    return true;
  };
  const cuts: Cut[] = [];
  await add([]);
  for (const round of rounds) {
    const known = ablation.cuts.find((cut) => cut.round === round);
    const cut = known ?? (await cutOf(job, round));
    const [withIt, without] = sidesOf(cut);
    if (cut.takes && !((await add(without)) && (await add(withIt)))) cuts.push({ round, takes: null, along: [] });
    else if (!known) cuts.push(cut);
  }

  // The order alternates from seed to seed, in case later runs find a warmer machine. But once the result has failed
  // it comes first, so that no other run is paid for on a bad seed.
  const isOdd = [...new Set([...ablation.runs.map((run) => run.seed), seed])].indexOf(seed) % 2 === 1;
  const planned = [...commits.values()];
  const runs = await runInTime(
    job,
    seed,
    hardware,
    isOdd && ablation.badSeeds.length === 0 ? planned.reverse() : planned,
  );
  const curves = together(runs.map(({ without, curves }) => [ofAblationRun(without), curves]));
  const log = runs.map(({ without, log }) => `[${titleOf(without)}]\n${log}`).join("\n");
  return {
    record: {
      type: "ablation-run",
      ...stampOf(job),
      commit: head,
      cuts,
      runs: runs.map(({ without, commit, measurement }) => ({ without, commit, measurement })),
    },
    logs: filesOf({ log, curves }),
  };
}

/** Makes the runs, side by side, until the order's time is used or the seed turns out to be bad. */
async function runInTime(job: Job, seed: number, on: string, planned: Planned[]): Promise<(Run & Planned)[]> {
  const { task } = job;
  const isResult = ({ without }: Planned) => without.length === 0;
  const begun: Planned[] = [];
  const finished = new Map<Planned, Run>();
  const runs = () => begun.flatMap((it) => [finished.get(it) ?? []].flat().map((run) => ({ ...run, ...it })));
  let longest = ablationRunSeconds(task);
  let overlapped = false;
  const secondsLeft = () =>
    ablationSecondsLeft(task) - job.meter.spend.seconds - (begun.length - finished.size) * longest;

  const run = async (own: Job, it: Planned, manner = ""): Promise<void> => {
    const startMs = own.meter.nowMs();
    // Limits in per cent are for choosing what to keep. Here they would only withhold a score.
    const spec = { ...specOf(task, it.commit), seed, baseline: null, on };
    finished.set(it, await runOnce(own, stepOf(seed, it.without, on) + manner, spec));
    longest = Math.max(longest, (own.meter.nowMs() - startMs) / 1000);
  };
  const next = async (): Promise<Turn | Rest> => {
    const [left, waiting] = [secondsLeft(), planned.filter((it) => !begun.includes(it))];
    // The others say nothing without the result's run, so that is moved up when time may run out.
    const it = (left < 2 * longest && waiting.find(isResult)) || waiting[0];
    // A seed on which the result fails says nothing of any keep.
    if (!it || soFar(task, runs().map(ablationRunOf)).badSeeds.includes(seed)) return "end";
    const isBusy = begun.length > finished.size;
    if (left <= 0) return isBusy ? "fewer" : "end";
    overlapped ||= isBusy;
    begun.push(it);
    return (own) => run(own, it);
  };
  if (soFar(task).badSeeds.length > 0)
    await sideBySide(job, { most: 1, on }, async () => (begun.length > 0 ? "end" : next()));
  await sideBySide(job, { most: Math.min(planned.length - begun.length, await provingWidth(job)), on }, next);
  for (const [it, first] of overlapped ? [...finished] : []) {
    if (!mayBeCrowded(job, first)) continue;
    // Without time to run it alone, its failure is not held against any keep.
    if (secondsLeft() > 0) await run(job, it, ", alone");
    else finished.delete(it);
  }
  return runs();
}

/** A keep and those that it replaced. Of rounds that share a commit, each answers only for what its own change replaced. */
function withReplaced({ task, history }: Job, keep: number): number[] {
  const replaced = replacedBy(task, keep);
  if (keptWith(task.search, keep).length === 1) return [...replaced, keep];
  const own = replaced.filter((earlier) => erases(history, keep, earlier));
  return [...new Set([...own.flatMap((earlier) => replacedBy(task, earlier)), ...own, keep])];
}

/** Finds the fewest later keeps that have to go before this one can. */
async function cutOf(job: Job, round: number): Promise<Cut> {
  const keeps = standingRounds(job.task, job.history);
  const goes = async (...rounds: number[]) => (await takeOut(job, rounds)).kind === "tree";
  const takes = withReplaced(job, round);
  if (await goes(...takes)) return { round, takes, along: [] };

  const later = keeps.slice(keeps.findIndex((keep) => takes.includes(keep))).filter((keep) => !takes.includes(keep));
  const frees = async (along: number[]) => (await goes(...takes, ...along)) && goes(...along);
  // One later keep is the usual case, and the run without that one is made anyway.
  for (const keep of later) {
    const along = withReplaced(job, keep).filter((it) => !takes.includes(it));
    if (await frees(along)) return { round, takes, along };
  }
  let along = later;
  if (!(await frees(along))) return { round, takes: null, along: [] };
  for (const keep of later) {
    const fewer = along.filter((it) => it !== keep);
    if (await frees(fewer)) along = fewer;
  }
  return { round, takes, along };
}
