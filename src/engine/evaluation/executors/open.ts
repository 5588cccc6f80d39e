import type { Remote } from "../../base/git/git.ts";
import type { Context, Host } from "../../base/system/host.ts";
import { Checkout } from "../../checkout/checkout.ts";
import type { Project } from "../../checkout/project.ts";
import type { Settings } from "../../config/settings.ts";
import type { Executor, Handle } from "../executor.ts";
import { LocalExecutor } from "../local/local-executor.ts";
import { FarSide } from "../remote/far-side.ts";
import { RemoteExecutor } from "../remote/remote-executor.ts";
import { Slurm } from "./slurm.ts";
import { SshPool } from "./ssh.ts";

const SCHEDULERS = { slurm: Slurm, ssh: SshPool };

function farSideOf(host: Host, remote: Remote, settings: Settings): FarSide | null {
  const { executor } = settings;
  if (!executor || executor.kind === "local") return null;
  const Scheduler = SCHEDULERS[executor.kind];
  return new FarSide(host, remote, settings, (cluster) => new Scheduler(cluster, executor));
}

/**
 * The executor that the settings name, and a checkout, which is closed with it. Throws a BlockedError if this machine
 * cannot do the work.
 */
export async function openExecutor(
  context: Context,
  project: Project,
  settings: Settings,
): Promise<{ checkout: Checkout; executor: Executor }> {
  const checkout = await Checkout.open(context, project, settings);
  try {
    const far = farSideOf(context.host, project.remote, settings);
    return { checkout, executor: far ? new RemoteExecutor(checkout, far) : await LocalExecutor.open(checkout) };
  } catch (error) {
    await checkout.close();
    throw error;
  }
}

/** Ends a run that was submitted with these settings, which may no longer be the task's. It needs no checkout. */
export async function cancelRun(host: Host, remote: Remote, settings: Settings, handle: Handle): Promise<void> {
  const far = farSideOf(host, remote, settings);
  const job = far?.jobOf(handle);
  if (far && job) await far.cancel(job).finally(() => far.close());
}
