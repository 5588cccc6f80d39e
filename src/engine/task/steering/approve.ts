import { InputError } from "../../base/errors.ts";
import { checkIntent, intentOfIssue } from "../../config/intent/intent.ts";
import type { LedgerRecord } from "../../records/records.ts";
import { describeRequest, handleOf } from "../../report/parts/steering.ts";
import type { Request } from "../../state/parts/steering.ts";
import { isDrafting, spell, type TaskState } from "../../state/state.ts";
import { type CommandFacts, type Obeyed, onceResumed, restarting } from "./command-facts.ts";
import { searching } from "./orders.ts";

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
