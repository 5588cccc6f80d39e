// The runs that a ledger's records tell of, as any tracker shows them. No holdout's number is among them.
import { sum } from "d3-array";
import { present } from "../../base/text/blocks.ts";
import type { Point } from "../../config/tune-space.ts";
import { titleOf } from "../../records/ablation.ts";
import {
  COMBINED_CURVES_FILE,
  CURVES_FILE,
  FIRST_CURVES_FILE,
  ofAblationRun,
  ofClaimRun,
  ofPoint,
  SWEEP_CURVES_FILE,
} from "../../records/curves.ts";
import { describeFailure, isFailure, type Measurement, machineName } from "../../records/measurement.ts";
import type { LedgerRecord, RecordOf } from "../../records/records.ts";
import { revertFolder, runSetFolder, shortSha } from "../../records/refs.ts";
import type { TaskState } from "../../state/state.ts";

export interface TrackedRun {
  /** The place of its record in the ledger, and its own among that record's runs. Neither ever changes. */
  place: [record: number, run: number];
  kind:
    | "baseline"
    | "round"
    | "first-run"
    | "sweep"
    | "repeat"
    | "combination"
    | "prune"
    | "revert"
    | "claim"
    | "ablation";
  name: string;
  /** `failed`: it crashed or failed a check, so its numbers are not to be believed. `not-run`: a round measured nothing. */
  ending: "passed" | "failed" | "stopped" | "not-run";
  endMs: number;
  seconds: number;
  numbers: Record<string, number>;
  round?: number;
  verdict?: string;
  idea?: string;
  reason?: string | undefined;
  seed?: number;
  /** The model of its GPU, or else of its CPU. */
  hardware?: string;
  parameters?: Point | undefined;
  /** Its LOOPWRIGHT_RUN. */
  id?: string | undefined;
  /** Missing where no ref leads to the commit, as for a sweep's point. */
  commit?: string | undefined;
  /** In the ledger. */
  folder: string | undefined;
  /** The file in that folder with its curves, and what their names end in. */
  curves: { file: string; mark: string };
}

type Placeless = Omit<TrackedRun, "place" | "endMs">;

const OWN_CURVES = { file: CURVES_FILE, mark: "" };
const POINT_ENDINGS = { measured: "passed", crashed: "failed", failed: "failed", stopped: "stopped" } as const;

/** `index` is the record's place in the ledger. Of `task`, only what no later record changes is used. */
export function runsIn(task: TaskState, record: LedgerRecord, index: number): TrackedRun[] {
  const endMs = Date.parse(record.at);
  return runsOf(task, record).map((run, number) => ({ ...run, place: [index, number], endMs }));
}

function measured(measurement: Measurement): Omit<Placeless, "kind" | "name" | "folder"> {
  const { checks, metrics, seed, id, stopped, testbed } = measurement;
  const failure = checks.find(isFailure);
  return {
    ending: stopped ? "stopped" : failure ? "failed" : "passed",
    seconds: sum(checks, (check) => check.seconds),
    numbers: { "checks passed": checks.filter(({ status }) => status === "passed").length, ...metrics },
    reason: failure && describeFailure(failure),
    seed,
    hardware: machineName(testbed),
    id,
    curves: OWN_CURVES,
  };
}

