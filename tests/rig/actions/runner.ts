import { cpSync, existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Writable } from "node:stream";
import { ProcessTree } from "../processes.ts";
import { tools } from "../tools.ts";
import type { Conclusion, Execution, Job } from "./job.ts";
import { CANCEL_JOB, frame, jobMessage, NEW_JOB, type StepOverrides } from "./runner-message.ts";
import { startRunnerService } from "./runner-service.ts";
import { checkoutReferences } from "./workflow.ts";

export interface RealRunnerOptions extends StepOverrides {
  /** False leaves only the runner's own Node. */
  nodeOnPath?: boolean;
  /** The Nodes under `externals/`. Both by default; older runners have only `node20`. */
  externals?: ("node20" | "node24")[];
}

/** What a test looks for, to show that the runner's credentials are out of reach. */
export const RUNNER_CREDENTIAL = "dummy-runner-credential";

const CONCLUSION_BY_EXIT_CODE: Record<number, Conclusion> = { 100: "success", 103: "cancelled" };

/** Runs a job on GitHub's own Runner.Worker. The rig plays the listener, which would have fetched the job. */
export async function runOnRealRunner(job: Job, options: RealRunnerOptions): Promise<Execution> {
  checkoutReferences(job.workflow);
  const root = install(job, options.externals ?? ["node20", "node24"]);
  const service = await startRunnerService();
  const message = jobMessage(job, service.url, options);
  const tree = new ProcessTree(join(root, "bin/Runner.Worker"), ["spawnclient", "3", "4"], {
    cwd: root,
    stdio: ["ignore", "pipe", "pipe", "pipe", "pipe"],
    env: {
      ...job.machine.environment(options),
      DOTNET_ROOT: tools.dotnet,
      DOTNET_CLI_TELEMETRY_OPTOUT: "1",
      DOTNET_EnableDiagnostics: "0",
    },
  });
  // A worker that has died shows in its exit code.
  const channel = (tree.child.stdio[3] as Writable).on("error", () => {});
  channel.write(frame(NEW_JOB, message));

  return {
    tree,
    log: () => service.log() + tree.output,
    cancel: () => channel.write(frame(CANCEL_JOB, { jobId: message.jobId, timeout: "00:05:00" })),
    done: tree.exited.then(async (code) => {
      await service.close();
      return CONCLUSION_BY_EXIT_CODE[code ?? 0] ?? "failure";
    }),
  };
}

/** The layout of a configured runner. `bin/` is a copy because the worker finds its root from its real path. */
function install({ machine, github }: Job, externals: string[]): string {
  const root = machine.folder("actions-runner");
  if (!existsSync(join(root, "bin"))) cpSync(join(tools.runner, "bin"), join(root, "bin"), { recursive: true });
  mkdirSync(join(root, "_work"), { recursive: true });
  rmSync(join(root, "externals"), { recursive: true, force: true });
  for (const name of externals) {
    const bin = machine.folder(`actions-runner/externals/${name}/bin`);
    symlinkSync(name === "node24" ? tools.node24 : process.execPath, join(bin, "node"));
  }
  const settings = {
    agentId: 1,
    agentName: "rig",
    poolId: 1,
    poolName: "Default",
    serverUrl: github.server_url,
    gitHubUrl: `${github.server_url}/${github.repository}`,
    workFolder: "_work",
    disableUpdate: true,
  };
  writeFileSync(join(root, ".runner"), JSON.stringify(settings));
  writeFileSync(join(root, ".credentials"), JSON.stringify({ scheme: "OAuth", data: { clientId: RUNNER_CREDENTIAL } }));
  return root;
}
