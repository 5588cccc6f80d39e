import { readFile } from "node:fs/promises";
import { hostname } from "node:os";
import { resolve } from "node:path";
import * as core from "@actions/core";
import { alarmIn } from "../app/alarm.ts";
import { dreamOnGitHub } from "../app/dream.ts";
import { Repository, siteOf } from "../app/github/client.ts";
import { POLL_WORKFLOW } from "../app/github/runs.ts";
import { workflowStates } from "../app/github/schedules.ts";
import { ROUND_PATIENCE } from "../app/hand-over.ts";
import { poll } from "../app/poll.ts";
import { reconcile } from "../app/reconcile.ts";
import { workLeases } from "../app/round-job.ts";
import { InputError, messageOf } from "../engine/base/errors.ts";
import { cacheRootOf, expandHome, type Host, tokensIn } from "../engine/base/system/host.ts";
import type { Environment } from "../engine/base/system/process.ts";
import { logSafe } from "../engine/base/text/text.ts";
import { makeRoom } from "../engine/checkout/slots.ts";
import { Ledger } from "../engine/ledger/ledger.ts";
import { studyAt } from "../engine/memory/study.ts";
import { isTaskId } from "../engine/records/refs.ts";
import { secretsOf } from "../engine/sandbox/variables.ts";
import { Mirror } from "../engine/tracking/mirror.ts";
import { Worker } from "../engine/work/worker.ts";
import { JobClock } from "./job-clock.ts";
import { jobLog, reportDone, reportStart } from "./job-log.ts";
import { isPaidRunner, runnerFolders } from "./runner.ts";
import { withSecrets } from "./secrets.ts";

/** What action.yml runs. */
export async function runAction(given: Environment, signal: AbortSignal): Promise<void> {
  const env = withSecrets(given);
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
    const mode = core.getInput("mode");
    const site = { ...siteOf(env, cacheRoot), ...(mode === "round" && { patience: ROUND_PATIENCE }) };
    const open = () => new Repository(site, env.GITHUB_REPOSITORY ?? "", token, null);
    if (mode === "round") await roundJob(open, host, signal);
    else if (mode === "recover") await recoverJob(open(), env);
    else if (mode === "dream") await dreamJob(open, host, signal);
    else if (mode === "sweep") await poll(open());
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

/**
 * A scheduled run is on a hosted runner with no agent, so it dispatches a second job for the agent's part. Both end with
 * a poll: the dream may have freed money that a task waits for, and an idle repository gets no other look.
 */
async function dreamJob(open: () => Repository, host: Host, signal: AbortSignal): Promise<void> {
  const repository = open();
  const site = { remote: repository.remote, context: { host, observer: jobLog, signal } };
  const scheduled = host.env.GITHUB_EVENT_NAME === "schedule";
  try {
    const report = await dreamOnGitHub(repository, scheduled ? undefined : studyAt(site));
    core.info(logSafe(report ?? "There is nothing to dream of: memory is turned off, or there is no task yet."));
  } finally {
    await pollIfInstalled(open()).catch((error: unknown) => jobLog.notice(secretsOf(host).mask(messageOf(error))));
  }
}

/** A repository whose events go to a hosted app has no such workflow. */
async function pollIfInstalled(repository: Repository): Promise<void> {
  if ((await workflowStates(repository)).has(POLL_WORKFLOW)) await poll(repository);
}

/** Follows a round job that failed or was cancelled, so that the task need not wait for the poll. */
async function recoverJob(repository: Repository, env: Environment): Promise<void> {
  const deadJob = { runId: Number(env.GITHUB_RUN_ID), lease: core.getInput("lease") };
  await reconcile(repository, Number(taskInput()), { deadJob });
}

function taskInput(): string {
  const task = core.getInput("task");
  if (isTaskId(task)) return task;
  throw new InputError(`The input task is "${task}". Loopwright dispatches this workflow itself: label an issue.`);
}

/** `open` is called again after the work, since what a Repository has cached may be hours old by then. */
async function roundJob(open: () => Repository, host: Host, signal: AbortSignal): Promise<void> {
  const task = taskInput();
  const clock = new JobClock(core.getInput("job_minutes"));
  const ledger = new Ledger(open().remote, task);
  await makeRoom(ledger.remote.cacheDir);
  const first = core.getInput("lease");
  if (!(await ledger.refresh())) {
    if (alarmIn(first)) return;
    throw new InputError(`Task ${task} has no ledger. Label issue ${task} to start it.`);
  }

  const runId = Number(host.env.GITHUB_RUN_ID) || null;
  const worker = new Worker(ledger, { host, observer: jobLog, signal }, runId);
  const mirror = new Mirror(ledger, { host, observer: jobLog, signal });
  mirror.nudge();
  const hasTime = (work?: "round" | "runs") => clock.fits(ledger.state.settings, work);
  try {
    await workLeases(ledger, first, {
      open,
      runId,
      isPaid: isPaidRunner(host.env),
      say: (text) => core.info(logSafe(text)),
      hasTime,
      signal,
      work: (lease) =>
        worker.work(lease, { admit: () => clock.admit(ledger.state.settings), hasTime, onStart: reportStart }),
      report: (done) => {
        reportDone(done, ledger.state);
        mirror.nudge();
      },
      notice: (text) => jobLog.notice(secretsOf(host).mask(text)),
    });
  } finally {
    await Promise.all([worker.close(), mirror.close()]);
  }
}
