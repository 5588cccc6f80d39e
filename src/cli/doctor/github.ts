import { auditRepository } from "../../app/github/audit.ts";
import { Repository } from "../../app/github/client.ts";
import { DRIVER_FACTS, driverOf, MODEL_KEY_NAMES } from "../../engine/config/agent.ts";
import type { Config } from "../../engine/config/schema.ts";
import type { Settings } from "../../engine/config/settings.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import type { Finding } from "../../engine/setup/doctor/pure/finding.ts";
import { ACTION_FOLDER } from "../../engine/setup/pure/installed/manifest.ts";
import { namedSecrets } from "../../engine/setup/pure/installed/workflows.ts";
import { findOrigin } from "../session/origin.ts";

/** Checks gh and, given a token, the settings of `origin` on GitHub. */
export async function githubFindings(repo: LocalRepository, config: Config, all: Settings[]): Promise<Finding[]> {
  const origin = await findOrigin(repo);
  if ("lack" in origin) return [...origin.gh, origin.lack];
  const { gh, site, fullName, token } = origin;

  const driver = driverOf(config.agent);
  const keys: string[] = driver === "auto" ? MODEL_KEY_NAMES : DRIVER_FACTS[driver].keys;
  const evaluations = Object.fromEntries(all.map(({ evaluationName, evaluation }) => [evaluationName, evaluation]));
  const variables = [
    ...(keys.length > 0 && !config.agent["login-file"] ? [keys] : []),
    ...namedSecrets({ ...config, evaluations }).map((name) => [name]),
  ];
  const bundle = await repo.inWorkTree(
    ["rev-parse", "--verify", "--quiet", `HEAD:${ACTION_FOLDER}/dist/loopwright.mjs`],
    [1],
  );
  const expected = { label: config.label, runsOn: config["runs-on"], variables, bundle };
  return [...gh, ...(await auditRepository(new Repository(site, fullName, token, null), expected))];
}

/** A variable that GitHub has as a secret is missed only by tasks on this machine. */
export function allowingForSecrets(findings: Finding[]): Finding[] {
  const secrets = findings.flatMap(({ status, variable }) => (status === "ok" && variable) || []);
  const fix = "Tasks on GitHub get the secret of that name. Set it here only for local ones.";
  return findings.map((finding) =>
    finding.status === "warning" && secrets.includes(finding.variable ?? "")
      ? { ...finding, status: "note", fix }
      : finding,
  );
}