function runsOf(task: TaskState, record: LedgerRecord): Placeless[] {
  switch (record.type) {
    case "round":
      return runsOfRound(task, record);
    case "baseline": {
      const { measurement, commit, folder } = record;
      return [{ ...measured(measurement), kind: "baseline", name: `baseline ${shortSha(commit)}`, commit, folder }];
    }
    case "repeated": {
      const { measurement, commit, folder } = record;
      return [{ ...measured(measurement), kind: "repeat", name: `repeat of ${shortSha(commit)}`, commit, folder }];
    }
    case "reference-run": {
      const { measurement, commit, folder } = record;
      const name = `reference of ${shortSha(commit)} on ${machineName(measurement.testbed)}`;
      return [{ ...measured(measurement), kind: "repeat", name, commit, folder }];
    }
    case "reverted": {
      const { measurement, commit, round } = record;
      const name = `revert of round ${round}`;
      return [{ ...measured(measurement), kind: "revert", name, commit, folder: revertFolder(record) }];
    }
    case "prune-run": {
      if (!record.reduction) return [];
      const { measurement, commit, without } = record.reduction;
      const name = `prune run, ${titleOf(without.map(Number))}`;
      return [{ ...measured(measurement), kind: "prune", name, commit, folder: record.folder }];
    }
    case "combined": {
      // Any other combination's run is in the records of its rounds.
      const { apart, measurement, rounds, verdict, reason, folder } = record;
      if (!apart || !measurement) return [];
      const name = `rounds ${rounds.join(", ")} together`;
      return [{ ...measured(measurement), kind: "combination", name, verdict, reason, folder }];
    }
    case "claim-run":
      return record.runs.flatMap(({ commit }, index) => {
        const measurement = record.measurements[index];
        if (!measurement) return [];
        const name = `claim run of ${shortSha(commit)}, seed ${measurement.seed}`;
        const curves = { file: CURVES_FILE, mark: ofClaimRun(commit) };
        return { ...measured(measurement), kind: "claim", name, commit, folder: record.folder, curves };
      });
    case "ablation-run":
      return record.runs.map(({ without, commit, measurement }) => ({
        ...measured(measurement),
        kind: "ablation",
        name: `ablation, ${titleOf(without)}, seed ${measurement.seed}`,
        commit: commit === record.commit ? commit : undefined,
        folder: record.folder,
        curves: { file: CURVES_FILE, mark: ofAblationRun(without) },
      }));
    default:
      return [];
  }
}

/** The round's own run comes first. */
function runsOfRound({ settings }: TaskState, record: RecordOf<"round">): Placeless[] {
  const { number: round, measurement, verdict, idea, reason, sweep, combined } = record;
  const [name, folder] = [`round ${round}`, runSetFolder(round)];
  const { metric } = settings.evaluation;
  const scoring = (value: number | null) => (metric && value !== null ? { [metric]: value } : {});
  const own: Placeless = {
    ...(measurement ? measured(measurement) : { ending: "not-run", seconds: 0, numbers: {} }),
    kind: "round",
    name,
    round,
    verdict: record.requeued ? "requeued" : verdict,
    idea,
    reason,
    parameters: record.parameters ?? sweep?.chosen,
    // A kept round's is the commit on the branch. The one that was measured has the same files, and is not pushed.
    commit: record.commit ?? undefined,
    folder,
    curves: combined ? { file: COMBINED_CURVES_FILE, mark: "" } : OWN_CURVES,
  };
  const first = (combined ? [combined.first] : []).map(
    ({ commit, metric: value }): Placeless => ({
      kind: "first-run",
      name: `${name}, first run`,
      ending: "passed",
      seconds: 0,
      numbers: scoring(value),
      round,
      idea,
      commit,
      folder,
      curves: OWN_CURVES,
    }),
  );
  const elsewhere = (record.firstRun ? [record.firstRun] : []).map(
    (run): Placeless => ({
      ...measured(run),
      kind: "first-run",
      name: `${name}, first run on ${machineName(run.testbed)}`,
      round,
      idea,
      folder,
      curves: { file: FIRST_CURVES_FILE, mark: "" },
    }),
  );
  const points = (sweep?.points ?? []).map(
    (point, index): Placeless => ({
      kind: "sweep",
      name: `${name}, sweep run ${index + 1}`,
      ending: POINT_ENDINGS[point.ending],
      seconds: point.seconds,
      numbers: scoring(point.metric),
      round,
      reason: point.detail,
      seed: point.seed,
      parameters: point.values,
      folder,
      curves: { file: SWEEP_CURVES_FILE, mark: ofPoint(index) },
    }),
  );
  return [own, ...first, ...elsewhere, ...points];
}

export const startMsOf = ({ endMs, seconds }: TrackedRun): number => Math.round(endMs - 1000 * seconds);

/** The path of the file with its curves. Empty if the ledger has none. */
export const curvesFileOf = ({ folder, curves }: TrackedRun): string[] => present(folder && `${folder}/${curves.file}`);
