import { z } from "zod";
import { BUDGETS } from "./budget.ts";

/** Why a task paused, or why its search ended. */
export const causeSchema = z.discriminatedUnion("code", [
  z.object({ code: z.literal("target"), oneSeed: z.boolean() }),
  z.object({ code: z.literal("budget"), budget: z.enum(BUDGETS.map(({ name }) => name)) }),
  z.object({ code: z.literal("converged"), rounds: z.int() }),
  z.object({ code: z.literal("unlabelled"), label: z.string() }),
  z.object({ code: z.literal("asked"), by: z.string(), note: z.string() }),
  z.object({ code: z.enum(["solved", "holdout-failed", "exhausted", "by-hand", "reverted"]) }),
  z.object({ code: z.enum(["issue-closed", "pull-closed", "pull-merged"]) }),
  z.object({ code: z.enum(["interrupted", "one-round", "orders-done", "not-started", "awaits-resume"]) }),
  /** Only its words are known. */
  z.object({ code: z.literal("words"), text: z.string() }),
]);

export type Cause = z.infer<typeof causeSchema>;

const PLAIN_CAUSES = {
  solved: "all checks pass",
  "holdout-failed": "the target was met, but the gain failed on the holdout",
  exhausted: "every combination has been tried",
  "by-hand": "stopped by hand",
  reverted: "stopped after a revert",
  "issue-closed": "issue closed",
  "pull-closed": "pull request closed",
  "pull-merged": "pull request merged",
  interrupted: "interrupted",
  "one-round": "stopped after one round",
  "orders-done": "what was asked for is done",
  "not-started": "not started yet",
  "awaits-resume": "waiting to be resumed",
};

export function describeCause(cause: Cause): string {
  switch (cause.code) {
    case "target":
      return `target reached${cause.oneSeed ? ", on one seed" : ""}`;
    case "budget":
      return `${cause.budget} budget spent`;
    case "converged":
      return `converged, with no keep in ${cause.rounds} rounds`;
    case "unlabelled":
      return `the ${cause.label} label was removed`;
    case "asked":
      return `${cause.by} asked${cause.note && ` (${cause.note})`}`;
    case "words":
      return cause.text;
  }
  return PLAIN_CAUSES[cause.code];
}

export const wasClosed = (cause: Cause | undefined): boolean =>
  cause?.code === "issue-closed" || cause?.code === "pull-closed" || cause?.code === "pull-merged";

/** The budget that ran out, if that is the cause. */
export const budgetIn = (cause: Cause | undefined): (typeof BUDGETS)[number] | undefined =>
  BUDGETS.find(({ name }) => cause?.code === "budget" && cause.budget === name);
