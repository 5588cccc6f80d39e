// Starts CUDA as an evaluation would. nvidia-smi needs less of the driver, so it can work where CUDA does not.
import { mkdirSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BlockedError } from "../../base/errors.ts";
import { remove } from "../../base/system/disk.ts";
import { SILENT } from "../../base/system/host.ts";
import { findProgram, probe } from "../../base/system/process.ts";
import { layoutFor, MAKE_UVM, prepareDriver } from "../../evaluation/devices/hardware.ts";
import { demandOf, type GpuNeed, showing } from "../../evaluation/pure/devices.ts";
import type { Gpus } from "../../evaluation/pure/nvidia.ts";
import { chooseSandbox } from "../../sandbox/choose.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { runStep } from "../../sandbox/step.ts";
import { secretsOf, variablesForCode } from "../../sandbox/variables.ts";
import { type Attempt, attemptIn, CUDA_SCRIPT, cudaFinding } from "./pure/cuda.ts";
import { type Finding, note } from "./pure/finding.ts";
import { notStarted, plainVariables, type Subject } from "./subject.ts";

/** Without persistence mode, the driver takes some seconds for each card. */
const TIMEOUT_MS = 120_000;

export async function cudaFindings(subject: Subject, need: GpuNeed, gpus: Gpus): Promise<Finding[]> {
  if (!gpus.cards.some(({ uuid }) => uuid)) return [];
  const folder = mkdtempSync(join(tmpdir(), "loopwright-doctor-"));
  try {
    return await tryCuda(subject, need, gpus, await sandboxIn(folder, subject));
  } catch (error) {
    // Too few cards and a sandbox that does not work have findings of their own.
    if (error instanceof BlockedError) return [];
    throw error;
  } finally {
    remove(folder);
  }
}

/** The task's sandbox around an empty project, without the person's folders that a run would write to. */
function sandboxIn(folder: string, { host, settings, cacheDir }: Subject): Promise<Sandbox> {
  const made = (name: string) => {
    mkdirSync(join(folder, name));
    return join(folder, name);
  };
  const dirs = {
    checkout: made("project"),
    home: made("home"),
    tmp: made("tmp"),
    objects: made("objects"),
    history: made("history"),
    copies: made("copies"),
  };
  const sandbox = { ...settings.sandbox, write: [], copy: [] };
  const evaluation = { ...settings.evaluation, holdout: undefined };
  return chooseSandbox(host, { ...settings, sandbox, evaluation }, dirs, cacheDir, SILENT);
}

async function tryCuda(subject: Subject, need: GpuNeed, gpus: Gpus, sandbox: Sandbox): Promise<Finding[]> {
  const { host, settings } = subject;
  const demand = demandOf(settings.evaluation.gpus, gpus, host.env);
  if (demand.kind !== "GPU") return [];
  const python = findProgram("/usr/bin/python3", host.env) ?? findProgram("python3", host.env);
  if (!python) return [note("gpu", "CUDA was not started, since that takes a python3.")];
  const argv = [python, "-I", "-S", "-c", CUDA_SCRIPT];
  const isSandboxed = sandbox.kind !== "none";
  const untrusted = notStarted(subject, "gpu", python);
  if (untrusted && !isSandboxed) return [untrusted];

  // The last cards are those whose numbers change most when the others are hidden.
  const held = demand.choices.slice(-demand.count);
  const shown = showing(demand, held, await layoutFor(demand, host.env), isSandboxed);
  async function asRun(): Promise<Attempt> {
    const step = {
      argv,
      env: { ...variablesForCode(host, settings), ...shown.variables },
      gpus: shown.gpus,
      inProject: sandbox.provisions,
      inHome: [],
      data: { shown: [], covered: [] },
      ports: [],
      timeoutMs: TIMEOUT_MS,
    };
    const never = new AbortController().signal;
    return attemptIn((await runStep({ ...step, role: "evaluation" }, sandbox, secretsOf(host, settings), never)).log);
  }

  await prepareDriver(host.env);
  let attempt = await asRun();
  let startsOutside = false;
  if (attempt.kind !== "started" && isSandboxed && !untrusted) {
    startsOutside = attemptIn((await probe(argv, plainVariables(host)))?.output ?? "").kind === "started";
    // Outside, the driver may have made the device files that it lacked.
    if (startsOutside) attempt = await asRun();
  }
  const makeUvm = (await prepareDriver(host.env)) ? null : MAKE_UVM.join(" ");
  const trial = {
    attempt,
    isSandboxed,
    startsOutside,
    held: demand.selects ? held : null,
    needed: need.count,
    makeUvm,
  };
  return [cudaFinding(trial)];
}
