import { InputError } from "../../base/errors.ts";
import { listSome, oneLine } from "../../base/text/text.ts";
import { isTuned } from "../../config/agent.ts";
import { checkIntent, intentOfIssue } from "../../config/intent/intent.ts";
import { budgetLeft, spentBudget } from "../../records/budget.ts";
import type { Cause } from "../../records/reasons.ts";
import type { LedgerRecord, RecordOf, RoundSummary } from "../../records/records.ts";
import { describeRequest, handleOf } from "../../report/parts/steering.ts";
import { closeAblation } from "../../search/ablation.ts";
import { standingRounds } from "../../search/keeps.ts";
import type { Request } from "../../state/parts/steering.ts";
import { ablationOrderOf, hasEnded, isDrafting, spell, type TaskState } from "../../state/state.ts";
import { type CommandFacts, type Obeyed, onceResumed, restarting, resuming } from "./command-facts.ts";

// The commands that ask for work.

const MAX_ORDERS = 20;

type NewOrder = Exclude<RecordOf<"ordered">["order"], { kind: "ablate" }>;

function roundNamed(task: TaskState, verb: string, argument: string, history: RoundSummary[]): RoundSummary {
  // What follows the number is the person's reason, unless it is another number.
  const number = /^(?:round\s*)?#?(\d{1,9})(?!\w|\.\d|[\s,&-]*(?:and\s+)?#?\d)/i.exec(argument)?.[1];
  if (!number) throw new InputError(`Name one round, such as ${spell(task, `${verb} 3`)}.`);
  const round = history.find((it) => it.number === Number(number));
  if (round) return round;
  throw new InputError(
    `There is no round ${number}. ${task.progress.rounds > 0 ? `The latest is ${history.at(-1)?.number}.` : "None has ended yet."}`,
  );
}

function placing(task: TaskState, order: NewOrder, at: string): LedgerRecord {
  const { orders } = task.steering;
  const subject = (it: NewOrder) => `${it.kind} ${"round" in it ? it.round : it.topic}`;
  if (orders.some((other) => other.kind !== "ablate" && subject(other) === subject(order)))
    throw new InputError(`That is queued already.${onceResumed(task)}`);
  if (orders.length >= MAX_ORDERS)
    throw new InputError(`${MAX_ORDERS} orders are waiting. Write it again when they are done.`);
  return { type: "ordered", at, order };
}

export function revert(task: TaskState, argument: string, facts: CommandFacts): Obeyed {
  const { by, at, history, hindrance } = facts;
  const { number, verdict } = roundNamed(task, "revert", argument, history);
  const standing = standingRounds(task, history);
  if (!standing.includes(number)) {
    const others = listSome(standing.map(String).reverse(), 10);
    throw new InputError(
      `Round ${number} is ${verdict === "kept" ? "undone already" : `${verdict}, not kept`}. ${others ? `The branch holds ${standing.length > 1 ? "rounds" : "round"} ${others}.` : "The branch holds no kept round."}`,
    );
  }
  if (!task.branch.incumbent)
    throw new InputError("There is no baseline yet to measure against. Write it again when there is one.");
  const withdrawal = task.search.withdrawals.find(({ round, ruling }) => round === number && ruling !== "dismissed");
  const reason = oneLine(argument.replace(/^\D*\d+[\s:,.–—-]*/, ""), 400) || withdrawal?.reason;
  const ordered = placing(
    task,
    { kind: "revert", by, round: number, reason, ...(withdrawal && { invalid: true }) },
    at,
  );
  const reply = `Round ${number} will be undone, and the result measured again.`;
  // The task paused for this very answer.
  if (withdrawal && task.stop?.cause?.code === "withdrawal" && !hindrance)
    return { records: [resuming(task, by, at), ordered], reply };
  if (!hasEnded(task)) return { records: [ordered], reply, waits: onceResumed(task) };
  if (hindrance) throw new InputError(hindrance);
  // An ablation that is still running is of a result that is about to change.
  const ablation = ablationOrderOf(task);
  const closed = ablation ? closeAblation(task, ablation, at) : [];
  const ended = ablation?.ends ?? task.stop?.cause;
  const cause: Cause = ended?.code === "budget" ? ended : { code: "reverted" };
  // The task resumes and stops at once, so that its result is confirmed again without more searching.
  return {
    records: [...closed, resuming(task, by, at), { type: "stopping", at, cause }, ordered],
    reply,
  };
}

/** Orders work that is part of the search, so it wakes a task that is out of ideas, or finished with budget left. */
export function searching(task: TaskState, order: NewOrder, reply: string, facts: CommandFacts): Obeyed {
  if (isDrafting(task))
    throw new InputError(
      "No evaluator is approved yet, so there are no rounds to plan. Say what you want as guidance.",
    );
  const ordered = placing(task, order, facts.at);
  const spent = spentBudget(budgetLeft(task));
  if (spent) throw new InputError(`The ${spent} budget is spent. Raise it first, with ${spell(task, "budget")}.`);
  if (task.status === "done" || (task.stop?.wakes && !facts.hindrance))
    return { records: [restarting(task, facts), ordered], reply };
  if (task.search.stopping || task.search.ending?.cause || hasEnded(task))
    throw new InputError("The search has ended, and its result is being confirmed. Write it again afterwards.");
  return { records: [ordered], reply, waits: onceResumed(task) };
}

