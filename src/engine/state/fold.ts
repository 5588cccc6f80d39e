import { isWork, type LedgerRecord, type RecordOf } from "../records/records.ts";
import { owedFor } from "./owed.ts";
import { foldBranch, startBranch } from "./parts/branch.ts";
import { foldBuild } from "./parts/build.ts";
import { type Bill, foldCost, startCost } from "./parts/cost.ts";
import { foldCredit, START_CREDIT } from "./parts/credit.ts";
import { foldDraft, startDraft } from "./parts/draft.ts";
import { foldHardware, moveIn, START_HARDWARE } from "./parts/hardware.ts";
import { foldHeader, startHeader } from "./parts/header.ts";
import { foldLadder, START_LADDER } from "./parts/ladder.ts";
import { endsWork, foldLanes, startLanes } from "./parts/lanes.ts";
import { foldProgress, START_PROGRESS } from "./parts/progress.ts";
import { foldPublishing, START_PUBLISHING } from "./parts/publishing.ts";
import { foldQueue, START_QUEUE } from "./parts/queue.ts";
import { foldSearch, startSearch } from "./parts/search.ts";
import { foldSteering, startSteering } from "./parts/steering.ts";
import { foldStops, START_STOPS } from "./parts/stops.ts";
import { bestOf, buildsFirst, isBuilding, isUsableBaseline, keepsHeld, type TaskState } from "./state.ts";

// Each part is folded by its own module, which sees that part, the record, and the few facts that are handed to it here.

export function foldAll(state: TaskState | null, records: LedgerRecord[]): TaskState {
  const result = records.reduce(fold, state);
  if (!result) throw new Error("The ledger has no records.");
  return result;
}

function fold(task: TaskState | null, record: LedgerRecord): TaskState {
  if (task && record.type !== "started") return next(task, record);
  if (!task && record.type === "started") return start(record);
  throw new Error('A ledger has one "started" record, and it comes first.');
}

function start(started: RecordOf<"started">): TaskState {
  return {
    ...startHeader(started),
    lanes: startLanes(started),
    cost: startCost(started),
    branch: startBranch(started),
    progress: START_PROGRESS,
    search: startSearch(started.settings.evaluation),
    hardware: START_HARDWARE,
    credit: START_CREDIT,
    draft: startDraft(started.settings),
    build: null,
    ladder: START_LADDER,
    stops: START_STOPS,
    steering: startSteering(started),
    queue: START_QUEUE,
    publishing: START_PUBLISHING,
  };
}

function next(task: TaskState, record: LedgerRecord): TaskState {
  const { head, incumbent } = task.branch;
  const index = task.records;
  const isDone = task.status === "done";
  const hasKeeps = task.progress.tally.kept > 0;
  const building = isBuilding(task);
  const standing = { head, incumbent, best: bestOf(task), rounds: task.progress.rounds };
  const move = moveIn(task.hardware, record, standing);
  return {
    ...foldHeader(task, record),
    lanes: foldLanes(task.lanes, record, { index, head }),
    cost: foldCost(task.cost, record, billOf(task, record)),
    branch: foldBranch(task.branch, record, {
      hasKeeps,
      building,
      buildsFirst: buildsFirst(task),
      isUsable: record.type === "baseline" && isUsableBaseline(task, record.measurement),
      best: standing.best,
      movedWith: move?.run,
    }),
    progress: foldProgress(task.progress, record, { building }),
    search: foldSearch(task.search, record, {
      head,
      incumbent,
      isDone,
      hasKeeps,
      held: keepsHeld(task),
      sign: task.settings.evaluation.direction === "minimize" ? -1 : 1,
      orders: task.steering.orders,
      movedBy: move?.by ?? 0,
    }),
    hardware: foldHardware(task.hardware, record, { ...standing, move }),
    credit: foldCredit(task.credit, record, { belief: task.search.belief }),
    draft: foldDraft(task.draft, record),
    build: foldBuild(task.build, record, { buildsFirst: buildsFirst(task) }),
    ladder: foldLadder(task.ladder, record, { rounds: task.progress.rounds, isDone }),
    stops: foldStops(task.stops, record),
    steering: foldSteering(task.steering, record, { index, drafted: task.draft?.proven?.given ?? [] }),
    queue: foldQueue(task.queue, record),
    publishing: foldPublishing(task.publishing, record, { index, ...owedFor(task, record) }),
  };
}

function billOf(task: TaskState, record: LedgerRecord): Bill | null {
  if (!("spend" in record) || (isWork(record) && !endsWork(task.lanes, record))) return null;
  return {
    record,
    lanes: task.settings.lanes,
    leases: task.lanes.leases.length,
    heldOn: task.lanes.unbilled.find(({ lease }) => lease.id === record.lease)?.day,
  };
}
