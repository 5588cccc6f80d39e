// Chooses the sandbox and the agents with the same code that a job uses, and reports the outcome as findings.

import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { chooseAgents } from "../../agents/choose.ts";
import { agentFilesIn } from "../../agents/connect/connection.ts";
import { pathOf } from "../../agents/drivers/driver.ts";
import type { ProgramAgent } from "../../agents/program.ts";
import { BlockedError } from "../../base/errors.ts";
import { isWithin, remove } from "../../base/system/disk.ts";
import { type Observer, SILENT } from "../../base/system/host.ts";
import { findProgram, probe } from "../../base/system/process.ts";
import { oneLine } from "../../base/text/text.ts";
import type { Budget } from "../../config/schema.ts";
import { sandboxKindFor } from "../../sandbox/choose.ts";
import { variablesForCode } from "../../sandbox/variables.ts";
import { absentOf } from "./absent.ts";
import { versionIn } from "./programs.ts";
import { blocker, type Finding, isBlocker, note, ok, warning } from "./pure/finding.ts";
import { aptRepair, plainVariables, type Subject } from "./subject.ts";

/** Adds a note for each notice that `choose` gives. If it blocks, the result is that blocker. */
async function rehearse(area: string, choose: (observer: Observer) => Promise<Finding[]>): Promise<Finding[]> {
  const notes: Finding[] = [];
  try {
    const findings = await choose({ ...SILENT, notice: (text) => void notes.push(note(area, text)) });
    return [...findings, ...notes];
  } catch (error) {
    if (!(error instanceof BlockedError)) throw error;
    return [blocker(area, error.obstacle.reason, error.obstacle.fix)];
  }
}

export async function sandboxFindings({ host, settings, root, tree }: Subject): Promise<Finding[]> {
  const area = "sandbox";
  const variables = await rehearse(area, async () => {
    variablesForCode(host, settings);
    return [];
  });
  const chosen = await rehearse(area, async (observer) =>
    (await sandboxKindFor(host, settings, observer)) === "bubblewrap"
      ? [ok(area, "bubblewrap works.")]
      : [note(area, "Off: agent-written code can reach whatever this user can.")],
  );
  const repair =
    settings.sandbox.kind === "none" || findProgram("bwrap", host.env) ? null : aptRepair(host, "bubblewrap");
  const isCommitted = (entry: string) =>
    [...tree.files.keys()].some((path) => isWithin(join(root, path), resolve(root, entry)));
  const absent = (paths: string[] = []) => absentOf(paths, settings, root, host.env).filter((it) => !isCommitted(it));
  const fix = "Put it there, or correct the path.";
  return [
    ...variables,
    ...chosen.map((finding) => (repair && isBlocker(finding) ? { ...finding, repair } : finding)),
    ...absent(settings.sandbox.read).map((entry) =>
      warning(area, `sandbox.read names ${entry}, which does not exist.`, fix),
    ),
    ...absent(settings.evaluation.holdout?.paths).map((entry) =>
      (/^[/~$]/.test(entry) || !settings.setup ? blocker : note)(
        area,
        `holdout.paths names ${entry}, which does not exist.`,
        fix,
      ),
    ),
    ...[...settings.agent.env, ...settings.evaluation.env]
      .filter((name) => !host.env[name])
      .map((variable) => ({
        ...warning(area, `The configuration passes on ${variable}, which is not set here.`, "Set it, or remove it."),
        variable,
      })),
  ];
}

export function agentFindings(subject: Subject, budget: Budget): Promise<Finding[]> {
  return rehearse("agent", async (observer) => {
    const files = await agentFilesIn(subject.tree);
    const { proposer, reviewer } = chooseAgents(subject.host, { settings: subject.settings, budget, files }, observer);
    return [
      proposer ? await describeAgent(subject, "agent", proposer) : ok("agent", "The tune driver needs no program."),
      ...(reviewer ? [await describeAgent(subject, "reviewer", reviewer)] : []),
    ];
  });
}

/** The program is only asked for its version, with no key and in an empty home folder, so it cannot spend anything. */
async function describeAgent(
  { host }: Subject,
  area: string,
  { name, driver, connection: { signedInWith: login } }: ProgramAgent,
): Promise<Finding> {
  if (!driver.program) return ok(area, `The ${name} driver needs no program.`);
  const home = mkdtempSync(join(tmpdir(), "loopwright-doctor-"));
  const path = pathOf(driver.program, host.env) ?? driver.program.name;
  const answer = await probe([path, "--version"], { ...plainVariables(host), HOME: home }, home).finally(() =>
    remove(home),
  );
  if (!answer?.ok) {
    const text = `${driver.program.name} --version fails: ${oneLine(answer?.output ?? "", 200)}`;
    return warning(area, text, `Install it again (${driver.program.install}).`);
  }
  const text = `${name} ${versionIn(answer.output)}`;
  return login
    ? ok(area, `${text}, with ${login}, which was not tried.`)
    : warning(area, `${text} has no key and no login.`, driver.login?.fix);
}
