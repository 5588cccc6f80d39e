import { formatSeconds } from "../../base/duration.ts";
import { present, sentences } from "../../base/text/blocks.ts";
import { formatReading, formatRough } from "../../base/text/numbers.ts";
import { byteLength, formatBytes, listSome, oneLine } from "../../base/text/text.ts";
import { isMeasured } from "../../config/numbers.ts";
import {
  amountOf,
  describeFailure,
  isFailure,
  type Measurement,
  machineName,
  passedOf,
  sameHardware,
} from "../../records/measurement.ts";
import type { RecordOf, RoundSummary } from "../../records/records.ts";
import { shortSha } from "../../records/refs.ts";
import { describeUndoing } from "../../records/search.ts";
import { movedLine } from "../../report/parts/caveats.ts";
import { incumbentOn, isOwnHardware } from "../../search/hardware.ts";
import { baselineOf, bestOf, formatLevel, type TaskState } from "../../state/state.ts";
import { noiseOf } from "../../stats/belief.ts";
import { curvesText, type NamedRun } from "./curves.ts";
import { fateOf } from "./digest.ts";

// What the brief says of the incumbent's run and of the latest rounds'.

export const RECENT_ROUNDS = 6;
const UNDONE_SHOWN = 5;
const ROUNDS_DRAWN = 4;
const MIB = 2 ** 20;
/** A number that moved by less than this share has not changed. Time and memory vary more from run to run. */
const LEAST_CHANGE = 0.005;
const LEAST_COST_CHANGE = 0.1;
/** Below these, a run's cost is that of starting it. */
const LEAST_SECONDS = 1;
const LEAST_BYTES = 100e6;

type Round = RecordOf<"round">;

function costOf({ checks, resources }: Measurement) {
  const inBytes = (mib: number | null | undefined) => (mib ? mib * MIB : undefined);
  const seconds = checks.find(({ kind, status }) => kind === "run" && status !== "skipped")?.seconds;
  return {
    seconds,
    // The samples of a shorter run may all come before its program has started.
    memory: (seconds ?? 0) >= LEAST_SECONDS ? inBytes(resources?.peakMemoryMb) : undefined,
    gpuMemory: inBytes(resources?.peakGpuMib),
    gpuCapacity: inBytes(resources?.totalGpuMib),
  };
}

/** `memoryCap` is the sandbox's, in bytes. */
function costLine({ settings }: TaskState, run: Measurement, memoryCap: number | undefined): string {
  const { seconds, memory, gpuMemory, gpuCapacity } = costOf(run);
  const share = (used: number, most: number | undefined) =>
    `${formatBytes(used)}${most ? ` of ${formatBytes(most)}` : ""}`;
  const busy = run.resources?.meanGpuPercent ?? null;
  const parts = present(
    seconds !== undefined && `${formatSeconds(seconds)} of the ${settings.evaluation.timeout} time-out`,
    memory && `memory ${share(memory, memoryCap)}`,
    gpuMemory && `GPU memory ${share(gpuMemory, gpuCapacity)}`,
    busy !== null && `GPU ${busy}% busy`,
  );
  // The agent may work on another machine, so it cannot look for itself.
  return `- Its run: ${[...parts, `on ${machineName(run.testbed)}`].join(", ")}.`;
}

function limitLines({ settings, branch }: TaskState, { metrics }: Measurement): string[] {
  return Object.entries(settings.evaluation.limits).map(([name, range]) => {
    const bounds = Object.entries({ "at least": range.min, "at most": range.max }).flatMap(([words, bound]) =>
      bound === undefined ? [] : `${words} ${amountOf(bound, branch.baseline?.metrics[name]) ?? bound}`,
    );
    const value = metrics[name];
    const most = amountOf(range.max, branch.baseline?.metrics[name]) ?? Number.POSITIVE_INFINITY;
    const slack =
      value !== undefined && value > most ? " It passed only by the small allowance for the noise of timing." : "";
    return `- ${name} ${value === undefined ? "" : `is ${formatReading(value)}, and `}must be ${bounds.join(" and ")}.${slack}`;
  });
}

