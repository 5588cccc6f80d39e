import { once } from "node:events";
import { existsSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { messageOf } from "../../base/errors.ts";
import type { Context } from "../../base/system/host.ts";
import { start } from "../../base/system/process.ts";
import { CappedLog } from "../../base/text/capped-log.ts";
import { tail } from "../../base/text/text.ts";
import type { Settings } from "../../config/settings.ts";
import { type Circumstances, decideAction } from "../../policy/decide.ts";
import { PACKAGE_MIRRORS, secretsOf } from "../../sandbox/variables.ts";
import type { Repair } from "./pure/finding.ts";
import { plainVariables } from "./subject.ts";

/** Installers get the settings for where packages come from, and none that could send them outside the project. */
const PACKAGE_SOURCES =
  /^((PIP|UV)_(NO_INDEX|FIND_LINKS|OFFLINE|CONFIG_FILE|CACHE_DIR)|XDG_(CACHE|CONFIG)_HOME|TMPDIR)$/;
const STAY_INSIDE = {
  VIRTUAL_ENV: undefined,
  CONDA_PREFIX: undefined,
  PIP_USER: "0",
  PIP_NO_INPUT: "1",
  PIP_DISABLE_PIP_VERSION_CHECK: "1",
};

/** What the person has said on the command line. */
export interface Consent {
  global?: boolean;
  approve?: boolean;
}

export interface Repaired {
  title: string;
  action: Repair["action"] | "restore";
  commands: string[];
  outcome: "done" | "failed" | "denied" | "needs-approval" | "not-asked";
  /** Why the repair was not done, or where an old environment was moved. */
  detail: string;
}

/** Carries out a repair in `root`, if both the policy and the person allow it. */
export async function applyRepair(
  context: Context,
  settings: Settings,
  root: string,
  repair: Repair,
  consent: Consent & Circumstances,
): Promise<Repaired> {
  const { title, action } = repair;
  const ended = (outcome: Repaired["outcome"], detail: string): Repaired => ({
    title,
    action,
    commands: repair.commands.map((argv) => argv.join(" ")),
    outcome,
    detail,
  });
  if (action === "global-install" && !consent.global)
    return ended("not-asked", "It installs outside the project. Add --global to allow that.");
  const { decision, why } = decideAction(settings.policy, action, consent);
  if (decision === "deny")
    return ended(
      "denied",
      `The policy forbids ${action}: ${why}. To allow it, set policy.actions.${action} to "allow".`,
    );
  if (decision === "needs-approval" && !consent.approve)
    return ended("needs-approval", `The policy asks for approval: ${why}. Add --approve to give it.`);

  const folder = repair.folder === undefined ? null : join(root, repair.folder);
  const aside = folder && repair.replaces ? `${repair.folder}.broken-${Date.now()}` : null;
  if (folder && aside) {
    hideFromGit(folder);
    renameSync(folder, join(root, aside));
  }
  const moved = aside ? `The old one is at ${aside}.` : "";
  try {
    for (const argv of repair.commands) {
      context.observer.phase(argv.join(" "));
      const failure = await run(context, settings, root, argv, repair.env);
      if (failure !== null) return ended("failed", `${argv.join(" ")} failed. ${moved}\n${failure}`);
    }
  } finally {
    if (folder) hideFromGit(folder);
  }
  return ended("done", moved);
}

function hideFromGit(folder: string): void {
  const file = join(folder, ".gitignore");
  if (existsSync(folder) && !existsSync(file)) writeFileSync(file, "*\n");
}

/**
 * Returns the end of the output on failure, or else null. Installers run packages' code, so they get no key or token.
 */
async function run(
  { host, signal }: Context,
  settings: Settings,
  cwd: string,
  argv: string[],
  own: Repair["env"],
): Promise<string | null> {
  const log = new CappedLog(secretsOf(host, settings));
  const env = {
    ...plainVariables(host, [PACKAGE_MIRRORS, PACKAGE_SOURCES, ...settings.evaluation.env]),
    ...STAY_INSIDE,
    ...own,
  };
  try {
    const child = start(argv, { cwd, env, signal, stdio: ["ignore", "pipe", "pipe"] });
    for (const input of [child.stdout, child.stderr])
      if (input) createInterface({ input }).on("line", (line) => log.add(`${line}\n`));
    const [code] = await once(child, "close");
    return code === 0 ? null : tail(log.text().trim(), 2000);
  } catch (error) {
    signal.throwIfAborted();
    return messageOf(error);
  }
}
