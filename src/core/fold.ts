import { buildAfter, buildsFirst, isBuilding, isUsableBaseline } from "./bootstrap/build.ts";
import { draftAfter, startDraft } from "./bootstrap/draft.ts";
import { dayOf, lessSpend, useOn } from "./budget.ts";
import { NO_FOOTPRINT } from "./footprint.ts";
import { ladderAfter, START_LADDER } from "./ladder.ts";
import type { Measurement } from "./measurement.ts";
import { publishingAfter, START_PUBLISHING } from "./publishing.ts";
import { isWork, type LedgerRecord, type RecordOf, summarise, type WorkRecord } from "./records.ts";
import { runSetFolder } from "./refs.ts";
import { searchAfter, startSearch } from "./search/fold.ts";
import { bestOf } from "./search/values.ts";
import { addSpend, NO_SPEND } from "./spend.ts";
import type { RoundRow, TaskState } from "./state.ts";
import { guidanceAfter, startSteering, steeringAfter } from "./steering/fold.ts";
import { withTodos } from "./todos.ts";
import { unpostedAfter } from "./unposted.ts";

const RECENT_ROUNDS = 30;
const KEPT_ROUNDS = 50;
const BILLED_LEASES = 50;

export function foldAll(state: TaskState | null, records: LedgerRecord[]): TaskState {
  const result = records.reduce(fold, state);
  if (!result) throw new Error("The ledger has no records.");
  return result;
}

function fold(state: TaskState | null, record: LedgerRecord): TaskState {
  if (state && record.type !== "started") {
    const work = isWork(record) && { ...billed(state, record), lease: null, faults: null, works: state.works + 1 };
    return {
      ...state,
      ...work,
      ...changes(state, record),
      search: searchAfter(state, record),
      draft: draftAfter(state, record),
      build: buildAfter(state, record),
      ladder: ladderAfter(state, record),
      steering: steeringAfter(state, record),
      unposted: unpostedAfter(state, record),
      publishing: publishingAfter(state, record),
      records: state.records + 1,
    };
  }
  if (!state && record.type === "started") return initial(record);
  throw new Error('A ledger has one "started" record, and it comes first.');
}

function initial(started: RecordOf<"started">): TaskState {
  const { task, title, issue, bot, labelling = 0, at, base, head, settings, budget } = started;
  return {
    ...{ records: 1, works: 0, ladder: START_LADDER, steering: startSteering(started), publishing: START_PUBLISHING },
    ...{ id: task, title, issue, bot, labelling, startedAt: at, base, settings, budget, head },
    ...{ status: "running", stop: null, lease: null, faults: null },
    ...{ deferred: null, spent: NO_SPEND, latestDay: useOn(dayOf(at), []), billed: [] },
    ...{
      baseline: null,
      incumbent: null,
      baselines: 0,
      pushedByOthers: false,
      movedByOthers: 0,
      footprint: NO_FOOTPRINT,
    },
    search: startSearch(settings.evaluation),
    ...{ draft: startDraft(settings), build: null },
    tally: { kept: 0, discarded: 0, crashed: 0, rejected: 0, unchanged: 0 },
    ...{ rounds: 0, unchangedInARow: 0, recent: [], kept: [], lastNote: "", lastFailure: null },
    ...{ guidance: [], cursors: {}, todos: [], todosAdded: 0, pull: null, unposted: [] },
  };
}

function changes(state: TaskState, record: Exclude<LedgerRecord, { type: "started" }>): Partial<TaskState> {
  switch (record.type) {
    case "repinned": {
      const { base, head, settings, budget } = record;
      return { base, head, settings, budget, baseline: null, incumbent: null, lastFailure: null };
    }
    case "guided":
      return { guidance: guidanceAfter(state.guidance, record), cursors: { ...state.cursors, ...record.cursors } };
    case "queued":
      return withTodos(state, [record.text], record.source);
    case "unqueued":
      return { todos: state.todos.filter(({ id }) => id !== record.todo) };
    case "deferred":
      return { deferred: { until: record.until, reason: record.reason } };
    case "leased":
      return { lease: { id: record.lease, at: record.at, allowance: record.allowance, claim: null }, deferred: null };
    case "claimed": {
      const { type: _, lease: __, ...claim } = record;
      return { lease: state.lease && { ...state.lease, claim } };
    }
    case "charged": {
      const { lease } = state;
      const spend = { ...record.spend, usd: record.spend.usd + record.spend.usdHeld };
      return { ...billed(state, record), lease: lease && { ...lease, allowance: lessSpend(lease.allowance, spend) } };
    }
    case "lost":
      return { lease: null, faults: faultsAfter(state, record) };
    case "released":
      return { ...billed(state, record), lease: null, faults: faultsAfter(state, record) };
    case "baseline":
      return afterBaseline(state, record);
    case "round":
      return afterRound(state, record);
    case "pruned":
      return { head: record.trial.commit, incumbent: record.trial.measurement };
    case "stopping":
    case "ending":
      return { deferred: null, faults: null };
    case "pull-readied":
      return { pull: state.pull && { ...state.pull, readied: true } };
    case "reverted":
      return { head: record.commit, incumbent: record.measurement };
    case "refreshed": {
      const todos = state.todos.filter(
        ({ source }) => record.ideas.length === 0 || source === "person" || source === "agent",
      );
      return withTodos({ ...state, todos }, record.ideas, "plan");
    }
    case "drafted":
      return record.problem === null && record.commit ? { head: record.commit } : {};
    case "evaluator-approved": {
      const { commit, evaluation, setup, mode } = record;
      // The intent has taken in what was said so far. A draft that is still under way is called off.
      const guidance = state.guidance.filter(({ id, pinned }) => pinned || !state.draft?.proven?.given.includes(id));
      return {
        base: { ...state.base, sha: commit },
        settings: { ...state.settings, evaluation, setup, mode },
        guidance,
        lease: null,
      };
    }
    case "build-planned":
    case "built":
      return { head: record.commit };
    case "intent-approved":
      return { title: record.title };
    case "labelled":
      return { labelling: record.labelling };
    case "reconfigured":
      return { settings: { ...state.settings, reviewer: undefined, ...record.settings } };
    case "budgeted":
      return { budget: record.budget, deferred: null };
    case "paused":
      return stopped(state, "paused", record);
    case "blocked":
      return stopped(state, "blocked", record);
    case "finished":
      return stopped(state, "done", record);
    case "resumed":
      return {
        status: "running",
        stop: null,
        faults: null,
        unchangedInARow: 0,
        labelling: record.labelling ?? state.labelling,
      };
    case "pull-opened":
      return { pull: { number: record.number, url: record.url, readied: false } };
    case "check-posted": {
      const link = (row: RoundRow) =>
        runSetFolder(row.number) === record.folder ? { ...row, checkUrl: record.url } : row;
      return { recent: state.recent.map(link), kept: state.kept.map(link) };
    }
    default:
      return {};
  }
}

