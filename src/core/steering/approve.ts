import { InputError } from "../errors.ts";
import { checkIntent, intentOfIssue } from "../intent.ts";
import type { LedgerRecord } from "../records.ts";
import { shortSha } from "../refs.ts";
import type { TaskState } from "../state.ts";
import { type Obeyed, type Occasion, onceResumed, restarting, spell } from "./occasion.ts";
import { searching } from "./orders.ts";
import type { Request } from "./schema.ts";

export function describeRequest(request: Request): string {
  if (request.kind === "intent") return "the issue's edited text, as the intent";
  if (request.kind === "evaluator") return `the evaluator in commit ${shortSha(request.commit)}`;
  return `the change of round ${request.round} (${request.summary})`;
}

export function approve(task: TaskState, argument: string, occasion: Occasion): Obeyed {
  const { by, at } = occasion;
  const request = requestNamed(task, argument, occasion);
  const settled: LedgerRecord = { type: "settled", at, request: request.id, by };
  const { records, reply } = granting(task, request, occasion);
  return { records: [settled, ...records], reply: `Approved ${describeRequest(request)}. ${reply}` };
}

function requestNamed(task: TaskState, argument: string, { writtenAt }: Occasion): Request {
  const { requests } = task.steering;
  if (requests.length === 0) throw new InputError("Nothing waits for approval.");
  const number = /^(?:request\s*)?#?(\d+)\b/i.exec(argument)?.[1];
  // Nobody can have meant a request that came after their comment. An edit has GitHub's own time, checked below.
  const candidates = requests.filter(({ id, kind, at }) =>
    number ? id === Number(number) : kind === "intent" || Date.parse(at) < Date.parse(writtenAt) + 1000,
  );
  if (candidates[0] && candidates.length === 1) return candidates[0];
  const choices = requests.map((request) => `${spell(task, `approve ${request.id}`)} for ${describeRequest(request)}`);
  throw new InputError(
    `${number ? `Request ${number} is not pending.` : "Say which request."} Write ${choices.join(", or ")}.`,
  );
}

function granting(task: TaskState, request: Request, occasion: Occasion): Obeyed {
  const { by, at, edit, writtenAt } = occasion;
  if (request.kind === "change") {
    const order = { kind: "revisit", by, round: request.round, approved: true } as const;
    return searching(task, order, "It will be measured on the best so far, in a round of its own.", occasion);
  }
  if (request.kind === "evaluator") return pinning(task, request.commit, occasion);
  if (!edit)
    throw new InputError(`Approve this on the issue, where its text can be read, with ${spell(task, "approve")}.`);
  if (edit.at >= writtenAt)
    throw new InputError("The issue has been edited since you wrote this. Read it, and approve again.");
  const intent = intentOfIssue(edit.title, edit.body);
  checkIntent(intent, task.settings);
  const { title, text } = intent;
  return {
    records: [{ type: "intent-approved", at, title, text, digest: edit.digest }],
    reply: "The next round gets it. The evaluation and the budget stay as they are.",
  };
}

function pinning(task: TaskState, commit: string, occasion: Occasion): Obeyed {
  const { at, hindrance } = occasion;
  const { judging, intent = "" } = task.draft?.proven ?? {};
  if (!judging || task.draft?.proven?.commit !== commit)
    throw new InputError("That draft has been replaced. Read the new one.");
  const wakes = task.status === "done" || (task.status === "blocked" && !hindrance);
  return {
    records: [
      ...(wakes ? [restarting(task, occasion)] : []),
      { type: "evaluator-approved", at, commit, ...judging },
      { type: "intent-approved", at, title: task.title, text: intent, digest: task.steering.issueDigest },
    ],
    reply: `It is pinned with its intent, and judges every round from here.${wakes ? "" : onceResumed(task)}`,
  };
}
