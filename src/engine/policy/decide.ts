import { closest } from "fastest-levenshtein";
import { z } from "zod";
import { hashOf } from "../base/text/hash.ts";
import { namedOutright } from "../config/globs.ts";
import {
  type Decision,
  POLICY_ACTIONS,
  POLICY_MODES,
  type Policy,
  type PolicyAction,
  policySchema,
} from "../config/policy.ts";
import type { TaskState } from "../state/state.ts";
import { soughtBy } from "./metric/changes.ts";

export interface Ruling {
  decision: Decision;
  why: string;
}

export interface Circumstances {
  /** The project is being set up or first built, and no baseline exists yet. */
  bootstrapping: boolean;
}

const PROJECT_ONLY: Record<PolicyAction, Decision> = {
  "edit-reward": "allow",
  "edit-evaluation": "needs-approval",
  "edit-environment": "allow",
  "edit-policy": "allow",
  "install-packages": "allow",
  "update-packages": "allow",
  "global-install": "deny",
  "exceed-compute": "needs-approval",
  "delete-checkpoints": "needs-approval",
  "use-privileged-information": "deny",
};

const AFTER_BOOTSTRAP: Record<PolicyAction, Decision> = {
  ...PROJECT_ONLY,
  "edit-reward": "needs-approval",
  "edit-environment": "needs-approval",
  "install-packages": "deny",
  "update-packages": "deny",
};

const BY_MODE: Record<Policy["mode"], (action: PolicyAction, circumstances: Circumstances) => Decision> = {
  open: () => "allow",
  "project-only": (action) => PROJECT_ONLY[action],
  "bootstrap-only": (action, { bootstrapping }) => (bootstrapping ? PROJECT_ONLY : AFTER_BOOTSTRAP)[action],
  prompted: () => "needs-approval",
  locked: () => "deny",
};

/** What is not known is denied, so a misspelt name never opens anything. */
export function decideAction(
  policy: Pick<Policy, "actions"> & { mode: string },
  action: string,
  circumstances: Circumstances,
  files?: { paths: string[]; edit: string[] },
): Ruling {
  const known = POLICY_ACTIONS.find((name) => name === action);
  const mode = POLICY_MODES.find((name) => name === policy.mode);
  if (!known) return unknown("action", action, POLICY_ACTIONS);
  if (!mode) return unknown("mode", policy.mode, POLICY_MODES);
  const override = policy.actions[known];
  if (override) return { decision: override, why: `policy.actions.${known} is "${override}"` };
  // In the default mode, whoever names a file in `edit` has made this decision already.
  const named = files?.paths.length && files.paths.every((path) => namedOutright(files.edit, path));
  if (named && known === "edit-evaluation" && mode === "project-only")
    return { decision: "allow", why: "edit names it outright" };
  const stage = mode !== "bootstrap-only" ? "" : `, and set-up is ${circumstances.bootstrapping ? "going on" : "over"}`;
  return { decision: BY_MODE[mode](known, circumstances), why: `policy.mode is "${mode}"${stage}` };
}

const unknown = (what: string, name: string, names: readonly string[]): Ruling => ({
  decision: "deny",
  why: `there is no ${what} "${name.slice(0, 60)}" (the nearest is "${closest(name.slice(0, 60), names)}")`,
});

/** Names a policy in commit messages. The order of its keys plays no part. */
export function fingerprintOf({ mode, actions, paths }: Policy): string {
  return `${mode}-${hashOf(JSON.stringify(POLICY_ACTIONS.map((action) => [actions[action], paths[action]])))}`;
}

/** The file among a round's notes that `loopwright check` reads. The harness never reads it back. */
export const POLICY_FILE = "policy.json";
export const policyNoteSchema = z.object({
  policy: policySchema,
  edit: z.array(z.string()),
  bootstrapping: z.boolean(),
});

export const circumstancesOf = ({ branch }: TaskState): Circumstances => ({ bootstrapping: branch.baseline === null });

export const policyNote = (task: TaskState): string =>
  JSON.stringify({ policy: task.settings.policy, edit: task.settings.evaluation.edit, ...circumstancesOf(task) });

const METRIC_RULE =
  "- Leave the value that is printed or logged as the metric as it is, in editable files too. Changing its expression, reporting it once more, deleting that statement, or scaling or overwriting the number on its way there is edit-evaluation. You may move the statement, and log other numbers under other names.";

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
  const isGuarded = decideAction(policy, "edit-evaluation", circumstancesOf(task)).decision !== "allow";
  return [
    ...(isGuarded && soughtBy(task) ? [METRIC_RULE] : []),
    ...listed("Denied, and the round is rejected", "deny"),
    ...listed("Measured only after a person approves, which costs a round", "needs-approval"),
  ].join("\n");
}
