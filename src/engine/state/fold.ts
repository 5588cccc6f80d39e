import { dayOf, useOn } from "../records/budget.ts";
import { type Measurement, NO_FOOTPRINT } from "../records/measurement.ts";
import { isWork, type LedgerRecord, type RecordOf, summarise, type WorkRecord } from "../records/records.ts";
import { runSetFolder } from "../records/refs.ts";
import { addSpend, NO_SPEND } from "../records/spend.ts";
import { capped } from "../stats/sample.ts";
import { buildAfter, buildsFirst, isBuilding, isUsableBaseline } from "./build.ts";
import { draftAfter, startDraft } from "./draft.ts";
import { ladderAfter, START_LADDER } from "./ladder.ts";
import { leaseOf } from "./lane.ts";
import { leasesAfter, skippedAfter, timeAtWork, winnersAfter } from "./lanes.ts";
import { publishingAfter, START_PUBLISHING } from "./publishing.ts";
import { searchAfter, startSearch } from "./search.ts";
import type { RoundRow, TaskState } from "./state.ts";
import { guidanceAfter, startSteering, steeringAfter } from "./steering.ts";
import { todosAfter, withTodos } from "./todos.ts";
import { unpostedAfter } from "./unposted.ts";
import { bestOf } from "./values.ts";

const RECENT_ROUNDS = 30;
const KEPT_ROUNDS = 50;
const BILLED_LEASES = 100;

export function foldAll(state: TaskState | null, records: LedgerRecord[]): TaskState {
  const result = records.reduce(fold, state);
  if (!result) throw new Error("The ledger has no records.");
  return result;
}