export function revisit(task: TaskState, argument: string, facts: CommandFacts): Obeyed {
  const { number, verdict, commit } = roundNamed(task, "revisit", argument, facts.history);
  const request = task.steering.requests.find((it) => it.kind === "change" && it.round === number);
  if (request)
    throw new InputError(`Round ${number} needs approval. Grant it with ${spell(task, `approve ${number}`)}.`);
  if (standingRounds(task, facts.history).includes(number))
    throw new InputError(`Round ${number} is on the branch already.`);
  if (!commit || verdict === "rejected")
    throw new InputError(`Round ${number} is ${verdict}, and left no candidate that may be tried.`);
  const reply = `The change of round ${number} will be tried again on the best so far. That takes one round.`;
  return searching(task, { kind: "revisit", by: facts.by, round: number, approved: false }, reply, facts);
}

export function refresh(task: TaskState, kind: "plan" | "research", argument: string, facts: CommandFacts): Obeyed {
  if (isTuned(task.settings.agent))
    throw new InputError(
      "The tune driver searches its ranges and has no agent that could plan. Widen agent.tune instead.",
    );
  const reply = `The agent will study ${kind === "plan" ? "the history" : "the problem and the history"}, and queue new ideas before its next round.`;
  return searching(task, { kind, by: facts.by, topic: oneLine(argument, 1000) }, reply, facts);
}

export function approve(task: TaskState, argument: string, facts: CommandFacts): Obeyed {
  const { by, at } = facts;
  const request = requestNamed(task, argument, facts);
  const settled: LedgerRecord = { type: "settled", at, request: request.id, by };
  const { records, reply, waits } = granting(task, request, facts);
  return { records: [settled, ...records], reply: `Approved ${describeRequest(request)}. ${reply}`, waits };
}

/** The part of an argument that names something. The rest is the person's own words. */
export const subjectOf = (argument: string): string =>
  /\b[0-9a-f]{7,64}\b|\d+|^(?:the )?(?:issue|intent|evaluator|draft)\b/
    .exec(argument.toLowerCase())?.[0]
    .replace("the ", "") ?? "";

function requestNamed(task: TaskState, argument: string, { writtenAt }: CommandFacts): Request {
  const { requests } = task.steering;
  if (requests.length === 0) throw new InputError("Nothing waits for approval.");
  const subject = subjectOf(argument);
  const candidates = requests.filter((request) => {
    // Nobody can have meant a request that came after their comment. An edit has GitHub's own time, checked later.
    const wasThere = Date.parse(request.at) < Date.parse(writtenAt) + 1000;
    if (request.kind === "intent") return ["", "issue", "intent"].includes(subject);
    if (request.kind === "change") return subject === "" ? wasThere : subject === handleOf(request);
    return ["", "evaluator", "draft"].includes(subject)
      ? wasThere
      : subject.length >= 7 && request.commit.startsWith(subject);
  });
  if (candidates[0] && candidates.length === 1) return candidates[0];
  const choices = requests
    .slice(-5)
    .map((request) => `${spell(task, `approve ${handleOf(request)}`)} for ${describeRequest(request)}`);
  throw new InputError(
    `${subject ? `Nothing called "${subject}" waits for approval.` : "Say what to approve."} Write ${choices.join(", or ")}.`,
  );
}

function granting(task: TaskState, request: Request, facts: CommandFacts): Obeyed {
  const { by, at, edit, writtenAt } = facts;
  if (request.kind === "change") {
    const order = { kind: "revisit", by, round: request.round, approved: true } as const;
    return searching(task, order, "It will be measured on the best so far, in a round of its own.", facts);
  }
  if (request.kind === "evaluator") return pinning(task, request.commit, facts);
  if (!edit)
    throw new InputError(`Approve this on the issue, where its text can be read, with ${spell(task, "approve")}.`);
  if (edit.at >= writtenAt)
    throw new InputError("The issue has been edited since you wrote this. Read it, and approve again.");
  const intent = intentOfIssue(edit.title, edit.body);
  checkIntent(intent, task.settings);
  const { title, text } = intent;
  const wakes = task.stop?.wakes && !facts.hindrance;
  return {
    records: [
      ...(wakes ? [restarting(task, facts)] : []),
      { type: "intent-approved", at, title, text, digest: edit.digest },
    ],
    reply: isDrafting(task)
      ? "The evaluator is drafted anew for it."
      : "The next round gets it. The evaluation and the budget stay as they are.",
  };
}

function pinning(task: TaskState, commit: string, facts: CommandFacts): Obeyed {
  const { at, hindrance } = facts;
  const { judging, intent = "" } = task.draft?.proven ?? {};
  if (!judging || task.draft?.proven?.commit !== commit)
    throw new InputError("That draft has been replaced. Read the new one.");
  const wakes = task.status === "done" || (task.status === "blocked" && !hindrance);
  return {
    records: [
      ...(wakes ? [restarting(task, facts)] : []),
      { type: "evaluator-approved", at, commit, ...judging },
      { type: "intent-approved", at, title: task.title, text: intent, digest: task.steering.issueDigest },
    ],
    reply: "It is pinned with its intent, and judges every round from here.",
    waits: wakes ? "" : onceResumed(task),
  };
}
