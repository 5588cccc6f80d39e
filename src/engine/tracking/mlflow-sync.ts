// Brings MLflow up to one commit of a ledger. All that is remembered between two calls is on the server: the parent's
// tags say how far it has come, and a child counts as written once it no longer runs. So any machine can go on.
import type { Tracking } from "../config/tracking.ts";
import type { LedgerCommit } from "../ledger/layout.ts";
import type { TaskState } from "../state/state.ts";
import { hasCode, type MlflowClient, type ServerRun, TrackerError } from "./mlflow-client.ts";
import {
  childView,
  KEY_TAG,
  PARENT_TAG,
  type Pairs,
  parentView,
  recordOfKey,
  renamed,
  undoneTags,
  type View,
} from "./pure/mlflow-view.ts";
import type { Scalar } from "./pure/series.ts";
import { repositoryNameOf, siteOf } from "./pure/site.ts";
import { storedRuns } from "./stored-runs.ts";

const RECORDS_TAG = "loopwright.sent.records";
const UNDONE_TAG = "loopwright.sent.undone";
const MADE_TAG = "loopwright.sent.at";

export interface Source {
  commit: LedgerCommit;
  task: TaskState;
  /** Of the repository that holds the ledger. */
  remoteUrl: string;
}

export interface SyncOptions {
  /** Looks at every run, and not only at those that are new since the last call. */
  whole?: boolean;
  /** Brings back the runs that somebody has deleted, which otherwise stay so. */
  restores?: boolean | undefined;
}

export const experimentOf = ({ experiment }: Tracking, remoteUrl: string): string =>
  experiment ?? `loopwright/${repositoryNameOf(remoteUrl)}`;

/** Returns the address of the task's page, and how many runs had to be written. */
export async function syncMlflow(
  client: MlflowClient,
  tracking: Tracking,
  { commit, task, remoteUrl }: Source,
  { whole = false, restores = false }: SyncOptions = {},
): Promise<{ page: string; written: number }> {
  const site = task.issue === null ? null : siteOf(remoteUrl);
  const experiment = await client.experiment(experimentOf(tracking, remoteUrl));
  const runs = new Runs(client, experiment, restores);
  const view = parentView(task, site);
  const { run: parent } = await runs.only(view, {});
  if (parent.isDeleted)
    throw new TrackerError(
      `The run of task ${task.id} was deleted in MLflow, so nothing is added to it.`,
      'To bring it back, run "loopwright export --format mlflow --force".',
    );
  const result = { page: `${client.url}/#/experiments/${experiment}/runs/${parent.id}`, written: 0 };
  const sent = (tag: string) => Math.max(0, Number.parseInt(parent.tags[tag] ?? "", 10) || 0);
  const isAhead = sent(RECORDS_TAG) > task.records;
  if (isAhead && !whole) return result;

  const under = { [PARENT_TAG]: parent.id };
  // A writer that was killed may have left a run behind, at a record that another has since passed.
  const unfinished = (await client.search(experiment, under, "RUNNING")).flatMap(({ tags, isDeleted }) =>
    isDeleted ? [] : recordOfKey(tags[KEY_TAG] ?? "") || [],
  );
  for await (const page of storedRuns(commit, task, whole ? 0 : Math.min(sent(RECORDS_TAG), ...unfinished))) {
    for (const { run, curves } of page.runs)
      if (await runs.write(childView(task, site, run, curves), under)) result.written++;
    const tags: Pairs = page.through > sent(RECORDS_TAG) ? { [RECORDS_TAG]: String(page.through) } : {};
    await client.log(parent.id, { metrics: renamed(page.progress), tags });
  }
  // Another machine has seen more of the task, and what it wrote of the whole stays.
  if (isAhead) return result;

  const { undone } = task.search;
  for (const keep of undone.slice(whole ? 0 : sent(UNDONE_TAG))) {
    const found = await client.search(experiment, {
      ...under,
      "loopwright.kind": "round",
      "loopwright.round": String(keep.round),
    });
    for (const { id, isDeleted } of found) if (!isDeleted) await client.log(id, { tags: undoneTags(keep) });
  }
  const params = Object.keys(parent.params).length > 0 ? {} : view.params;
  await client.log(parent.id, { params, tags: { ...view.tags, [UNDONE_TAG]: String(undone.length) } });
  await client.update(parent.id, view);
  return result;
}

/** The runs of one experiment, by their keys. */
class Runs {
  constructor(
    private readonly client: MlflowClient,
    private readonly experiment: string,
    private readonly restores: boolean,
  ) {}

  /**
   * The one run with the view's key. MLflow cannot create a run "if absent", so two machines may both make it. Each looks
   * again afterwards, and whoever sees two deletes all but the first.
   */
  async only(view: View, tags: Pairs): Promise<{ run: ServerRun; isNew: boolean }> {
    const { client, experiment } = this;
    const key = { [KEY_TAG]: view.key };
    const rank = (run: ServerRun) => `${Number(run.isDeleted)} ${run.tags[MADE_TAG]} ${run.id}`;
    const ranked = (runs: ServerRun[]) => runs.sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
    let [run, ...twins] = ranked(await client.search(experiment, key));
    let made: ServerRun | undefined;
    if (!run) {
      made = await client.create(experiment, view, { ...tags, ...key, [MADE_TAG]: new Date().toISOString() });
      [run = made, ...twins] = ranked(await client.search(experiment, key));
    }
    for (const twin of twins) if (!twin.isDeleted) await client.delete(twin.id);
    if (!(run.isDeleted && this.restores)) return { run, isNew: run.id === made?.id };
    await client.restore(run.id);
    return { run: { ...run, isDeleted: false }, isNew: false };
  }

  /** False if the server has the run already, or somebody has deleted it. */
  async write(view: View, under: Pairs): Promise<boolean> {
    const { client } = this;
    const { run, isNew } = await this.only(view, under);
    if (run.isDeleted) return false;
    if (run.tags[PARENT_TAG] !== under[PARENT_TAG]) await client.log(run.id, { tags: under });
    if (run.status !== "RUNNING") return false;
    try {
      await client.log(run.id, { ...view, metrics: isNew ? view.metrics : await this.#missing(run.id, view.metrics) });
    } catch (error) {
      // What the server will never take must not hold up every later run.
      if (!(error instanceof TrackerError && hasCode(error, "INVALID_PARAMETER_VALUE"))) throw error;
      await client.log(run.id, { tags: { "loopwright.incomplete": error.message } });
    }
    await client.update(run.id, view);
    return true;
  }

  /** MLflow passes over a point that it has, unless the value is NaN. Then it refuses the whole batch. */
  async #missing(id: string, metrics: Scalar[]): Promise<Scalar[]> {
    const known = new Map<string, Set<number>>();
    for (const { name, value } of metrics)
      if (!Number.isFinite(value) && !known.has(name)) known.set(name, await this.client.stepsOf(id, name));
    return metrics.filter(({ name, step }) => !known.get(name)?.has(step));
  }
}
