import { present } from "../base/text/blocks.ts";
import { oneLine, plural, visible } from "../base/text/text.ts";
import { driverOf } from "../config/agent.ts";
import type { RoundSummary } from "../records/records.ts";
import { experimentBranch } from "../records/refs.ts";
import { chartSvg } from "../report/chart/chart.ts";
import { caveatsOf } from "../report/parts/caveats.ts";
import { fateOf } from "../report/parts/changes.ts";
import { claimLine } from "../report/parts/claim.ts";
import { moneyStopLine } from "../report/parts/money.ts";
import { resultLine, waitLine, workName } from "../report/parts/progress.ts";
import { describeRequest, handleOf } from "../report/parts/steering.ts";
import { inOrder, originOf } from "../state/parts/queue.ts";
import {
  bestOf,
  buildsFirst,
  claimOf,
  cooldownOf,
  formatLevel,
  phaseOf,
  spell,
  type TaskState,
} from "../state/state.ts";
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

function activeOf(task: TaskState) {
  // After a pause, a job still finishes its round. A local process may have died since, and left its leases behind.
  if (task.status !== "running" && (task.status !== "paused" || task.issue === null)) return [];
  return task.lanes.leases.map(({ id, at, holder, trying }) => ({
    id,
    work: holder?.work ?? (task.lanes.leases.length > 1 ? "a lane" : workName(task)),
    runner: holder?.runner ?? null,
    idea: trying?.idea ?? task.queue.todos.find((todo) => todo.id === holder?.todo)?.text ?? null,
    since: holder?.at ?? at,
  }));
}

/** Idle is a task that goes on by itself, but waits for a runner, a provider, a lane or the daily budget. */
export function standingOf(task: TaskState): TaskState["status"] | "idle" {
  if (task.status !== "running") return task.status;
  const waitsForRunner = task.issue !== null && !activeOf(task).some(({ runner }) => runner !== null);
  return waitsForRunner || waitLine(task) ? "idle" : "running";
}

export function briefly(task: TaskState): string {
  const best = task.settings.evaluation.metric ? (claimOf(task)?.result ?? bestOf(task)) : null;
  return `${plural(task.progress.rounds, "round")}${best === null ? "" : ` · best ${formatLevel(task, best)}`}`;
}

export type TaskView = ReturnType<typeof taskView>;

export function taskView(task: TaskState, { history, steps, intent, driver }: Stored) {
  return {
    halt: haltOf(task),
    active: activeOf(task),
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
    chart: chartSvg(task, history),
    rounds: history.toReversed().map((round) => ({
      number: round.number,
      fate: fateOf(task, round),
      metric: round.metric,
      idea: oneLine(round.idea, 300),
      seconds: round.seconds ?? null,
      usd: round.usd ?? null,
    })),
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

/** Why the task is not at work, or null if it is. */
function haltOf(task: TaskState) {
  const { stop, status } = task;
  const { faults } = task.lanes;
  if (!stop) {
    const reason = waitLine(task) || (faults && `The last attempt failed: ${faults.last.reason}`);
    return reason ? { reason: visible(reason), fix: null, log: faults?.last.log ?? null } : null;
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
