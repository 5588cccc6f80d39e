import { InputError } from "../engine/base/errors.ts";
import type { Config } from "../engine/config/schema.ts";
import { configAt } from "../engine/ledger/start.ts";
import { lookAtProject, type ProjectHead } from "../engine/memory/inspect.ts";
import { nightOf, REPORT_FILE, renderFailure } from "../engine/memory/pure/dream/report.ts";
import { whyNoAgent } from "../engine/memory/pure/dream/study.ts";
import { MemoryBranch } from "../engine/memory/store/branch.ts";
import { type DreamInput, dream } from "../engine/memory/store/dream.ts";
import { LedgerSet } from "../engine/memory/store/ledger-set.ts";
import type { Repository } from "./github/client.ts";
import { openPulls, publishReport } from "./github/dream-report.ts";
import { DREAM_WORKFLOW, dispatchWorkflow } from "./github/runs.ts";
import { fetchBase } from "./start.ts";

/**
 * The dream, with its report on GitHub. Returns the report, or null if there was nothing to dream of. `study` is given
 * where an agent may run. Anywhere else, the dream dispatches a job for it.
 */
export async function dreamOnGitHub(
  repository: Repository,
  study?: (project: ProjectHead) => DreamInput["study"],
): Promise<string | null> {
  const branch = new MemoryBranch(repository.remote);
  const { project, skills, drift } = await lookAtProject(() => projectOf(repository, branch));
  if (project?.config.memory.enabled === false) return null;
  const noAgent = whyNoAgent(project?.config ?? null);
  const dreamt = await dream({
    branch,
    webUrl: repository.webUrl,
    at: new Date().toISOString(),
    dryRun: false,
    pulls: await openPulls(repository),
    skills,
    drift,
    study: noAgent ?? (project && study?.(project)) ?? { workflow: DREAM_WORKFLOW },
  }).catch((error: unknown) => reportFailure(repository, branch, error));
  if (!dreamt || !branch.tip) return null;
  await publishReport(repository, branch.tip, dreamt.report, dreamt.problems);
  if (dreamt.wantsStudy && project && !noAgent && !study) await dispatchStudy(repository, project.config);
  return dreamt.report;
}

/** Publishes the error, since a damaged page stops every dream until a person corrects it, and nobody reads the app's log. */
async function reportFailure(repository: Repository, { tip }: MemoryBranch, error: unknown): Promise<never> {
  if (error instanceof InputError && tip)
    await publishReport(repository, tip, renderFailure(new Date().toISOString(), error.message), null);
  throw error;
}

async function projectOf(repository: Repository, { store }: MemoryBranch): Promise<ProjectHead> {
  const base = await fetchBase(repository, store);
  if (!base) throw new InputError(`The branch ${await repository.defaultBranch()} does not exist.`);
  return { git: store.git, base, config: await configAt(store.git, base.sha, `the branch ${base.branch}`) };
}

async function dispatchStudy(repository: Repository, config: Config): Promise<void> {
  const own = config.memory["dream-runs-on"];
  const inputs = { "runs-on": JSON.stringify(own.length > 0 ? own : config["runs-on"]) };
  const refusal = await dispatchWorkflow(repository, DREAM_WORKFLOW, inputs);
  if (refusal === null) return;
  throw new InputError(
    `GitHub would not start ${DREAM_WORKFLOW} for the dream's agent (${refusal}). Add it with "loopwright init --refresh", or set memory.dream-agent to false.`,
  );
}

/** The hosted app's timer. Each repository is looked at once a night, and once more after a restart. */
export class DreamTimer {
  readonly #settled = new Map<string, string>();

  isDue(name: string): boolean {
    return this.#settled.get(name) !== nightOf(new Date().toISOString());
  }

  async tick(name: string, repository: Repository): Promise<void> {
    const at = new Date().toISOString();
    try {
      await this.#catchUp(repository, at);
    } catch (error) {
      // Only a person can correct an InputError, so the next try is in the next night.
      if (error instanceof InputError) this.#settled.set(name, nightOf(at));
      throw error;
    }
    this.#settled.set(name, nightOf(at));
  }

  async #catchUp(repository: Repository, at: string): Promise<void> {
    const night = nightOf(at);
    const branch = new MemoryBranch(repository.remote);
    const { books } = await branch
      .read(at, { inbox: false })
      .catch((error: unknown) => reportFailure(repository, branch, error));
    const { dreamt } = books;
    const tonights = dreamt && nightOf(dreamt) === night ? await branch.file(REPORT_FILE) : undefined;
    // The process may have died between the push and the report.
    if (tonights && branch.tip) await publishReport(repository, branch.tip, tonights, books.dreamProblems);
    else if (dreamt || (await hasOlderWork(branch, night))) await dreamOnGitHub(repository);
  }
}

/** A repository's first dream waits for the night after its first task began. */
async function hasOlderWork({ store }: MemoryBranch, night: string): Promise<boolean> {
  const ledgerSet = await LedgerSet.open(store, null);
  for (const { task, writtenMs } of ledgerSet.tips.toReversed()) {
    const startedAt = (await ledgerSet.facts(task).catch(() => undefined))?.task.startedAt;
    if (nightOf(startedAt ?? new Date(writtenMs).toISOString()) < night) return true;
  }
  return false;
}
