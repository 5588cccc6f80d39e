import { present } from "../base/text/blocks.ts";
import { oneLine, plural, visible } from "../base/text/text.ts";
import { driverOf, isTuned } from "../config/agent.ts";
import type { RoundSummary } from "../records/records.ts";
import { experimentBranch } from "../records/refs.ts";
import { caveatsOf } from "../report/parts/caveats.ts";
import { fateOf } from "../report/parts/changes.ts";
import { claimLine, meansOf } from "../report/parts/claim.ts";
import { describeCredit } from "../report/parts/credit.ts";
import { moneyStopLine } from "../report/parts/money.ts";
import { resultLine, waitLine } from "../report/parts/progress.ts";
import { describeRequest, handleOf } from "../report/parts/steering.ts";
import { creditOf, formatCredit } from "../search/credit.ts";
import { inOrder, originOf } from "../state/parts/queue.ts";
import {
  bestOf,
  buildsFirst,
  claimOf,
  cooldownOf,
  formatLevel,
  holdersOf,
  oriented,
  phaseOf,
  spell,
  type TaskState,
} from "../state/state.ts";
import { pairsOf, worthOf } from "./evidence-view.ts";
import { figuresOf } from "./figures.ts";

const DRAFT_STAGES = {
  intent: "writing the intent",
  questions: "waiting for answers",
  evaluator: "drafting the evaluator",
  approval: "the evaluator waits for approval",
  approved: "evaluator approved",
};
const BUILD_STAGES = { plan: "planning the build", rounds: "building", tidy: "ending the build", done: "built" };

/** What is read from the ledger beside the state. */
export interface Stored {
  history: RoundSummary[];
  steps: string[];
  intent: string;
  /** Of the latest round. It tells what `auto` chose. */
  driver: string | null;
}

/** The flag that a suggested command needs, since it would otherwise go to the latest task. */
const which = ({ issue, id }: TaskState): string => (issue === null ? ` --task ${id}` : "");

/**
 * Idle is a task that goes on by itself, but waits for a runner, a provider, a lane or the daily budget. Unknown is what
 * the page makes of one that was under way when the server last answered.
 */
export type Standing = TaskState["status"] | "idle" | "unknown";

export function badgeOf(task: TaskState): Standing {
  if (task.status !== "running") return task.status;
  const waitsForRunner = task.issue !== null && holdersOf(task).length === 0;
  return waitsForRunner || waitLine(task) ? "idle" : "running";
}

export function briefly(task: TaskState): string {
  const [claim, best] = [claimOf(task), task.settings.evaluation.metric ? bestOf(task) : null];
  const figure = claim ? meansOf(claim)[1] : best !== null && formatLevel(task, best);
  return present(plural(task.progress.rounds, "round"), figure && `best ${figure}`).join(" · ");
}

export type TaskView = ReturnType<typeof taskView>;

export function taskView(task: TaskState, { history, steps, intent, driver }: Stored) {
  const rounds = history.map((round) => lineOf(task, round));
  return {
    halt: haltOf(task),
    winners: task.lanes.winners.map(({ round }) => ({ number: round.number, idea: oneLine(round.idea, 300) })),
    result: claimLine(task) || resultLine(task),
    caveats: caveatsOf(task),
    requests: task.steering.requests.map(
      (request) =>
        `${visible(describeRequest(request))}. To grant it: ${spell(task, `approve ${handleOf(request)}${which(task)}`)}`,
    ),
    figures: figuresOf(task),
    facts: factsOf(task, driver),
    branch: experimentBranch(task.id),
    pull: task.publishing.pull && /^https?:\/\//.test(task.publishing.pull.url) ? task.publishing.pull : null,
    metric: task.settings.evaluation.metric ?? null,
    rounds: rounds.toSorted((a, b) => b.number - a.number),
    claim: pairsOf(task),
    worth: worthOf(task, history),
    ablate: spell(task, `ablate${which(task)}`),
    isTuned: isTuned(task.settings.agent),
    steps,
    queue: [
      ...task.steering.guidance.map(({ author, text, pinned }) => ({
        text: visible(text),
        from: `${pinned ? "pinned by" : "guidance from"} ${author}`,
      })),
      ...inOrder(task.queue.todos).map((todo) => ({ text: visible(todo.text), from: originOf(todo) })),
    ],
    intent: visible(intent),
  };
}

export type RoundLine = ReturnType<typeof lineOf>;

function lineOf(task: TaskState, round: RoundSummary) {
  const credit = round.verdict === "kept" ? creditOf(task, round.number) : null;
  return {
    number: round.number,
    fate: fateOf(task, round),
    metric: round.metric,
    figure: round.metric === null ? null : formatLevel(task, round.metric),
    /** Higher is better. Null unless the metric can be trusted. */
    score: round.valid && round.metric !== null ? oriented(task.settings.evaluation, round.metric) : null,
    credit: credit && { ...credit, figure: formatCredit(credit), words: describeCredit(credit) },
    stopped: round.stopped ?? null,
    hasSweep: round.sweep !== undefined,
    idea: oneLine(round.idea, 300),
    seconds: round.seconds ?? null,
    usd: round.usd ?? null,
  };
}

/** Why the task is not at work, or null if it is. */
function haltOf(task: TaskState) {
  const { stop, status } = task;
  const { faults } = task.lanes;
  if (!stop) {
    const reason = waitLine(task) || (faults && `The last attempt failed: ${faults.last.reason}`);
    const log = faults?.last.log;
    return reason ? { reason: visible(reason), fix: null, log: log ? visible(log) : null } : null;
  }
  const resume = status === "paused" ? `Go on with: ${spell(task, `resume${which(task)}`)}` : null;
  return {
    reason: visible(stop.reason),
    fix: stop.fix ?? resume ?? (moneyStopLine(task) || null),
    log: stop.log ? visible(stop.log) : null,
  };
}

function factsOf(task: TaskState, lastDriver: string | null) {
  const { settings, ladder, draft, build } = task;
  const driver = driverOf(settings.agent);
  const cooldown = cooldownOf(task);
  const bootstrap = [draft && DRAFT_STAGES[draft.stage], build && BUILD_STAGES[build.stage]].filter(Boolean);
  return Object.entries({
    Mode: settings.mode,
    Phase: task.status === "done" ? "finished" : phaseOf(task),
    Driver: present(driver === "auto" && lastDriver ? `${lastDriver} (auto)` : driver, settings.agent.model).join(", "),
    Bootstrap: bootstrap.join(", ") || (buildsFirst(task) ? "a build, if the evaluation fails" : "not needed"),
    "Without a keep": plural(ladder.dry, "round"),
    Cooldown: cooldown > 0 ? plural(cooldown, "round") : "none",
    "Last refresh": ladder.refresh ? `after round ${ladder.refresh.afterRound}: ${ladder.refresh.reason}` : "none",
  }).map(([label, value]) => ({ label, value }));
}
