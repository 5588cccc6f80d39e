import { readFile } from "node:fs/promises";
import { hostname } from "node:os";
import { resolve } from "node:path";
import * as core from "@actions/core";
import type { Dispatch } from "../app/apply.ts";
import { dreamOnGitHub } from "../app/dream.ts";
import { postRefusal } from "../app/github/checks.ts";
import { Repository, siteOf } from "../app/github/repository.ts";
import { dispatchRound } from "../app/github/runs.ts";
import { reconcile } from "../app/reconcile.ts";
import { issuesToSweep } from "../app/sweep.ts";
import { InputError, messageOf } from "../core/errors.ts";
import { isTaskId } from "../core/refs.ts";
import { logSafe } from "../core/text/inert.ts";
import type { Environment } from "../ledger/git.ts";
import { Ledger } from "../ledger/ledger.ts";
import { PushRefused } from "../ledger/remote.ts";
import { cacheRootOf, expandHome, type Host, tokensIn } from "./host.ts";
import { JobClock } from "./job-clock.ts";
import { jobLog, reportDone } from "./job-log.ts";
import { inspect } from "./memory/inspect.ts";
import { studyAt } from "./memory/study.ts";
import { runnerFolders } from "./runner-folders.ts";
import { secretsOf } from "./variables.ts";
import { type Done, Worker } from "./worker.ts";

/** What action.yml runs. */
export async function runAction(env: Environment, signal: AbortSignal): Promise<void> {
  const token = core.getInput("github_token");
  const cacheInput = expandHome(core.getInput("cache_dir"), env);
  const cacheRoot = cacheInput ? resolve(cacheInput) : cacheRootOf(env);
  const host: Host = {
    env,
    name: env.RUNNER_NAME || hostname(),
    projectDir: null,
    hidden: [cacheRoot, ...runnerFolders(env)],
    tokens: [token, ...tokensIn(env)].filter(Boolean),
  };
  try {
    if (!token || !env.GITHUB_REPOSITORY)
      throw new InputError("This command is for action.yml, and needs its github-token input.");
    const site = siteOf(env, cacheRoot);
    const open = () => new Repository(site, env.GITHUB_REPOSITORY ?? "", token, null);
    const mode = core.getInput("mode");
    if (mode === "round") await roundJob(open, host, signal);
    else if (mode === "recover") await recoverJob(open(), env);
    else if (mode === "dream") await dreamJob(open(), host, signal);
    else if (mode === "sweep") await sweepJob(open());
    else if (mode === "control") {
      const payload: unknown = JSON.parse(await readFile(env.GITHUB_EVENT_PATH ?? "", "utf8"));
      const { receiveEvent } = await import("../app/workflow.ts");
      await receiveEvent(site, token, { id: env.GITHUB_RUN_ID ?? "", name: env.GITHUB_EVENT_NAME ?? "", payload });
    } else
      throw new InputError(`The input mode is "${mode}". Write "control", "round", "recover", "sweep" or "dream".`);
  } catch (error) {
    core.setFailed(logSafe(secretsOf(host).mask(messageOf(error))));
  }
}

async function sweepJob(repository: Repository): Promise<void> {
  const failures: string[] = [];
  for (const issue of await issuesToSweep(repository)) {
    await reconcile(repository, issue).catch((error: unknown) => failures.push(`Task ${issue}: ${messageOf(error)}`));
  }
  if (failures.length > 0) throw new Error(failures.join("\n"));
}

/** The scheduled run is on a hosted machine, which has no agent. It dispatches another for that. */
async function dreamJob(repository: Repository, host: Host, signal: AbortSignal): Promise<void> {
  const site = { remote: repository.remote, around: { host, observer: jobLog, signal } };
  const scheduled = host.env.GITHUB_EVENT_NAME === "schedule";
  const report = await dreamOnGitHub(repository, { inspect, study: scheduled ? undefined : studyAt(site) });
  core.info(logSafe(report ?? "There is nothing to dream of: memory is turned off, or there is no task yet."));
}

/** Follows a round job that failed or was cancelled, so that the task need not wait for the sweep. */
async function recoverJob(repository: Repository, env: Environment): Promise<void> {
  const deadJob = { runId: Number(env.GITHUB_RUN_ID), lease: core.getInput("lease") };
  await reconcile(repository, Number(taskInput()), { deadJob });
}

function taskInput(): string {
  const task = core.getInput("task");
  if (isTaskId(task)) return task;
  throw new InputError(`The input task is "${task}". Loopwright dispatches this workflow itself: label an issue.`);
}

/** `open` is called anew after the work, which may take hours. */
async function roundJob(open: () => Repository, host: Host, signal: AbortSignal): Promise<void> {
  const task = taskInput();
  const clock = new JobClock(core.getInput("job_minutes"));
  const ledger = new Ledger(open().remote, task);
  if (!(await ledger.refresh())) throw new InputError(`Task ${task} has no ledger. Label issue ${task} to start it.`);

  const worker = new Worker(ledger, { host, observer: jobLog, signal }, Number(host.env.GITHUB_RUN_ID) || null);
  const leases = [core.getInput("lease")];
  try {
    for (const lease of leases) {
      const done = await workOrRefuse(open(), ledger, () =>
        worker.work(lease, {
          admit: () => clock.admit(ledger.state.settings),
          hasTime: () => clock.fitsRound(ledger.state.settings),
        }),
      );
      reportDone(done, ledger.state);
      // A cancelled job has seconds left, and the job that follows it takes the task up again.
      if (done.kind === "duplicate" || signal.aborted) return;
      const repository = open();
      // After a baseline or another bare run the machine is warm, and what follows must be compared on it.
      const staysHere =
        done.kind === "recorded" && done.record.type !== "round" && clock.fitsRound(ledger.state.settings);
      const dispatch: Dispatch = async (state, next) =>
        staysHere ? void leases.push(next) : dispatchRound(repository, state, next);
      await reconcile(repository, Number(task), { ledger, dispatch }).catch((error: unknown) => {
        if (leases.at(-1) === lease) throw error;
        jobLog.notice(messageOf(error));
      });
    }
  } finally {
    await worker.close();
  }
}

async function workOrRefuse(repository: Repository, ledger: Ledger, work: () => Promise<Done>): Promise<Done> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof PushRefused)) throw error;
    await postRefusal(repository, ledger.state, error.obstacle);
    return { kind: "blocked", obstacle: error.obstacle };
  }
}