function stopped(
  state: TaskState,
  status: TaskState["status"],
  { type: _, ...stop }: RecordOf<"paused" | "blocked" | "finished">,
): Partial<TaskState> {
  // Work that has begun is paid for, so it may still be recorded. Work that has not is called off.
  const lease = state.lease?.claim ? state.lease : null;
  return state.status === "done" ? { lease } : { status, lease, stop: { ...stop, record: state.records } };
}

function billed(
  state: TaskState,
  { type, at, lease, spend }: RecordOf<"charged" | "released"> | WorkRecord,
): Partial<TaskState> {
  // A result that waited on a runner may be older than the latest day.
  const day = at > state.latestDay.day ? dayOf(at) : state.latestDay.day;
  return {
    spent: addSpend(state.spent, spend),
    latestDay: useOn(day, [state.latestDay, { day, rounds: Number(type === "round"), spend }]),
    billed: [...state.billed, lease].slice(-BILLED_LEASES),
  };
}

function faultsAfter({ faults }: TaskState, { fault, at }: RecordOf<"released" | "lost">): TaskState["faults"] {
  if (!fault || fault.kind === "interrupted") return faults;
  const counts = { failed: faults?.failed ?? 0, waiting: faults?.waiting ?? 0 };
  return { ...counts, [fault.kind]: counts[fault.kind] + 1, last: fault, at };
}

function afterBaseline(state: TaskState, { commit, measurement, footprint }: RecordOf<"baseline">): Partial<TaskState> {
  const usable = isUsableBaseline(state, measurement);
  const common = { baselines: state.baselines + 1 };
  if (!usable)
    return buildsFirst(state)
      ? { ...common, head: commit, footprint, pushedByOthers: state.pushedByOthers || commit !== state.head }
      : common;
  return {
    ...common,
    head: commit,
    incumbent: measurement,
    // Until something is kept, the tip is the starting point, whoever pushed it.
    baseline:
      state.tally.kept === 0 ? measurement : commit === state.head ? rescaled(state, measurement) : state.baseline,
    pushedByOthers: state.pushedByOthers || commit !== state.head,
    movedByOthers:
      state.movedByOthers +
      (state.tally.kept === 0 || commit === state.head ? 0 : (measurement.metric ?? 0) - (bestOf(state) ?? 0)),
    footprint,
  };
}

/** Limits in per cent refer to the baseline's numbers. On another testbed those move as the incumbent's did. */
function rescaled({ baseline, incumbent }: TaskState, now: Measurement): Measurement | null {
  if (!baseline) return null;
  const metrics = Object.entries(baseline.metrics).map(([name, value]) => {
    const ratio = (now.metrics[name] ?? Number.NaN) / (incumbent?.metrics[name] ?? Number.NaN);
    return [name, Number.isFinite(ratio) && ratio > 0 ? value * ratio : value];
  });
  return { ...baseline, metrics: Object.fromEntries(metrics) };
}

function afterRound(state: TaskState, round: RecordOf<"round">): Partial<TaskState> {
  const { number, verdict, commit, measurement } = round;
  const { parameters: _, tried: __, memory: ___, ...summary } = summarise(round);
  const row = { ...summary, parent: round.parent, reason: round.reason };
  const kept = verdict === "kept" && commit !== null;
  // What is built is part of the baseline, and no gain over it.
  const building = isBuilding(state);
  const head = kept ? commit : state.head;
  return {
    head,
    rounds: number,
    tally: kept && building ? state.tally : { ...state.tally, [verdict]: state.tally[verdict] + 1 },
    unchangedInARow: verdict === "unchanged" ? state.unchangedInARow + 1 : 0,
    recent: [...state.recent, row].slice(-RECENT_ROUNDS),
    lastNote: round.note,
    ...withTodos({ ...state, todos: state.todos.filter(({ id }) => id !== round.todo?.id) }, round.followUps, "round"),
    guidance: state.guidance.filter(({ id, pinned }) => pinned || !round.guidance.includes(id)),
    ...(kept && { lastFailure: null }),
    ...(kept && !building && { incumbent: measurement, kept: [...state.kept, row].slice(-KEPT_ROUNDS) }),
    ...(!kept && measurement?.failureLog && { lastFailure: { round: number, log: measurement.failureLog } }),
  };
}
