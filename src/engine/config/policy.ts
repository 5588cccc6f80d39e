import { z } from "zod";
import { choice, glob, list } from "./fields.ts";

export const POLICY_MODES = ["open", "project-only", "bootstrap-only", "prompted", "locked"] as const;
export const POLICY_ACTIONS = [
  "edit-reward",
  "edit-evaluation",
  "edit-environment",
  "edit-policy",
  "install-packages",
  "update-packages",
  "global-install",
  "exceed-compute",
  "delete-checkpoints",
  "use-privileged-information",
] as const;
export const DECISIONS = ["allow", "deny", "needs-approval"] as const;

export const policySchema = z.strictObject({
  mode: choice(POLICY_MODES)
    .default("project-only")
    .describe("The decision for each action that `actions` does not name"),
  actions: z
    .partialRecord(z.enum(POLICY_ACTIONS), choice(DECISIONS))
    .default({})
    .describe("By action: `allow`, `deny` or `needs-approval`"),
  paths: z
    .partialRecord(z.enum(POLICY_ACTIONS), list(glob))
    .default({})
    .describe("By action: the files that stand for it, in place of the built-in guess"),
});

export type Policy = z.infer<typeof policySchema>;
export type PolicyAction = (typeof POLICY_ACTIONS)[number];
export type Decision = (typeof DECISIONS)[number];
