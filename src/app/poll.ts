import { DAY_MS } from "../engine/base/duration.ts";
import { messageOf } from "../engine/base/errors.ts";
import { labelAt } from "../engine/ledger/start.ts";
import { openStore, surveyTasks, type TaskOutline } from "../engine/ledger/store.ts";
import { mayPass, type Repository } from "./github/client.ts";
import { hasLabel, type Label } from "./github/issues.ts";
import { turnPollOff, turnSchedulesOn } from "./github/schedules.ts";
import { reconcile } from "./reconcile.ts";
import { fetchBase, LABEL_LIFE_MS, scratchStore } from "./start.ts";

/** An issue or a pull request. */
interface Thread {
  number: number;
  state: string;
  updated_at: string;
  labels: Label[];
  pull_request?: unknown;
}

const threadsOf = ({ id, publishing: { pull } }: TaskOutline): number[] => [Number(id), ...(pull ? [pull.number] : [])];

const issueTasks = async ({ remote }: Repository) =>
  (await surveyTasks(openStore(remote, "survey"))).filter(({ task }) => /^\d+$/.test(task));

/** A job waits a day for a runner at most and lasts one, and a task waits for eight. One that is silent for longer is past the poll's help. */
const LONGEST_SILENCE_MS = { leased: 2 * DAY_MS, waiting: 9 * DAY_MS };

/** The poll of workflow mode. It leaves its own schedule on only while there is something for it to do. */
export async function poll(repository: Repository): Promise<void> {
  const failures: { issue: number; error: unknown }[] = [];
  const issues = await issuesToPoll(repository);
  for (const issue of issues)
    await reconcile(repository, issue).catch((error: unknown) => failures.push({ issue, error }));

  // Every live task is among those that were polled.
  const isNeeded =
    failures.some(({ error }) => mayPass(error)) || (issues.length > 0 && (await hasLiveTask(repository)));
  if (!isNeeded) await turnPollOff(repository);
  // A task that started a moment ago found the schedule still on.
  if (isNeeded || (await hasLiveTask(repository))) await turnSchedulesOn(repository);
  if (failures.length > 0)
    throw new Error(failures.map(({ issue, error }) => `Task ${issue}: ${messageOf(error)}`).join("\n"));
}

/** Whether any task has a job that runs or waits for a runner. It asks git alone. */
export const hasLeasedTask = async (repository: Repository): Promise<boolean> =>
  (await issueTasks(repository)).some(({ state }) => state?.status === "running" && state.lanes.leases.length > 0);

async function hasLiveTask(repository: Repository): Promise<boolean> {
  return (await issueTasks(repository)).some(({ state, writtenMs }) => {
    const silentMs = Date.now() - writtenMs;
    if (state && state.lanes.leases.length > 0) return silentMs < LONGEST_SILENCE_MS.leased;
    if (state?.status === "running") return silentMs < LONGEST_SILENCE_MS.waiting;
    return silentMs < DAY_MS && (!state || state.publishing.turn !== null || state.publishing.unposted.length > 0);
  });
}

/**
 * The issues that may need something. The ledgers name the tasks, so one is found whatever became of its label or its
 * issue. A task that is at rest costs no request of its own.
 */
export async function issuesToPoll(repository: Repository, nowMs = Date.now()): Promise<number[]> {
  const { octokit, name } = repository;
  const since = new Date(nowMs - LABEL_LIFE_MS).toISOString();
  const recent: Thread[] = await octokit.paginate(octokit.rest.issues.listForRepo, {
    ...name,
    state: "all",
    since,
    per_page: 100,
  });
  const updatedMs = new Map(recent.map((thread) => [thread.number, Date.parse(thread.updated_at)]));
  const tasks = await issueTasks(repository);

  const due: number[] = [];
  const stopped: TaskOutline[] = [];
  for (const { task, writtenMs, state } of tasks) {
    // A task is polled for a day after any activity, in case its last report or a last comment was missed.
    const activeMs = Math.max(
      writtenMs,
      ...(state ? threadsOf(state) : []).map((number) => updatedMs.get(number) ?? 0),
    );
    if (
      !state ||
      state.status === "running" ||
      state.lanes.leases.length > 0 ||
      state.publishing.unposted.length > 0 ||
      nowMs - activeMs < DAY_MS
    )
      due.push(Number(task));
    else if (state.status !== "done") stopped.push(state);
  }

  const known = new Set(tasks.map(({ task }) => Number(task)));
  const fresh = recent.filter(
    ({ number, state, labels, pull_request: pull }) =>
      state === "open" && !pull && labels.length > 0 && !known.has(number),
  );
  const store = scratchStore(repository);
  const base = fresh.length > 0 ? await fetchBase(repository, store) : null;
  const label = base && (await labelAt(store.git, base.sha));
  const starting = fresh.filter((issue) => label && hasLabel(issue, label)).map(({ number }) => number);
  return [...starting, ...due, ...(await mayHaveChanged(repository, stopped))];
}

/** Of paused and blocked tasks, all but those that are seen to be open and without their label. */
async function mayHaveChanged({ octokit, name }: Repository, tasks: TaskOutline[]): Promise<number[]> {
  const open = new Map<number, Thread>();
  // At most one page is read per task, since more would cost more requests than looking at each task.
  for (let page = 1; page <= tasks.length && open.size === (page - 1) * 100; page++) {
    const { data } = await octokit.rest.issues.listForRepo({ ...name, state: "open", per_page: 100, page });
    for (const thread of data) open.set(thread.number, thread);
  }
  const isAtRest = (task: TaskOutline) => {
    const issue = open.get(Number(task.id));
    return issue && !hasLabel(issue, task.settings.label) && threadsOf(task).every((number) => open.has(number));
  };
  return tasks.filter((task) => !isAtRest(task)).map(({ id }) => Number(id));
}
