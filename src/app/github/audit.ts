import { listSome, oneLine } from "../../engine/base/text/text.ts";
import { experimentBranch, ledgerBranch, MEMORY_BRANCH } from "../../engine/records/refs.ts";
import { blocker, type Finding, note, ok, warning } from "../../engine/setup/doctor/pure/finding.ts";
import { mergeFindings } from "./audit-merge.ts";
import { workflowFindings } from "./audit-workflows.ts";
import { isRefusal, type Repository, refusalText, statusOf, unlessMissing, unlessRefused } from "./client.ts";

const AREA = "github";
/** Our branches are never deleted or rewritten, and have no merges. */
const HARMLESS_RULES = ["deletion", "non_fast_forward", "required_linear_history", "copilot_code_review"];
const SURE_TO_REFUSE = [
  "creation",
  "update",
  "pull_request",
  "required_signatures",
  "merge_queue",
  "required_deployments",
];

export interface Expected {
  label: string;
  runsOn: string[];
  /** Each entry lists variables of which a round job needs one. */
  variables: string[][];
  /** The id of the vendored bundle in the person's checkout, if it has one. */
  bundle?: string;
}

/** Whether the repository is set up for tasks. It only reads, and says so where the token may not. */
export async function auditRepository(repository: Repository, expected: Expected): Promise<Finding[]> {
  const { octokit, name } = repository;
  const fullName = `${name.owner}/${name.repo}`;
  let data: Awaited<ReturnType<typeof octokit.rest.repos.get>>["data"];
  try {
    ({ data } = await octokit.rest.repos.get(name));
  } catch (error) {
    const fix =
      statusOf(error) === 401 ? "Sign in again, or renew the token." : "Check the token's access and the network.";
    return [warning(AREA, `${fullName} could not be read: ${said(error)}`, fix)];
  }
  const findings = [ok(AREA, `${fullName}, with the default branch ${data.default_branch}`)];
  if (data.archived) findings.push(blocker(AREA, "The repository is archived.", "Unarchive it."));
  if (!data.has_issues)
    findings.push(blocker(AREA, "Issues are turned off.", "Turn them on under Settings > General."));
  if (!data.private && expected.runsOn.includes("self-hosted")) {
    const fix = "Require approval for all outside contributors' workflows, under Settings > Actions > General.";
    findings.push(warning(AREA, "The repository is public, so a fork's workflow can ask for your runner.", fix));
  }

  const checks: [string, (repository: Repository, expected: Expected) => Promise<Finding[]>][] = [
    ["The workflows", workflowFindings],
    ["The Actions settings", settingFindings],
    ["The rulesets", ruleFindings],
    ["What a merge needs", mergeFindings],
    ["The label", labelFindings],
    ["The runners", runnerFindings],
    ["The secrets", secretFindings],
  ];
  for (const [what, check] of checks) {
    const unchecked = (error: unknown) =>
      isRefusal(error)
        ? note(AREA, `${what} could not be read with this token.`)
        : warning(AREA, `${what} could not be read: ${said(error)}`, "Try again.");
    findings.push(...(await check(repository, expected).catch((error: unknown) => [unchecked(error)])));
  }
  return findings;
}

const said = (error: unknown): string => oneLine(refusalText(error), 200);

async function settingFindings({ octokit, name }: Repository): Promise<Finding[]> {
  const place = "under Settings > Actions > General.";
  const { data: actions } = await octokit.rest.actions.getGithubActionsPermissionsRepository(name);
  if (!actions.enabled) return [blocker(AREA, "Actions is turned off.", `Turn it on ${place}`)];
  const { data: token } = await octokit.rest.actions.getGithubActionsDefaultWorkflowPermissionsRepository(name);
  return [
    ...(actions.allowed_actions === "local_only"
      ? [
          blocker(
            AREA,
            "Only the owner's actions are allowed, and the workflows use actions/checkout.",
            `Allow GitHub's own ${place}`,
          ),
        ]
      : []),
    token.can_approve_pull_request_reviews
      ? ok(AREA, "Workflows may create pull requests.")
      : warning(
          AREA,
          "Workflows may not create pull requests, so without a hosted app you would open each by hand.",
          `Tick "Allow GitHub Actions to create and approve pull requests" ${place}`,
        ),
  ];
}