const changeOf = (from: number, to: number): number =>
  from === to ? 0 : Math.abs(to - from) / Math.max(Math.abs(from), Math.abs(to));

/** The numbers beside the metric in which two runs differ, the largest change first. */
function changesBetween({ settings }: TaskState, from: Measurement, to: Measurement): string[] {
  if (!sameHardware(from.testbed, to.testbed)) return [];
  const [before, after] = [costOf(from), costOf(to)];
  const costs = [
    { name: "run time", from: before.seconds, to: after.seconds, least: LEAST_SECONDS, format: formatSeconds },
    { name: "memory", from: before.memory, to: after.memory, least: LEAST_BYTES, format: formatBytes },
    { name: "GPU memory", from: before.gpuMemory, to: after.gpuMemory, least: LEAST_BYTES, format: formatBytes },
  ].flatMap(({ name, from, to, least, format }) =>
    from && to && Math.abs(to - from) >= least && changeOf(from, to) >= LEAST_COST_CHANGE
      ? `${name} ${format(from)} → ${format(to)}`
      : [],
  );
  const numbers = Object.entries(to.metrics)
    .flatMap(([name, value]) => {
      const old = from.metrics[name];
      // A script that prints its settings prints its seed, which changes with every run.
      if (old === undefined || name === settings.evaluation.metric || isMeasured(name) || value === to.seed) return [];
      const text = `${oneLine(name, 40)} ${formatReading(old)} → ${formatReading(value)}`;
      return { text, change: changeOf(old, value) };
    })
    .filter(({ change }) => change >= LEAST_CHANGE)
    .sort((a, b) => b.change - a.change);
  return [...costs, ...numbers.map(({ text }) => text)];
}

export function incumbentText(task: TaskState, memoryCap: number | undefined): string {
  const { incumbent, baseline, head: commit } = task.branch;
  if (!incumbent || !baseline)
    return task.build ? checksOf(`Commit ${shortSha(commit)}, being built`, task.build.measurement) : "";
  const last = task.progress.kept.at(-1);
  const origin = last ? `Last changed in round ${last.number}` : "The baseline";
  const { metric } = task.settings.evaluation;
  const changes = last ? changesBetween(task, baseline, incumbent) : [];
  const score = sentences(
    `${origin}: ${metric} ${formatLevel(task, bestOf(task))}.`,
    last && `The baseline was ${formatLevel(task, baselineOf(task))}.`,
    noiseText(task),
    movedLine(task),
  );
  return present(
    metric ? score : checksOf(origin, incumbent),
    costLine(task, incumbent, memoryCap),
    ...limitLines(task, incumbent),
    changes.length > 0 && `- Since the baseline: ${listSome(changes, 8)}.`,
  ).join("\n");
}

function noiseText({ search }: TaskState): string {
  const noise = noiseOf(search.belief);
  if (noise === null) return "The noise is not known yet.";
  return noise === 0
    ? "Runs have shown no noise, so any gain counts."
    : `The noise of one run is about ${formatRough(noise)}, so scores are estimates, and a smaller gain cannot be seen.`;
}

function checksOf(origin: string, measurement: Measurement): string {
  const failures = measurement.checks.filter(isFailure).map((check) => `- The ${describeFailure(check)}.`);
  return [`${origin}: ${passedOf(measurement)}.`, ...failures].join("\n");
}

