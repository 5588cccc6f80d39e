import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import ours from "../../../package.json" with { type: "json" };
import { readShipped } from "../../action/installation.ts";
import { driverOf } from "../../core/config/agent.ts";
import { CONFIG_PATHS, parseConfig, pickConfig } from "../../core/config/parse.ts";
import { misfit } from "../../core/config/plan.ts";
import type { Config } from "../../core/config/schema.ts";
import { InputError } from "../../core/errors.ts";
import { RULES_FILE } from "../../core/scope.ts";
import { WRITTEN_ONCE } from "../../core/setup/drift.ts";
import { managedFiles } from "../../core/setup/files.ts";
import { ignoresFor } from "../../core/setup/find-data.ts";
import { type Choices, MANIFEST_PATH, type Manifest } from "../../core/setup/manifest.ts";
import { type Answers, type Proposal, propose } from "../../core/setup/propose.ts";
import { describeProposal, describeSteps } from "../../core/setup/report.ts";
import type { Survey } from "../../core/setup/survey.ts";
import { configText, rulesText } from "../../core/setup/written-once.ts";
import type { Environment } from "../../ledger/git.ts";
import { EXIT } from "../drive.ts";
import type { Terminal } from "../terminal.ts";
import { sayWhatIsLeft } from "./afterword.ts";
import type { Folder } from "./folder.ts";
import { manifestIn, planSteps, takeSteps } from "./install.ts";
import { checkPublished } from "./published.ts";

export interface InitOptions extends Partial<Pick<Choices, "hosting" | "plugin">> {
  action?: string | undefined;
  said: Partial<Answers>;
  /** Whether questions are wanted, and whether there is a terminal for them. */
  auto: boolean;
  canAsk: boolean;
  refresh: boolean;
  dryRun: boolean;
  patchSeed?: boolean | undefined;
}

export async function init(
  folder: Folder,
  terminal: Terminal,
  env: Environment,
  options: InitOptions,
): Promise<number> {
  const earlier = manifestIn(folder);
  requireRefreshable(earlier, options.refresh);
  const existing = configIn(folder);
  if (!existing && !options.auto && !options.canAsk)
    throw new InputError("There is no terminal to ask in. Add --auto, and flags for whatever it gets wrong.");
  const unchecked = options.action && options.action !== "vendor" && (await checkPublished(options.action, env));
  const survey = await folder.survey();
  const choices = choicesOf(folder, survey, earlier, options);

  const asked =
    existing || options.auto
      ? { proposal: propose(survey, { ...options.said, ...answersIn(existing) }), patchSeed: options.patchSeed }
      : await (await import("./questions.ts")).interview(survey, options.said, choices, options.patchSeed);
  if (!asked) return EXIT.interrupted;
  const { proposal, patchSeed } = asked;
  const wanted = writtenOnce(folder, proposal, existing !== null, earlier !== null);
  const config = existing ?? parseConfig(wanted.get(CONFIG_PATHS[0]) ?? "", "The proposed configuration");
  if (!existing) requireFit(config);
  if (!existing || !earlier || options.said.objective !== undefined) choices.objective = proposal.objective;
  if (!existing && options.auto) terminal.say(`${describeProposal(proposal, choices)}\n`);

  const manifest: Manifest = { format: 1, version: ours.version, choices, files: earlier?.files ?? {} };
  for (const [path, text] of managedFiles(config, choices, await readShipped())) wanted.set(path, text);
  const planned = planSteps(folder, manifest, wanted, WRITTEN_ONCE);
  const patches = patchSeed ? proposal.seedPatches : [];
  if (!options.dryRun) {
    if (!folder.checkout) await folder.adopt();
    await takeSteps(folder, planned, manifest);
    for (const { path, text } of patches) await folder.write(path, text);
  }

  if (!folder.checkout) terminal.say(`${options.dryRun ? "create " : "created"}  a git repository`);
  const steps = [...planned.steps, ...patches.map(({ path, text }) => ({ kind: "updated" as const, path, text }))];
  terminal.say(describeSteps(steps, options.dryRun) || "Everything is up to date.");
  const notes = [unchecked, ...unusedAnswers(options.said, existing !== null, wanted.has(RULES_FILE), proposal)];
  await sayWhatIsLeft(folder, terminal, env, {
    ...{ config, choices, proposal, survey, steps, dryRun: options.dryRun, isFirst: !earlier },
    offersSeed: patchSeed === undefined,
    written: [MANIFEST_PATH, ...Object.keys(planned.files)],
    notes: notes.filter((note) => typeof note === "string"),
  });
  return EXIT.ok;
}

