import { usdLimitOf } from "../config/limits.ts";
import type { RoundSummary } from "../records/records.ts";
import { experimentBranch, ledgerBranch } from "../records/refs.ts";
import { creditOf } from "../search/credit.ts";
import { inOrder, shownTodo } from "../state/parts/queue.ts";
import {
  auditOf,
  baselineOf,
  bestOf,
  claimOf,
  cooldownOf,
  overwrittenIn,
  phaseOf,
  retryAt,
  type TaskState,
  undoneRounds,
} from "../state/state.ts";
import { noiseOf } from "../stats/belief.ts";
import { filesJson, type LocalFolder } from "./parts/files.ts";
import { waitOf } from "./parts/progress.ts";
import { describeRequest, handleOf } from "./parts/steering.ts";

/** What `status --json` prints. Its keys are a public contract. */
export function statusJson(task: TaskState, history: RoundSummary[], filesAt: LocalFolder = null) {
  const { metric, direction, target } = task.settings.evaluation;
  const { seconds, usd, usdUnknown, tokens, tokensUnknown } = task.cost.spent;
  return {
    task: task.id,
    title: task.title,
    state: task.status,
    reason: task.stop?.reason ?? null,
    fix: task.stop?.fix ?? null,
    log: task.stop?.log ?? null,
    mode: task.settings.mode,
    phase: phaseOf(task),
    dryRounds: task.ladder.dry,
    cooldown: cooldownOf(task),
    lastRefresh: task.ladder.refresh,
    branch: experimentBranch(task.id),
    ledger: ledgerBranch(task.id),
    base: task.base.sha,
    head: task.branch.head,
    metric: metric ?? null,
    direction: direction ?? null,
    target: target ?? null,
    baseline: baselineOf(task),
    best: bestOf(task),
    noise: noiseOf(task.search.belief),
    selfReported: task.branch.footprint.selfReported,
    pruned: undoneRounds(task, "pruned"),
    reverted: undoneRounds(task, "reverted"),
    overwritten: [...overwrittenIn(task).keys()],
    reopened: task.search.reopened,
    movedByOthers: task.branch.movedByOthers,
    budget: {
      rounds: task.budget.rounds,
      hours: task.budget.hours,
      usd: usdLimitOf(task) ?? null,
      tokens: task.budget.tokens ?? null,
    },
    spent: {
      rounds: task.progress.rounds,
      hours: seconds / 3600,
      usd: usdUnknown ? null : usd,
      tokens: tokensUnknown ? null : tokens,
    },
    waitingUntil: task.lanes.leases.length > 0 ? null : retryAt(task),
    waitingFor: waitOf(task),
    failure: task.stop?.failure ?? task.lanes.faults?.last.failure ?? null,
    todos: inOrder(task.queue.todos).map(shownTodo),
    guidance: task.steering.guidance.map(({ author, text, pinned = false }) => ({ author, text, pinned })),
    requests: task.steering.requests.map((request) => ({
      id: handleOf(request),
      kind: request.kind,
      about: describeRequest(request),
    })),
    lanes: task.settings.lanes,
    active: task.lanes.leases.flatMap(({ holder, trying }) =>
      holder?.purpose
        ? { work: holder.purpose, round: holder.round, runner: holder.runner, idea: trying?.idea ?? null }
        : [],
    ),
    waiting: task.lanes.winners.map(({ round }) => round.number),
    rounds: history
      .toSorted((a, b) => a.number - b.number)
      .map(({ number, verdict, metric, commit, briefBytes, idea, stopped, runs = null }) => ({
        number,
        verdict,
        metric,
        commit,
        briefBytes,
        idea,
        stoppedEarly: stopped !== undefined,
        runs,
        credit: creditOf(task, number),
      })),
    claim: claimOf(task),
    review: auditOf(task)?.review ?? null,
    files: filesJson(task, filesAt),
  };
}
