// The operations that the dream's agent can ask for. It only cites rounds, and their figures come from the ledgers.

import { z } from "zod";
import { oneLine } from "../../../base/text/text.ts";
import type { Draft, Entry, Evidence } from "../entries/draft.ts";
import { groundsOf, supports } from "../entries/standing.ts";
import { measuredIn, type TaskFacts } from "./harvest.ts";
import { drainInbox, merge, withEvidence } from "./maintain.ts";

const MAX_OPERATIONS = 20;

const words = z
  .string()
  .transform((text) => oneLine(text, 300))
  .pipe(z.string().min(1));
const id = z.string().max(20);
const citations = z
  .array(z.strictObject({ task: z.union([z.string().max(20), z.int().transform(String)]), round: z.int() }))
  .max(10);

const operationSchema = z.discriminatedUnion("op", [
  z.strictObject({ op: z.literal("promote"), id, evidence: citations.min(1), reason: words }),
  z.strictObject({ op: z.literal("merge"), id, into: id, reason: words }),
  z.strictObject({ op: z.literal("archive"), id, evidence: citations.default([]), reason: words }),
  z.strictObject({
    op: z.literal("annotate"),
    id,
    fits: words.optional(),
    why: words.optional(),
    avoid: words.optional(),
    reason: words,
  }),
]);
export const OPERATIONS = operationSchema.options.map(({ shape }) => shape.op.value);

/** One malformed operation voids the whole answer. */
export const proposalSchema = z.object({ operations: z.array(operationSchema).max(MAX_OPERATIONS) });
export const verdictsSchema = z.object({
  verdicts: z.array(z.object({ number: z.int(), pass: z.boolean(), reason: words })),
});

export type Operation = z.infer<typeof operationSchema>;
export type Ledgers = ReadonlyMap<string, TaskFacts>;

export const tasksCitedBy = (operations: Operation[]): string[] =>
  operations.flatMap((operation) => ("evidence" in operation ? operation.evidence.map(({ task }) => task) : []));

export type Checked =
  | { kind: "refused"; problem: string }
  | { kind: "valid"; entry: Entry; evidence: (Evidence & { idea: string })[]; apply(review: string): void };

/** Whether the operation may be applied to the memory as it is now, and how. */
export function check(draft: Draft, operation: Operation, ledgers: Ledgers): Checked {
  const refuse = (problem: string) => ({ kind: "refused", problem }) as const;
  const entry = draft.get(operation.id);
  if (!entry) return refuse("there is no such entry");
  if (entry.keeper !== null) return refuse("it is a person's entry");

  const evidence: (Evidence & { idea: string })[] = [];
  for (const { task, round } of "evidence" in operation ? operation.evidence : []) {
    const facts = ledgers.get(task);
    const found = facts && measuredIn(facts).find((measured) => measured.round.number === round);
    if (!found) return refuse(`no ledger has a measurement for task ${task}, round ${round}`);
    evidence.push({ ...found.evidence, idea: found.round.idea });
  }
  const valid = (apply: (review: string) => void) => ({ kind: "valid", entry, evidence, apply }) as const;

  switch (operation.op) {
    case "promote": {
      if (entry.place !== "inbox") return refuse("it is not in the inbox");
      if (!evidence.every((piece) => supports(entry, piece))) return refuse("a cited round went the other way");
      const backed = withEvidence(
        entry,
        evidence.map(({ idea: _, ...piece }) => piece),
        draft.today,
      );
      const grounds = groundsOf(backed.evidence);
      if (!grounds) return refuse("it has neither a confirmed claim nor evidence from two tasks");
      return valid((review) =>
        draft.put("promoted", { ...backed, place: "learnings" }, `${grounds} ${operation.reason}`, review),
      );
    }
    case "merge": {
      const into = draft.get(operation.into);
      if (!into || into === entry) return refuse("there is no other entry to merge it into");
      if (into.kind !== entry.kind) return refuse("the two are of different kinds");
      if (into.place === "inbox" && entry.place !== "inbox")
        return refuse("that would put a learning back into the inbox");
      return valid((review) => {
        merge(draft, entry, into, review);
        drainInbox(draft, review);
      });
    }
    case "archive":
      if (entry.place !== "inbox" && evidence.length === 0) return refuse("it cites no round against a learning");
      return valid((review) => draft.archive(entry, operation.reason, review));
    case "annotate": {
      const { fits = entry.fits, why = entry.why, avoid = entry.avoid } = operation;
      const numbersIn = (...texts: string[]) => texts.join(" ").match(/(?<![\p{L}\d])\d+(\.\d+)?/gu) ?? [];
      const known: string[] = numbersIn(entry.text, entry.fits, entry.why, entry.avoid);
      const invented = numbersIn(fits, why, avoid).find((number) => !known.includes(number));
      if (invented) return refuse(`it brings in the number ${invented}, and numbers come only from ledgers`);
      return valid((review) => draft.put("edited", { ...entry, fits, why, avoid }, operation.reason, review));
    }
  }
}

/** An operation, and what the second agent said of it. */
export interface Reviewed {
  operation: Operation;
  pass: boolean;
  /** Names the reviewer, its words and its transcript. */
  review: string;
}

export const describeRefusal = ({ op, id }: Operation, problem: string): string => `Refused to ${op} ${id}: ${problem}`;

/** Applies what passed review, checked again since the memory may have changed meanwhile. Returns the refusals. */
export function applyReviewed(draft: Draft, reviewed: Reviewed[], ledgers: Ledgers): string[] {
  return reviewed.flatMap(({ operation, pass, review }) => {
    if (!pass) return describeRefusal(operation, review);
    const checked = check(draft, operation, ledgers);
    if (checked.kind === "refused") return describeRefusal(operation, `${checked.problem}.`);
    checked.apply(review);
    return [];
  });
}
