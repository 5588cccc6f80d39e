import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { isWorthMerging, MERGE_BARS, type MergeBar, namesBar } from "../../engine/report/parts/merge.ts";
import type { TaskState } from "../../engine/state/state.ts";
import { type Repository, unlessRefused } from "./client.ts";
import type { Pull } from "./pulls.ts";
import { listWorkflows } from "./runs.ts";

/** GitHub works out a pull request's merge and starts its runs in the background. These are the waits between looks. */
const WAITS_MS = [1000, 2000, 4000, 8000];
/** For this long after a task has stopped, GitHub may not have caught up with its last push. */
const CATCHING_UP_MS = 15_000;

/**
 * What stands between a task's pull request and its merge. It never throws, and sends no request while the task runs.
 * Where GitHub gives no answer, the body keeps what it says.
 */
export async function readMergeBars(
  repository: Repository,
  task: TaskState,
  pull: Pull | null,
  branchTip: () => Promise<string | null>,
): Promise<MergeBar[]> {
  if (pull?.state !== "open" || !isWorthMerging(task)) return [];
  const known =
    task.status === "running"
      ? { moved: false, conflict: pull.conflicts, signatures: false, approval: false }
      : await readAtRest(repository, task, pull, branchTip);
  return MERGE_BARS.filter((bar) => known[bar] ?? namesBar(pull.body, bar));
}

/** Null is unknown. No later look may come for a day, so this one waits for what GitHub is still working out. */
async function readAtRest(
  repository: Repository,
  task: TaskState,
  pull: Pull,
  branchTip: () => Promise<string | null>,
): Promise<Record<MergeBar, boolean | null>> {
  const unknown = () => null;
  const merge = await readMerge(repository, task, pull).catch(unknown);
  return {
    // Git is asked, since a pull request's head lags behind a push.
    moved: await branchTip().then((tip) => tip !== null && tip !== task.branch.head, unknown),
    conflict: merge?.conflicts ?? pull.conflicts,
    signatures: await lacksSignatures(repository, task, pull).catch(unknown),
    approval: merge && (await awaitsApproval(repository, task, merge).catch(unknown)),
  };
}

const isCatchingUp = ({ stop }: TaskState): boolean => Date.now() - Date.parse(stop?.at ?? "") < CATCHING_UP_MS;

/** The first answer that is final, or else the last. */
async function settled<Answer>(
  read: () => Promise<Answer>,
  isFinal: (answer: Answer) => boolean | Promise<boolean>,
): Promise<Answer> {
  let answer = await read();
  for (const waitMs of WAITS_MS) {
    if (await isFinal(answer)) break;
    await sleep(waitMs);
    answer = await read();
  }
  return answer;
}

interface Merge {
  /** The pull request's head, which a person may have moved. */
  head: string;
  conflicts: boolean | null;
}

async function readMerge({ octokit, name }: Repository, task: TaskState, pull: Pull): Promise<Merge> {
  const { data } = await settled(
    () => octokit.rest.pulls.get({ ...name, pull_number: pull.number }),
    ({ data }) => data.mergeable !== null && (data.head.sha === task.branch.head || !isCatchingUp(task)),
  );
  return { head: data.head.sha, conflicts: data.mergeable === null ? null : !data.mergeable };
}

async function awaitsApproval(repository: Repository, task: TaskState, { head, conflicts }: Merge): Promise<boolean> {
  const { octokit, name } = repository;
  const query = { ...name, event: "pull_request", head_sha: head, per_page: 100 };
  let mayHaveCi: boolean | undefined;
  const runs = await settled(
    async () => (await octokit.rest.actions.listWorkflowRunsForRepo(query)).data.workflow_runs,
    async (found) => {
      // GitHub starts no runs for a pull request that conflicts.
      if (found.length > 0 || conflicts || !isCatchingUp(task)) return true;
      mayHaveCi ??= (await otherWorkflows(repository)).length > 0;
      return !mayHaveCi;
    },
  );
  // Reopening a pull request starts each workflow anew, and leaves its earlier run waiting.
  const newest = new Map(runs.toSorted((a, b) => a.id - b.id).map((run) => [run.path, run]));
  return [...newest.values()].some(({ status, conclusion }) => [status, conclusion].includes("action_required"));
}

/** The paths of the active workflows that are not Loopwright's. */
export async function otherWorkflows(repository: Repository): Promise<string[]> {
  return (await listWorkflows(repository)).flatMap(({ path, state }) =>
    state === "active" && /^\.github\/workflows\/(?!loopwright-)/.test(path) ? path : [],
  );
}

async function lacksSignatures(repository: Repository, task: TaskState, pull: Pull): Promise<boolean> {
  if (!(await requiresSignatures(repository, task.base.branch))) return false;
  // A person may have rewritten the branch with their own signature.
  const { octokit, name } = repository;
  const { data } = await octokit.rest.pulls.listCommits({ ...name, pull_number: pull.number, per_page: 100 });
  return data.some(({ commit }) => !commit.verification?.verified);
}

const protectionSchema = z.object({
  repository: z.object({ ref: z.object({ refUpdateRule: z.object({ requiresSignatures: z.literal(true) }) }) }),
});

export async function requiresSignatures({ octokit, name }: Repository, branch: string): Promise<boolean> {
  // A plan that has no rulesets refuses to list them.
  const rules = await unlessRefused(
    octokit.paginate(octokit.rest.repos.getBranchRules, { ...name, branch, per_page: 100 }),
  );
  if (rules?.some(({ type }) => type === "required_signatures")) return true;
  // REST shows classic protection only to an administrator. This field shows it to everyone whom it binds.
  const query = `query ($owner: String!, $repo: String!, $ref: String!) {
    repository(owner: $owner, name: $repo) { ref(qualifiedName: $ref) { refUpdateRule { requiresSignatures } } }
  }`;
  return protectionSchema.safeParse(await octokit.graphql(query, { ...name, ref: `refs/heads/${branch}` })).success;
}
