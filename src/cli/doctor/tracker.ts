import { isLoopback } from "../../engine/config/hosts.ts";
import type { Config } from "../../engine/config/schema.ts";
import { MLFLOW_LOGIN } from "../../engine/config/tracking.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import { type Finding, ok, warning } from "../../engine/setup/doctor/pure/finding.ts";
import { MlflowClient, TrackerError } from "../../engine/tracking/mlflow-client.ts";
import { experimentOf } from "../../engine/tracking/mlflow-sync.ts";

const AREA = "tracking";
const PATIENCE_MS = 10_000;

/** Asks the server for the experiment, and writes nothing. A tracker never stops a task, so no finding is a blocker. */
export async function trackerFindings(
  { host: { env }, remote }: LocalRepository,
  { tracking }: Config,
): Promise<Finding[]> {
  if (!tracking) return [];
  const { protocol, hostname } = new URL(tracking.mlflow);
  const isExposed = protocol === "http:" && !isLoopback(hostname) && MLFLOW_LOGIN.some((name) => env[name]);
  const exposure = isExposed
    ? [warning(AREA, "The login goes to MLflow unencrypted.", "Use the server's https address.")]
    : [];
  const name = experimentOf(tracking, remote.url);
  const client = new MlflowClient(tracking.mlflow, env, AbortSignal.timeout(PATIENCE_MS));
  try {
    const has = (await client.findExperiment(name)) === null ? "The first task makes" : "It has";
    return [ok(AREA, `MLflow at ${tracking.mlflow} answers. ${has} the experiment "${name}".`), ...exposure];
  } catch (error) {
    if (error instanceof TrackerError) return [warning(AREA, error.message, error.fix), ...exposure];
    throw error;
  } finally {
    client.close();
  }
}
