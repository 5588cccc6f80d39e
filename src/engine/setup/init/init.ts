import { existsSync } from "node:fs";
import { join } from "node:path";
import ours from "../../../../package.json" with { type: "json" };
import { InputError } from "../../base/errors.ts";
import { isBefore, listSome, oneLine } from "../../base/text/text.ts";
import { CONFIG_PATHS } from "../../config/file/parse.ts";
import { RULES_FILE } from "../../config/globs.ts";
import type { Config } from "../../config/schema.ts";
import { configOnDisk } from "../../local/repository.ts";
import { findSlurm } from "../cluster/cluster.ts";
import type { Slurm } from "../cluster/pure/slurm.ts";
import { readShipped } from "../installation.ts";
import { ignoresFor } from "../pure/find/data.ts";
import { describePartition, partitionsToOffer } from "../pure/find/executor.ts";
import type { Survey } from "../pure/find/survey.ts";
import type { Answers } from "../pure/installed/answers.ts";
import { managedFiles, WRITTEN_ONCE } from "../pure/installed/drift.ts";
import { ignoreBlock } from "../pure/installed/gitignore.ts";
import { type Choices, isLocalOnly, MANIFEST_PATH, type Manifest } from "../pure/installed/manifest.ts";
import { describeProof, type Proof } from "../pure/proof.ts";
import type { Proposal } from "../pure/propose.ts";
import { describeProposal, describeSteps } from "../pure/report.ts";
import { configText, rulesText } from "../pure/written-once.ts";
import { sayWhatIsLeft } from "./closing.ts";
import { type DecideOptions, decide, reviewExisting } from "./decide.ts";
import type { Folder } from "./folder.ts";
import { Inquiry, proposedConfig } from "./inquiry.ts";
import { type InitTerminal, isUntouched, manifestIn, planSteps, takeSteps } from "./install.ts";
import { checkPublished } from "./published-action.ts";

export interface InitOptions extends DecideOptions, Partial<Pick<Choices, "hosting" | "plugin">> {
  action?: string;
  refresh?: boolean;
  dryRun?: boolean;
  askAgent: boolean;
  /** By default, a new configuration is proved and an existing one is not. */
  prove?: boolean;
  proofTime: string;
  wait: string;
}

export async function init(
  folder: Folder,
  terminal: InitTerminal,
  signal: AbortSignal,
  options: InitOptions,
): Promise<"done" | "cancelled" | "unproved"> {
  const { auto, refresh, dryRun = false, action } = options;
  const earlier = manifestIn(folder);
  requireOlder(earlier);
  const found = configOnDisk(folder.dir);
  const resumed = found && earlier && wantsAnotherGo(folder, earlier, found, options) ? earlier.unfinished : undefined;
  const existing = resumed ? null : found;
  if (!earlier && refresh && !existing)
    throw new InputError(`There is no ${MANIFEST_PATH} here, so nothing to refresh. Run "loopwright init" first.`);
  if (options.prove && existing && Object.keys(existing.evaluations).length === 0)
    throw new InputError(
      `${CONFIG_PATHS[0]} has no evaluation to prove. Add one, or run "loopwright init" with --run.`,
    );
  if (!existing && !auto && !options.interview)
    throw new InputError("There is no terminal to ask in. Add --auto, and flags for whatever it cannot tell.");
  const unchecked = action && action !== "vendor" && (await checkPublished(action, folder.host.env));
  const survey = await folder.survey();
  const choices = choicesOf(folder, survey, earlier, options);

  const inquiry = new Inquiry(folder, survey, choices, terminal, signal, {
    asksAgent: options.askAgent && !dryRun,
    proves: (options.prove ?? !existing) && !dryRun,
    proofTime: options.proofTime,
    wait: options.wait,
    slurm: !existing || options.prove ? await findSlurm(folder.host.env) : null,
    suggestion: resumed?.suggestion,
  });
  const flags = withEarlier(options.said, resumed?.said);
  const deciding = existing
    ? reviewExisting(inquiry, existing, survey, options)
    : decide(inquiry, folder.subfolder, flags, choices, options);
  const decision = await deciding
    .catch((error) => (signal.aborted ? null : Promise.reject(error)))
    .finally(() => inquiry.close());
  if (!decision) return "cancelled";

  const { proposal, patchSeed, proofs } = decision;
  const wanted = writtenOnce(folder, proposal, choices, existing !== null, earlier);
  const config = existing ?? proposedConfig(wanted.get(CONFIG_PATHS[0]) ?? "");
  if (!existing || !earlier || options.said.objective !== undefined) choices.objective = proposal.objective;
  if (!existing && auto) terminal.say(`${describeProposal(proposal, choices)}\n`);
  for (const proof of proofs) terminal.say(`${describeProof(proof)}\n`);

  const isFinished = proofs.every(holds) && (existing ? proofs.length > 0 : proposal.gaps.length === 0);
  const { suggestion } = inquiry;
  const manifest: Manifest = {
    format: 1,
    version: ours.version,
    choices,
    unfinished: isFinished ? undefined : existing ? earlier?.unfinished : { said: decision.said, suggestion },
    files: earlier?.files ?? {},
  };
  // A clone of a project with no hosting has a configuration and no manifest, and must not get workflows unasked.
  const writesFiles = !existing || earlier !== null || options.hosting !== undefined || !(refresh || options.prove);
  for (const [path, text] of managedFiles(config, choices, await readShipped())) wanted.set(path, text);
  if (!writesFiles) wanted.clear();
  const planned = planSteps(folder, manifest, wanted, WRITTEN_ONCE);
  const patches = patchSeed ? proposal.seedPatches : [];
  // With no hosting, no .gitignore is written, and a new repository's first commit would take in secrets and checkpoints.
  const excludes = choices.hosting === "none" && !earlier && !survey.files.some(({ tracked }) => tracked);
  if (!dryRun) {
    if (!folder.repo) await folder.adopt();
    if (excludes) await folder.excludeLocally(ignoreBlock(choices.ignore));
    if (writesFiles) await takeSteps(folder, planned, manifest);
    for (const { path, text } of patches) await folder.write(path, text);
  }

  if (folder.subfolder) terminal.say(`In ${folder.dir}:`);
  if (!folder.repo) terminal.say(`${dryRun ? "create " : "created"}  a git repository`);
  const steps = [...planned.steps, ...patches.map(({ path, text }) => ({ kind: "updated" as const, path, text }))];
  terminal.say(describeSteps(steps, dryRun) || "Everything is up to date.");
  const notes = [
    unchecked,
    refresh && !writesFiles && "init keeps no files up to date here. To add those for GitHub, give --hosting.",
    excludes && "Secrets, data and checkpoints are kept out of git by .git/info/exclude.",
    !existing && offerOf(inquiry.slurm, decision.said, proposal),
    ...inquiry.notes,
    ...(suggestion?.doubts ?? []).slice(0, 10).map((doubt) => `The agent asks you to check: ${oneLine(doubt, 400)}`),
    ...unusedAnswers(options.said, existing !== null, wanted.has(RULES_FILE), proposal),
  ];
  await sayWhatIsLeft(folder, terminal, {
    config,
    choices,
    proposal,
    proofs,
    survey,
    steps,
    dryRun,
    isFirst: !existing || (!earlier && !refresh && !options.prove),
    isProposed: !existing,
    offersSeed: patchSeed === undefined,
    written: [...(isLocalOnly(choices) || !writesFiles ? [] : [MANIFEST_PATH]), ...Object.keys(planned.files)],
    notes: notes.filter((note) => typeof note === "string"),
  });
  const fails = (proof: Proof) => (options.prove ? !holds(proof) : proof.kind === "impossible" && proof.isRefused);
  return proofs.some(fails) ? "unproved" : "done";
}