/** The incumbent's curves, the latest other rounds', and the baseline's. */
export function curvesOf(task: TaskState, latest: Round[], maxBytes: number): string {
  const { incumbent, baseline, head } = task.branch;
  const rounds = latest.flatMap(({ number, verdict, commit, measurement }): NamedRun[] =>
    measurement?.sketches && commit !== head
      ? [
          {
            name: `round ${number}, ${measurement.stopped ? "stopped early" : verdict}${isOwnHardware(task, measurement.testbed) ? "" : ", other hardware"}`,
            measurement,
          },
        ]
      : [],
  );
  const named = (name: string, measurement: Measurement | null) => (measurement ? [{ name, measurement }] : []);
  const first = task.progress.kept.length > 0 ? named("baseline", baseline) : [];
  const { metric = "" } = task.settings.evaluation;
  const draws = (run: Measurement | null) => run?.sketches?.some(({ name }) => name === metric);
  const lost =
    draws(baseline) &&
    !draws(incumbent) &&
    `The incumbent no longer reports ${metric} as it goes. So you cannot see whether it overfits or is still improving, and a hopeless run cannot be stopped.`;
  const runs = [...named("incumbent", incumbent), ...rounds.slice(-ROUNDS_DRAWN), ...first];
  return present(lost, curvesText(runs, maxBytes - byteLength(lost || ""))).join("\n\n");
}

/** `latest` has the records of the history's last rounds. */
export function recentText(task: TaskState, history: RoundSummary[], latest: Round[], maxBytes: number): string {
  const { search, lanes, progress } = task;
  const undone = search.undone
    .filter(({ why }) => why.code !== "idle" && why.code !== "with")
    .slice(-UNDONE_SHOWN)
    .map(({ round, why }) => `- Round ${round} was ${oneLine(describeUndoing(why), 400)}. Do not bring that back.`);
  const reopened = listSome(search.reopened.map(String).reverse(), 10);
  const unfair = `- The verdicts of round ${reopened} say nothing of their ideas: they met a bad seed, a shift of the machine, or a keep that is gone now.`;
  const fault = lanes.faults?.last.kind === "failed" && lanes.faults.last.reason;

  const rows = history.slice(-RECENT_ROUNDS).map((round) => {
    const { number, verdict, idea, hypothesis } = round;
    const row = progress.recent.find((it) => it.number === number);
    const changes = changesIn(task, latest, number);
    const isPlain = latest.find((it) => it.number === number)?.why.every(({ code }) => code === "score");
    return {
      // The fate has the score, so the reason is given only where it says more.
      main: present(
        `- Round ${number}, ${fateOf(task, round)}: ${oneLine(idea, 160)}`,
        row && !isPlain && oneLine(row.reason, verdict === "crashed" ? 340 : 270),
      ),
      more: present(hypothesis && `Hypothesis: ${hypothesis}`, changes),
    };
  });
  const textWith = (detailed: number) =>
    present(
      ...undone,
      reopened && unfair,
      ...rows.map(({ main, more }, index) => [...main, ...(index >= rows.length - detailed ? more : [])].join("\n  ")),
      fault && `- The last attempt at this round was lost: ${oneLine(fault, 180)}`,
    ).join("\n");
  let detailed = rows.length;
  while (detailed > 0 && byteLength(textWith(detailed)) > maxBytes) detailed--;
  return textWith(detailed);
}

/** A round is set against the run of the commit that it was built on, where that is still at hand. */
function changesIn(task: TaskState, latest: Round[], number: number): string {
  const { head, baseline } = task.branch;
  const { parent, measurement } = latest.find((round) => round.number === number) ?? {};
  const runs = [
    { commit: head, measurement: measurement && incumbentOn(task, measurement.testbed) },
    ...latest.filter(({ verdict }) => verdict === "kept"),
    { commit: task.search.origin?.commit, measurement: baseline },
  ];
  const before = runs.find(({ commit }) => commit === parent)?.measurement;
  // What a run had reached when it was cut short is no result.
  const isWhole = measurement?.checks.every((check) => check.kind !== "run" || check.status === "passed");
  const changes = before && measurement && isWhole ? changesBetween(task, before, measurement) : [];
  return changes.length > 0 ? `Also changed: ${listSome(changes, 5)}.` : "";
}