async function ruleFindings({ octokit, name }: Repository): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const branch of [experimentBranch("1"), ledgerBranch("1"), MEMORY_BRANCH]) {
    const rules = await octokit.paginate(octokit.rest.repos.getBranchRules, { ...name, branch, per_page: 100 });
    const types = [...new Set(rules.map(({ type }) => type))].filter((type) => !HARMLESS_RULES.includes(type));
    if (types.length === 0) continue;
    const report = types.some((type) => SURE_TO_REFUSE.includes(type)) ? blocker : warning;
    const fix = "Exclude loopwright/**/* from it, under Settings > Rules. A workflow's token cannot bypass a ruleset.";
    findings.push(report(AREA, `A ruleset covers ${branch}: ${listSome(types)}.`, fix));
  }
  return findings.length > 0 ? findings : [ok(AREA, "No ruleset is in the way of Loopwright's branches.")];
}

export async function labelFindings({ octokit, name }: Repository, { label }: Expected): Promise<Finding[]> {
  return (await unlessMissing(octokit.rest.issues.getLabel({ ...name, name: label })))
    ? [ok(AREA, `The label "${label}" exists.`)]
    : [warning(AREA, `There is no label "${label}".`, `Create it: gh label create "${label}".`)];
}

/** The repository's own runners that have all of these labels. Only an administrator may ask. */
export async function runnersFor({ octokit, name }: Repository, runsOn: string[]) {
  const runners = await octokit.paginate(octokit.rest.actions.listSelfHostedRunnersForRepo, { ...name, per_page: 100 });
  return runners.filter(({ labels }) =>
    runsOn.every((wanted) => labels.some((label) => label.name.toLowerCase() === wanted.toLowerCase())),
  );
}

export const isHosted = (runsOn: string[]): boolean => runsOn.every((label) => /^(ubuntu|macos)-/.test(label));

async function runnerFindings(repository: Repository, { runsOn }: Expected): Promise<Finding[]> {
  if (isHosted(runsOn)) return [];
  const fitting = await runnersFor(repository, runsOn);
  const online = fitting.filter(({ status }) => status === "online").map((runner) => runner.name);
  if (online.length > 0) return [ok(AREA, `Online for ${runsOn.join(", ")}: ${listSome(online)}.`)];
  return [
    fitting.length > 0
      ? warning(
          AREA,
          `Every runner for ${runsOn.join(", ")} is offline, so a round would wait.`,
          `Start ${listSome(fitting.map((runner) => runner.name))}.`,
        )
      : warning(
          AREA,
          `None of the repository's own runners has the labels ${runsOn.join(", ")}.`,
          "Register one, unless the organisation or an autoscaler provides it.",
        ),
  ];
}

async function secretFindings({ octokit, name }: Repository, { variables }: Expected): Promise<Finding[]> {
  if (variables.length === 0) return [];
  const page = { ...name, per_page: 100 };
  const own = await octokit.paginate(octokit.rest.actions.listRepoSecrets, page);
  // A person's repository has no organisation to ask about.
  const shared = (await unlessRefused(octokit.paginate(octokit.rest.actions.listRepoOrganizationSecrets, page))) ?? [];
  const known = [...own, ...shared].map((secret) => secret.name);
  return variables.map((names) => {
    const found = names.find((variable) => known.includes(variable.toUpperCase()));
    return found
      ? { ...ok(AREA, `The secret ${found} is set.`), variable: found }
      : warning(
          AREA,
          `There is no secret ${names.join(" or ")}.`,
          `Set it (gh secret set ${names[0]}), unless the runner has it or a login.`,
        );
  });
}