function requireRefreshable(earlier: Manifest | null, refresh: boolean): void {
  if (!earlier && refresh)
    throw new InputError(`There is no ${MANIFEST_PATH} here, so nothing to refresh. Run "loopwright init" first.`);
  if (earlier && earlier.version.localeCompare(ours.version, "en", { numeric: true }) > 0)
    throw new InputError(`Loopwright ${earlier.version} set this project up, and this is ${ours.version}. Update it.`);
}

function requireFit({ agent, budget }: Config): void {
  const driver = driverOf(agent);
  const problem = driver !== "auto" && misfit(driver, agent, budget, "agent");
  if (problem) throw new InputError(problem);
}

function configIn({ dir }: Folder): Config | null {
  const paths = CONFIG_PATHS.filter((path) => existsSync(join(dir, path)));
  return paths.length > 0 ? pickConfig(new Map(paths.map((path) => [path, readFileSync(join(dir, path))])), dir) : null;
}

/** A configuration that exists says where to look for a seed. */
function answersIn(config: Config | null): Partial<Answers> {
  const evaluation = config && (config.evaluations.default ?? Object.values(config.evaluations)[0]);
  if (!evaluation) return {};
  const { run = "", score = "", metric = "", direction, edit } = evaluation;
  return { run, score, metric, edit, ...(direction && { direction }) };
}

function choicesOf({ dir }: Folder, survey: Survey, earlier: Manifest | null, options: InitOptions): Choices {
  const uses = (agent: string, ...paths: string[]) =>
    options.said.agent === agent || paths.some((path) => existsSync(join(dir, path)));
  const [cc, codex] = [uses("claude", ".claude", "CLAUDE.md"), uses("codex", ".codex", ".agents")];
  return {
    hosting: options.hosting ?? earlier?.choices.hosting ?? "workflow",
    action: options.action === "vendor" ? null : (options.action ?? earlier?.choices.action ?? null),
    plugin: options.plugin ?? earlier?.choices.plugin ?? (cc && codex ? "both" : cc ? "cc" : codex ? "codex" : "none"),
    objective: earlier?.choices.objective ?? "",
    ignore: ignoresFor(survey, earlier?.choices.ignore),
  };
}

/** Rules that a person has deleted do not come back. */
function writtenOnce({ dir }: Folder, proposal: Proposal, hasConfig: boolean, isSetUp: boolean): Map<string, string> {
  const files = new Map<string, string>();
  if (!hasConfig) files.set(CONFIG_PATHS[0], configText(proposal));
  if (!(isSetUp && hasConfig) && !existsSync(join(dir, RULES_FILE))) files.set(RULES_FILE, rulesText(proposal));
  return files;
}

function unusedAnswers(
  said: Partial<Answers>,
  hasConfig: boolean,
  writesRules: boolean,
  proposal: Proposal,
): (string | false)[] {
  const { objective: _, rules, constraints, quirks, ...settings } = said;
  const lost = [
    rules,
    constraints,
    quirks,
    hasConfig ? [] : [...proposal.rules, ...proposal.constraints, ...proposal.quirks],
  ];
  const items = [...new Set(lost.flatMap((list) => list ?? []))];
  return [
    hasConfig &&
      Object.keys(settings).length > 0 &&
      "The configuration exists, so flags for it had no effect. Edit it, and run loopwright init --refresh.",
    !writesRules &&
      items.length > 0 &&
      `${RULES_FILE} is yours, so add these to it yourself:\n${items.map((item) => `- ${item}`).join("\n")}`,
  ];
}