/** Whether to propose again a configuration that `init` left unfinished and nobody has edited since. */
function wantsAnotherGo(folder: Folder, earlier: Manifest, config: Config, options: InitOptions): boolean {
  const hasNewAnswers = Object.keys(options.said).length > 0;
  const mayFindMore =
    Object.keys(config.evaluations).length === 0 && (options.auto === true || options.interview !== null);
  return !options.refresh && (hasNewAnswers || mayFindMore) && isUntouched(folder, earlier, CONFIG_PATHS[0]);
}

/** Naming an executor starts its settings afresh, since those of another would not fit it. */
function withEarlier(said: Partial<Answers>, earlier: Partial<Answers> = {}): Partial<Answers> {
  const { partition, sbatch, host, prelude, checkout, ...others } = earlier;
  return { ...(said.executor === undefined ? earlier : others), ...said };
}

/** Says what else could be chosen, to a person who has not said where runs go. */
function offerOf(slurm: Slurm | null, said: Partial<Answers>, { executor, mayUseGpu }: Proposal): string | false {
  if (!slurm?.partitions || (said.executor ?? said.partition ?? said.host) !== undefined) return false;
  const partitions = listSome(partitionsToOffer(slurm, mayUseGpu).map(describePartition), 12);
  const other = executor
    ? "To choose another, or an account, edit executor.args. For runs on this machine, set its kind to local."
    : 'You are inside a job, so runs happen here. To make each a job of its own, add "executor: { kind: slurm }".';
  return `Slurm answers here${partitions && `, with the partitions ${partitions}`}. ${other}`;
}

const holds = ({ kind }: Proof): boolean => kind === "proved" || kind === "no-metric";

function requireOlder(earlier: Manifest | null): void {
  if (earlier && isBefore(ours.version, earlier.version))
    throw new InputError(`Loopwright ${earlier.version} set this project up, and this is ${ours.version}. Update it.`);
}

function choicesOf({ dir }: Folder, survey: Survey, earlier: Manifest | null, options: InitOptions): Choices {
  const uses = (agent: string, ...paths: string[]) =>
    options.said.agent === agent || paths.some((path) => existsSync(join(dir, path)));
  const [cc, codex] = [uses("claude", ".claude", "CLAUDE.md"), uses("codex", ".codex", ".agents")];
  const hosting = options.hosting ?? earlier?.choices.hosting ?? "workflow";
  const used = cc && codex ? "both" : cc ? "cc" : codex ? "codex" : "none";
  return {
    hosting,
    action: options.action === "vendor" ? null : (options.action ?? earlier?.choices.action ?? null),
    plugin: options.plugin ?? earlier?.choices.plugin ?? (hosting === "none" ? "none" : used),
    objective: earlier?.choices.objective ?? "",
    ignore: ignoresFor(survey, earlier?.choices.ignore),
  };
}

/** The configuration and the rules file. A rules file that a person has deleted is not written again. */
function writtenOnce(
  folder: Folder,
  proposal: Proposal,
  { hosting }: Choices,
  hasConfig: boolean,
  earlier: Manifest | null,
): Map<string, string> {
  const files = new Map<string, string>();
  if (!hasConfig) files.set(CONFIG_PATHS[0], configText(proposal, hosting !== "none"));
  const areOurs = !existsSync(join(folder.dir, RULES_FILE)) || (earlier && isUntouched(folder, earlier, RULES_FILE));
  if (!(earlier && hasConfig) && areOurs) files.set(RULES_FILE, rulesText(proposal));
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