function fold(state: TaskState | null, record: LedgerRecord): TaskState {
  if (state && record.type !== "started") {
    // A winner that waited was paid for when it won.
    const isNew = isWork(record) && !(record.type === "round" && hasWon(state, record));
    const work = isNew && { ...billed(state, record), faults: null, works: state.works + 1 };
    return {
      ...state,
      ...work,
      ...changes(state, record),
      epoch: state.epoch + Number(opensEpoch(state, record)),
      leases: leasesAfter(state, record),
      winners: winnersAfter(state, record),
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

const hasWon = ({ winners }: TaskState, { number }: RecordOf<"round">): boolean =>
  winners.some(({ round }) => round.number === number);

function opensEpoch({ head }: TaskState, record: LedgerRecord): boolean {
  if (record.type === "baseline") return record.commit !== head;
  const beside: LedgerRecord["type"][] = ["round", "won", "combined", "repeated", "refreshed"];
  return record.type === "repinned" || (isWork(record) && !beside.includes(record.type));
}

function initial(started: RecordOf<"started">): TaskState {
  const { task, title, issue, bot, labelling = 0, at, base, head, settings, budget } = started;
  return {
    records: 1,
    works: 0,
    epoch: 0,
    ladder: START_LADDER,
    steering: startSteering(started),
    publishing: START_PUBLISHING,
    id: task,
    title,
    issue,
    bot,
    labelling,
    startedAt: at,
    base,
    settings,
    budget,
    head,
    status: "running",
    stop: null,
    leases: [],
    leasedAt: at,
    faults: null,
    worked: [],
    skipped: [],
    winners: [],
    deferred: null,
    spent: NO_SPEND,
    latestDay: useOn(dayOf(at), []),
    billed: [],
    baseline: null,
    incumbent: null,
    baselines: 0,
    pushedByOthers: false,
    movedByOthers: 0,
    footprint: NO_FOOTPRINT,
    search: startSearch(settings.evaluation),
    draft: startDraft(settings),
    build: null,
    tally: { kept: 0, discarded: 0, crashed: 0, rejected: 0, unchanged: 0 },
    rounds: 0,
    requeued: 0,
    unchangedInARow: 0,
    recent: [],
    kept: [],
    lastNote: "",
    lastFailure: null,
    guidance: [],
    cursors: {},
    todos: [],
    todosAdded: 0,
    pull: null,
    unposted: [],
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
      return { leasedAt: record.at, deferred: null };
    case "charged":
      return billed(state, record);
    case "lost":
      return { faults: faultsAfter(state, record) };
    case "released":
      return { ...billed(state, record), faults: faultsAfter(state, record) };
    case "won":
      return {
        todos: state.todos.filter(({ id }) => id !== record.round.todo?.id),
        guidance: guidanceLeft(state, record.round),
      };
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
      // The intent has taken in what was said so far.
      const guidance = state.guidance.filter(({ id, pinned }) => pinned || !state.draft?.proven?.given.includes(id));
      return {
        base: { ...state.base, sha: commit },
        settings: { ...state.settings, evaluation, setup, mode },
        guidance,
      };
    }
    case "build-planned":
    case "built":
      return { head: record.commit };
    case "intent-approved":
      return { title: record.title };
    case "labelled":
      return { labelling: record.labelling };
    case "reconfigured": {
      const { settings } = state;
      const evaluation = { ...settings.evaluation, outputs: record.outputs ?? settings.evaluation.outputs };
      return { settings: { ...settings, reviewer: undefined, maxLanes: undefined, ...record.settings, evaluation } };
    }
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
  return state.status === "done" ? {} : { status, stop: { ...stop, record: state.records } };
}

function billed(state: TaskState, record: RecordOf<"charged" | "released"> | WorkRecord): Partial<TaskState> {
  const { type, at, lease } = record;
  // A result that waited on a runner may be older than the latest day.
  const day = at > state.latestDay.day ? dayOf(at) : state.latestDay.day;
  const { seconds, worked } = timeAtWork(state, record);
  const spend = { ...record.spend, seconds };
  return {
    spent: addSpend(state.spent, spend),
    latestDay: useOn(day, [state.latestDay, { day, rounds: Number(type === "round" || type === "won"), spend }]),
    billed: [...state.billed, lease].slice(-BILLED_LEASES),
    worked,
  };
}

function faultsAfter(state: TaskState, { fault, at, lease }: RecordOf<"released" | "lost">): TaskState["faults"] {
  const { faults, records } = state;
  if (!fault || fault.kind === "interrupted") return faults;
  // Lanes that one outage takes down together are one failed attempt.
  if (faults?.[fault.kind] && (leaseOf(state, lease)?.record ?? records) < faults.record)
    return { ...faults, last: fault, at };
  const counts = { failed: faults?.failed ?? 0, waiting: faults?.waiting ?? 0 };
  return { ...counts, [fault.kind]: counts[fault.kind] + 1, last: fault, at, record: records };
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
      (state.tally.kept === 0 || commit === state.head ? 0 : capped(measurement.metric ?? 0) - (bestOf(state) ?? 0)),
    footprint,
  };
}

/** Limits in per cent refer to the baseline's numbers. On another testbed those move as the incumbent's did. */
function rescaled({ baseline, incumbent }: TaskState, now: Measurement): Measurement | null {
  if (!baseline) return null;
  const metrics = Object.entries(baseline.metrics).map(([name, value]) => {
    const ratio = (now.metrics[name] ?? Number.NaN) / (incumbent?.metrics[name] ?? Number.NaN);
    return [name, Number.isFinite(ratio) && ratio > 0 ? capped(value * ratio) : value];
  });
  return { ...baseline, metrics: Object.fromEntries(metrics) };
}

const guidanceLeft = ({ guidance }: TaskState, round: RecordOf<"round">): TaskState["guidance"] =>
  guidance.filter(({ id, pinned }) => pinned || !round.guidance.includes(id));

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
    rounds: state.rounds + 1,
    skipped: skippedAfter(state, round),
    tally: kept && building ? state.tally : { ...state.tally, [verdict]: state.tally[verdict] + 1 },
    requeued: state.requeued + Number(round.requeued === true),
    unchangedInARow: verdict === "unchanged" ? state.unchangedInARow + 1 : 0,
    recent: [...state.recent, row].slice(-RECENT_ROUNDS),
    lastNote: round.note,
    ...todosAfter(state, round),
    guidance: guidanceLeft(state, round),
    ...(kept && { lastFailure: null }),
    ...(kept && !building && { incumbent: measurement, kept: [...state.kept, row].slice(-KEPT_ROUNDS) }),
    ...(!kept && measurement?.failureLog && { lastFailure: { round: number, log: measurement.failureLog } }),
  };
}
