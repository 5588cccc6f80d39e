import { InputError } from "../base/errors.ts";
import { capitalized, oneLine } from "../base/text/text.ts";
import { curvesIn } from "../ledger/curves.ts";
import { activityOf } from "../local/activity.ts";
import type { LocalRepository } from "../local/repository.ts";
import type { Curves, Point } from "../reading/series.ts";
import { COMBINED_CURVES_FILE, CURVES_FILE } from "../records/curves.ts";
import type { RoundSummary } from "../records/records.ts";
import { baselineFolder, runSetFolder } from "../records/refs.ts";
import { hasRisingSteps, type Sketch } from "../records/sketch.ts";
import type { TaskState } from "../state/state.ts";
import type { ReadSource } from "./sources.ts";

export interface Curve {
  name: string;
  /** Whether every point has a step, and they rise. */
  hasSteps: boolean;
  points: Point[];
}

/** A run as the page draws it. Nothing here says that it has ended, or that a ledger holds it. */
export interface CurveRun {
  label: string;
  /** The baseline is 0. Null for a run that is no round's. */
  round: number | null;
  idea: string;
  /** Whether the others are set against it. */
  isReference: boolean;
  curves: Curve[];
}

const BASELINE = 0;

/** These rounds against the present incumbent. A number that no round has is passed over. */
export async function overlayOf(source: ReadSource, rounds: number[]): Promise<CurveRun[]> {
  const { commit, task } = source;
  const history = await commit.history(task.progress.rounds);
  const incumbent = madeBy(task, history, task.branch.head);
  const others = rounds.filter((round) => round !== incumbent);
  const runs = await runsOf(source, history, incumbent === null ? others : [incumbent, ...others]);
  if (incumbent !== null) return runs.map((run) => against(run, incumbent, "the incumbent"));
  // A pruning, a revert or a person's push made it, and the state has the outline of its run.
  const curves = (task.branch.incumbent?.sketches ?? []).map(outlineOf);
  return [{ label: "The incumbent", round: null, idea: "", isReference: true, curves }, ...runs];
}

/** One round against the incumbent that judged it, or else the present one. */
export async function curvesOfRound(source: ReadSource, number: number): Promise<CurveRun[]> {
  const { commit, task } = source;
  const [round] = await commit.rounds([{ number }]);
  if (!round) throw new InputError(`Round ${number} is not recorded.`);
  const history = await commit.history(task.progress.rounds);
  const parent = madeBy(task, history, round.parent);
  if (parent === null) return overlayOf(source, [number]);
  return (await runsOf(source, history, [parent, number])).map((run) => against(run, parent, "its incumbent"));
}

/** The runs in flight, of a task that a process on this machine drives. */
export function liveRuns({ id, lanes }: ReadSource, repo: LocalRepository): CurveRun[] {
  return activityOf(repo, id).flatMap(({ work, runs }) => {
    const lane = lanes.find((it) => it.work === work && it.seenMs > 0);
    return Object.values(lane ? runs : {}).map(({ curves }, index, all) => ({
      label: `${capitalized(work)}${all.length > 1 ? `, run ${index + 1}` : ""}`,
      round: null,
      idea: lane?.idea ?? "",
      isReference: false,
      curves: drawable(curves),
    }));
  });
}

const against = (run: CurveRun, reference: number, role: string): CurveRun =>
  run.round === reference ? { ...run, label: `${run.label}, ${role}`, isReference: true } : run;

/** The round that put this commit on the branch. */
function madeBy({ search }: TaskState, history: RoundSummary[], commit: string): number | null {
  const keep = history.findLast((round) => round.verdict === "kept" && round.commit === commit);
  return commit === search.origin?.commit ? BASELINE : (keep?.number ?? null);
}

async function runsOf({ commit, task }: ReadSource, history: RoundSummary[], numbers: number[]): Promise<CurveRun[]> {
  const rounds = numbers.flatMap((round) => {
    if (round === BASELINE)
      return { label: "Baseline", round, idea: "", folder: baselineFolder({ baselines: task.branch.baselineIndex }) };
    const line = history.find(({ number }) => number === round);
    return line ? { label: `Round ${round}`, round, idea: oneLine(line.idea, 200), folder: runSetFolder(round) } : [];
  });
  const stored = await commit.folders(
    rounds.map(({ folder }) => folder),
    [CURVES_FILE, COMBINED_CURVES_FILE],
  );
  return rounds.map(({ folder: _, ...run }, index) => {
    const { record, files = {} } = stored[index] ?? {};
    // A round that was measured again has its score from that second run.
    const file = record?.type === "round" && record.combined ? COMBINED_CURVES_FILE : CURVES_FILE;
    return { ...run, isReference: false, curves: drawable(curvesIn(files[file] ?? "")) };
  });
}

const curveOf = (name: string, points: Point[]): Curve => ({ name, points, hasSteps: hasRisingSteps(points) });

const outlineOf = ({ name, values, steps, seconds }: Sketch): Curve =>
  curveOf(
    name,
    values.map((value, index) => ({ value, step: steps?.[index], seconds: seconds?.[index] ?? index })),
  );

const drawable = (curves: Curves): Curve[] =>
  Object.entries(curves).flatMap(([name, points]) => (points.length > 1 ? curveOf(name, points) : []));
