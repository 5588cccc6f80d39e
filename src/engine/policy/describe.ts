import { z } from "zod";
import { POLICY_ACTIONS, policySchema } from "../config/policy.ts";
import type { TaskState } from "../state/state.ts";
import { type Circumstances, decideAction } from "./decide.ts";

/** Among a round's notes, for `loopwright check` to read. The harness never reads it back. */
export const POLICY_FILE = "policy.json";
export const policyNoteSchema = z.object({
  policy: policySchema,
  edit: z.array(z.string()),
  bootstrapping: z.boolean(),
});

export const circumstancesOf = ({ branch }: TaskState): Circumstances => ({ bootstrapping: branch.baseline === null });

export const policyNote = (task: TaskState): string =>
  JSON.stringify({ policy: task.settings.policy, edit: task.settings.evaluation.edit, ...circumstancesOf(task) });

/** What an agent needs to know of the policy. Empty if it allows everything. */
export function policyText(task: TaskState): string {
  const { policy } = task.settings;
  const listed = (label: string, wanted: string) => {
    const actions = POLICY_ACTIONS.filter(
      (action) => decideAction(policy, action, circumstancesOf(task)).decision === wanted,
    );
    const names = actions.map(
      (action) => action + (policy.paths[action] ? ` (${policy.paths[action].join(", ")})` : ""),
    );
    return names.length > 0 ? [`- ${label}: ${names.join(", ")}.`] : [];
  };
  return [
    ...listed("Denied, and the round is rejected", "deny"),
    ...listed("Measured only after a person approves, which costs a round", "needs-approval"),
  ].join("\n");
}
