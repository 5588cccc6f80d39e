import { createHash } from "node:crypto";
import { realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { BlockedError } from "../../base/errors.ts";
import { loadJson, saveJson } from "../../base/system/disk.ts";
import { type Context, untrackedRoot } from "../../base/system/host.ts";
import { type Environment, findProgram } from "../../base/system/process.ts";
import { listSome } from "../../base/text/text.ts";
import type { Project } from "../../checkout/project.ts";
import { treeAt } from "../../checkout/tree.ts";
import { sharesFolders } from "../../config/executor.ts";
import { prepareDriver } from "../../evaluation/devices/hardware.ts";
import { gpuObstacle } from "../../evaluation/pure/devices.ts";
import type { Gpus } from "../../evaluation/pure/nvidia.ts";
import { secretsOf } from "../../sandbox/variables.ts";
import type { TaskState } from "../../state/state.ts";
import { auditMachine, diskFinding, gpusFor, machineFindings, NO_GPUS } from "./audit.ts";
import { findingLines, isBlocker } from "./pure/finding.ts";
import { gpuNeedOf } from "./pure/needs.ts";
import { pythonPlanOf } from "./pure/python.ts";
import { needsOf, type Subject } from "./subject.ts";

/** The stored result of an audit. It leaves out what would go stale, such as free memory and warnings. */
const storedSchema = z.object({
  /** A digest of the task's start time, base commit and settings. */
  task: z.string(),
  /** The path, size and modification time of each needed program, or null if it is missing. */
  programs: z.record(z.string(), z.string().nullable()),
  gpus: z.array(z.string()),
  cuda: z.string().nullable(),
  blockers: z.array(z.string()),
});
type Stored = z.infer<typeof storedSchema>;

/**
 * Throws a BlockedError if this machine cannot do the task's work. The audit is full the first time, and afterwards
 * only when a program, a GPU or the task has changed. Returns whether it was full, in which case the caller must
 * forget what it knew of the machine.
 */
export async function auditRunner({ host, observer }: Context, project: Project, task: TaskState): Promise<boolean> {
  const { cacheDir } = project.remote;
  const { settings } = task;
  const file = join(cacheDir, "audits", `${task.id}.json`);
  const identity = createHash("sha256")
    .update(JSON.stringify([task.startedAt, task.base.sha, settings]))
    .digest("hex");
  const found = loadJson(file, storedSchema);
  const stored = found?.task === identity && found.blockers.length === 0 ? found : null;
  const needWith = (cuda: string | null) => gpuNeedOf(settings, cuda, task.branch.baseline?.testbed.gpus ?? []);

  // Asking the GPU driver can take seconds, so it is skipped for a task that uses no GPU.
  let gpus =
    stored && needWith(stored.cuda).count === 0 && stored.gpus.length === 0 ? null : await gpusFor({ host, settings });
  if (stored) {
    const drifted = driftFrom(stored, gpus ?? NO_GPUS, host.env);
    const lacksGpu = gpuObstacle(needWith(stored.cuda), gpus ?? NO_GPUS, host.env);
    const lacksDriver = stored.gpus.length > 0 && settings.evaluation.gpus !== 0 && !(await prepareDriver(host.env));
    if (drifted.length === 0 && !lacksGpu && !lacksDriver && !isBlocker(diskFinding(cacheDir))) return false;
    if (drifted.length > 0) observer.notice(`Auditing this machine again, after a change to ${listSome(drifted)}.`);
  }

  // Only the base commit is audited, so that an agent's change, such as a call to CUDA, cannot block the whole task.
  const tree = await treeAt(project, task.base.sha);
  const subject: Subject = { host, settings, tree, root: untrackedRoot(host, cacheDir), cacheDir };
  const needs = await needsOf(subject);
  gpus ??= await gpusFor({ host, settings });
  const findings = [
    ...(await machineFindings(cacheDir)),
    ...(await auditMachine(subject, needs, needWith(needs.cuda), gpus)),
  ];
  const secrets = secretsOf(host, settings);
  observer.output("audit", secrets.mask(findingLines(findings)));
  for (const { status, text, fix = "" } of findings)
    if (status === "warning") observer.notice(secrets.mask(`${text.replace(/\.?$/, ".")} ${fix}`));

  const python = sharesFolders(settings) ? pythonPlanOf(settings, (path) => tree.files.has(path)) : null;
  const ownPython =
    python?.usesFolder && settings.setup === undefined ? [join(subject.root, python.folder, "bin/python")] : [];
  const names = ["git", ...needs.programs.map(({ name }) => name), ...ownPython];
  const blockers = findings.filter(isBlocker);
  saveJson(file, {
    task: identity,
    programs: Object.fromEntries(names.map((name) => [name, stampOf(name, host.env)])),
    gpus: stampsOf(gpus),
    cuda: needs.cuda,
    blockers: blockers.map(({ text }) => secrets.mask(text)),
  } satisfies Stored);
  if (blockers.length === 0) return true;
  throw new BlockedError({
    reason: blockers.map(({ text }) => text).join(" "),
    fix: [...new Set(blockers.map(({ fix }) => fix))].join(" "),
  });
}

function driftFrom(stored: Stored, gpus: Gpus, env: Environment): string[] {
  const programs = Object.entries(stored.programs).filter(([name, stamp]) => stampOf(name, env) !== stamp);
  return [...programs.map(([name]) => name), ...(String(stampsOf(gpus)) === String(stored.gpus) ? [] : ["its GPUs"])];
}

const stampsOf = ({ cards }: Gpus): string[] => cards.map(({ uuid, model, driver }) => `${uuid ?? model} ${driver}`);

function stampOf(name: string, env: Environment): string | null {
  const path = findProgram(name, env);
  if (path === null) return null;
  const { size, mtimeMs } = statSync(path);
  return `${realpathSync(path)} ${size} ${mtimeMs}`;
}
