// A task and its runs in MLflow's terms, within the limits of its servers.
import { paragraphs, present } from "../../base/text/blocks.ts";
import { hashOf } from "../../base/text/hash.ts";
import { inline, oneLine } from "../../base/text/text.ts";
import { experimentBranch, ledgerBranch } from "../../records/refs.ts";
import { describeUndoing, type Undone } from "../../records/search.ts";
import { claimLine } from "../../report/parts/claim.ts";
import { resultLine } from "../../report/parts/progress.ts";
import type { TaskState } from "../../state/state.ts";
import { startMsOf, type TrackedRun } from "./runs.ts";
import { resultScalars, type Scalar } from "./series.ts";

export const KEY_TAG = "loopwright.key";
export const PARENT_TAG = "mlflow.parentRunId";

const KEY_LENGTH = 240;
/** Older servers take no longer value of a parameter. */
const VALUE_BYTES = 500;
const TEXT_BYTES = 2000;

export type Pairs = Record<string, string>;

/** All that a run on the server is to hold. */
export interface View {
  /** What it is found by. */
  key: string;
  name: string;
  status: "RUNNING" | "SCHEDULED" | "FINISHED" | "FAILED" | "KILLED";
  startMs: number;
  endMs: number | undefined;
  params: Pairs;
  tags: Pairs;
  metrics: Scalar[];
}

const RUN_STATUS = { passed: "FINISHED", "not-run": "FINISHED", failed: "FAILED", stopped: "KILLED" } as const;
const TASK_STATUS = { running: "RUNNING", paused: "SCHEDULED", blocked: "FAILED", done: "FINISHED" } as const;

/** Tasks of other repositories and other clones have the same ids, but did not start in the same millisecond. */
export const keyOfTask = ({ id, startedAt }: TaskState): string => `${id}-${hashOf(startedAt).slice(0, 12)}`;

/** The place in the ledger of the record that a child's key stands for. */
export const recordOfKey = (key: string): number => Number(/\/(\d+)\.\d+$/.exec(key)?.[1]);

/** Gives each name one that MLflow takes, and that no other has got in any letter case, which MySQL ignores. */
export function namer(): (name: string) => string {
  const given = new Map<string, string>();
  const taken = new Set<string>();
  return (name) => {
    const known = given.get(name);
    if (known !== undefined) return known;
    // The server also reads a name as a path, which has to be in its shortest form and stay inside its folder.
    const plain =
      name
        .replace(/[^\p{L}\p{N}_ ./-]|[^\0-\uffff]/gu, "_")
        .slice(0, KEY_LENGTH)
        .split("/")
        .map((part) => part.trim().replace(/^\.+$|^\.\./, (dots) => "_".repeat(dots.length)))
        .filter(Boolean)
        .join("/") || "_";
    let unique = plain;
    for (let number = 2; taken.has(unique.toLowerCase()); number++) unique = `${plain} ${number}`;
    given.set(name, unique);
    taken.add(unique.toLowerCase());
    return unique;
  };
}

export function renamed(scalars: Scalar[]): Scalar[] {
  const nameOf = namer();
  return scalars.map((scalar) => ({ ...scalar, name: nameOf(scalar.name) }));
}

type Value = string | number | boolean | null | undefined;

function pairs(entries: [string, Value][], maxBytes: number): Pairs {
  const nameOf = namer();
  return Object.fromEntries(
    entries.flatMap(([name, value]) => (value == null ? [] : [[nameOf(name), oneLine(String(value), maxBytes)]])),
  );
}

const ownTags = (values: Record<string, Value>): Pairs =>
  pairs(
    Object.entries(values).map(([name, value]) => [`loopwright.${name}`, value]),
    TEXT_BYTES,
  );

/** The tags from which MLflow's pages make a link to the commit. */
const sourceTags = (site: string | null, commit: string | undefined): Pairs => ({
  ...(commit && { "mlflow.source.git.commit": commit }),
  ...(site && { "mlflow.source.git.repoURL": site, "mlflow.source.name": site, "mlflow.source.type": "PROJECT" }),
});

/** The description on a run's page, which is Markdown. */
function noteTag(texts: (string | undefined)[], links: Record<string, string | null | undefined>): Pairs {
  const linked = Object.entries(links).flatMap(([title, url]) => (url ? `[${title}](<${url}>)` : []));
  const note = paragraphs(...present(...texts).map((text) => inline(text, 700)), linked.join(", "));
  return { "mlflow.note.content": note.trim() };
}

export function childView(task: TaskState, site: string | null, run: TrackedRun, curves: Scalar[]): View {
  const { kind, round, verdict, idea, reason, commit, folder, seed, hardware, parameters = {} } = run;
  return {
    key: `${keyOfTask(task)}/${run.place.join(".")}`,
    name: kind === "round" && idea ? oneLine(`${run.name}: ${idea}`, 120) : run.name,
    status: RUN_STATUS[run.ending],
    startMs: startMsOf(run),
    endMs: run.endMs,
    params: pairs([...Object.entries(parameters), ["LOOPWRIGHT_SEED", seed]], VALUE_BYTES),
    tags: {
      ...ownTags({ task: task.id, kind, round, verdict, idea, reason, hardware, run: run.id }),
      ...sourceTags(site, commit),
      ...noteTag([idea, reason], {
        Commit: site && commit && `${site}/commit/${commit}`,
        "Its files in the ledger": site && folder && `${site}/tree/${ledgerBranch(task.id)}/${folder}`,
      }),
    },
    // MLflow shows a series' last value as the run's, and the result need not be a curve's last point.
    metrics: renamed([...resultScalars(run), ...curves.map((point) => ({ ...point, name: `curve/${point.name}` }))]),
  };
}

/** What may change is in tags, since MLflow never lets go of a metric or a parameter. */
export function parentView(task: TaskState, site: string | null): View {
  const { id, issue, title, status, stop, settings, branch, progress, publishing } = task;
  const { metric, direction, run } = settings.evaluation;
  const terms = { evaluation: settings.evaluationName, command: run, metric, direction: metric && direction };
  // The report's own sentence is all that is said of the holdout.
  const claim = claimLine(task);
  return {
    key: keyOfTask(task),
    name: oneLine(`task ${id}: ${title}`, 120),
    status: TASK_STATUS[status],
    startMs: Date.parse(task.startedAt),
    endMs: stop ? Date.parse(stop.at) : undefined,
    params: branch.incumbent ? pairs(Object.entries(terms), VALUE_BYTES) : {},
    tags: {
      ...ownTags({
        task: id,
        kind: "task",
        status,
        reason: stop?.reason ?? "",
        branch: experimentBranch(id),
        rounds: progress.rounds,
        kept: progress.tally.kept,
        claim,
      }),
      ...sourceTags(site, branch.head),
      ...noteTag([claim, resultLine(task), stop?.reason], {
        Issue: site && `${site}/issues/${issue}`,
        "Pull request": publishing.pull?.url,
        Ledger: site && `${site}/tree/${ledgerBranch(id)}`,
      }),
    },
    metrics: [],
  };
}

/** For a kept round that is no longer on the branch. */
export const undoneTags = ({ why }: Undone): Pairs => ownTags({ undone: describeUndoing(why) });
