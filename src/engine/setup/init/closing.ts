// What `init` says last: its notes, and the steps that are left to the person.

import { join } from "node:path";
import { LIMITS } from "../../base/limits.ts";
import { formatBytes, listSome, oneLine } from "../../base/text/text.ts";
import { runsHere, sharesFolders } from "../../config/executor.ts";
import { CONFIG_PATHS } from "../../config/file/parse.ts";
import type { Config } from "../../config/schema.ts";
import { absentOf } from "../doctor/absent.ts";
import { has, type Survey } from "../pure/find/survey.ts";
import type { Step } from "../pure/installed/drift.ts";
import { type Choices, MANIFEST_PATH } from "../pure/installed/manifest.ts";
import { LONGEST_JOB_MINUTES, minutesNeeded, namedSecrets } from "../pure/installed/workflows.ts";
import type { Proof } from "../pure/proof.ts";
import type { Proposal } from "../pure/propose.ts";
import { describeGaps, describePatches, shellWord, stillNeeded, wrapped } from "../pure/report.ts";
import type { Folder } from "./folder.ts";
import { type InitTerminal, NO_LONGER_IGNORED, removesIgnores } from "./install.ts";

export interface Outcome {
  config: Config;
  choices: Choices;
  proposal: Proposal;
  proofs: Proof[];
  survey: Survey;
  steps: Step[];
  /** Every path that `init` manages, whether or not this run changed it. */
  written: string[];
  notes: string[];
  offersSeed: boolean;
  isFirst: boolean;
  /** Whether this run wrote the configuration. */
  isProposed: boolean;
  dryRun: boolean;
}

export async function sayWhatIsLeft(folder: Folder, terminal: InitTerminal, outcome: Outcome): Promise<void> {
  const { config, choices, proposal, steps, dryRun } = outcome;
  const isWhole = !outcome.survey.files.some(({ tracked }) => tracked);
  const uncommitted = isWhole ? [] : ((await folder.repo?.uncommitted()) ?? []);
  const changed = steps.filter((step) => "text" in step).map(({ path }) => folder.realNameOf(path));
  const dirty = uncommitted.filter(
    (path) => ![...outcome.written, ...changed].some((own) => own === path || own.startsWith(path)),
  );
  const notes = [
    ...outcome.notes,
    ...cautions(folder, outcome),
    dirty.length > 0 && `A task starts from a commit, so it leaves out the uncommitted ${listSome(dirty)}.`,
  ];
  for (const note of notes) if (note) terminal.say(`\n${wrapped("Note: ", note)}`);
  if (outcome.isProposed && proposal.gaps.length > 0) terminal.say(`\n${describeGaps(proposal)}`);
  if (dryRun)
    return terminal.say("\nNothing was written, no agent was asked and nothing was run, since this is a dry run.");
  if (!outcome.isFirst && changed.length === 0) return;

  const ignored = await folder.ignoredOf([...changed, ...outcome.written]);
  // An ignored AGENTS.md, or what it links to, may hold private notes beside our block.
  const hidden = ignored.filter((path) => outcome.written.includes(path) && path !== "AGENTS.md");
  const tops = placesOf(
    [...changed, ...outcome.written.filter((path) => outcome.isFirst || path === MANIFEST_PATH)]
      .filter((path) => !ignored.includes(path))
      .map((path) => path.replace(/^\.github\/.*/, ".github")),
  );
  const git = folder.subfolder ? `git -C ${folder.subfolder.replace(/[^/]+/g, "..")}` : "git";
  const commands = [
    isWhole ? `${git} add --all` : tops && `${git} add ${tops}`,
    hidden.length > 0 && `${git} add --force ${placesOf(hidden)}    # your .gitignore covers these`,
    `git commit -m "${outcome.isFirst ? "Set up" : "Refresh"} Loopwright"`,
    outcome.isFirst && `loopwright run --once --goal ${shellWord(proposal.objective || "What to achieve")}`,
  ];
  const lines = commands.filter(Boolean).map((command) => `  ${command}`);
  terminal.say(
    `\n${outcome.isFirst ? `Commit, and try a round ${runsHere(config) ? "on" : "from"} this machine` : "Commit and push"}:\n${lines.join("\n")}`,
  );
  if (!outcome.isFirst || choices.hosting === "none") return;
  const needed = stillNeeded(config, choices).map((step, index) => wrapped(`  ${index + 1}. `, step));
  terminal.say(`\nTo run from issues, push to GitHub's default branch, and then:\n${needed.join("\n")}`);
}

/** Shortens paths to Loopwright's own folders, and no further, since their parents may hold a person's local settings. */
const placesOf = (paths: string[]): string =>
  [...new Set(paths.map((path) => path.replace(/^(.*?\/loopwright(-\w+)?)\/.*/, "$1")))]
    .sort()
    .map(shellWord)
    .join(" ");

function cautions(
  { dir, host, subfolder }: Folder,
  { config, proposal, proofs, survey, steps, ...outcome }: Outcome,
): (string | false)[] {
  const absent = absentOf(config.sandbox.read, config, dir, host.env);
  const relative = config.sandbox.read.filter((path) => !/^[/~$]/.test(path));
  const kept = steps.filter(({ kind }) => kind === "edited" || kind === "theirs");
  const prepares =
    has(survey, join(subfolder, "prepare.py")) &&
    `${proposal.python === "uv" ? "uv run" : proposal.interpreter} prepare.py`;
  const notes: (string | false)[] = [
    kept.length > 0 &&
      "To get this version of a file that was kept, move yours away and run loopwright init --refresh.",
    removesIgnores(steps) && NO_LONGER_IGNORED,
    proofs.some((proof) => "usesWandb" in proof && proof.usesWandb) &&
      !namedSecrets(config).includes("WANDB_API_KEY") &&
      "The run logs to Weights & Biases. To give it your key, add WANDB_API_KEY to the evaluation's env.",
    minutesNeeded(config) > LONGEST_JOB_MINUTES &&
      "With these timeouts a round may outlast the 23 hours that a job can have.",
  ];
  if (!outcome.isFirst) return notes;
  return [
    ...notes,
    proposal.withheld.length > 0 &&
      `The agent wanted runs to see ${listSome(proposal.withheld.map((path) => oneLine(path, 200)))}, which only you can allow, under sandbox.read.`,
    outcome.isProposed &&
      proposal.isJudged &&
      proofs.some(({ kind }) => kind === "impossible" || kind === "failed" || kind === "too-slow") &&
      'The proposal is unproved. "loopwright init --prove" tries it again, on any machine.',
    survey.unread.length > 0 &&
      `init reads up to ${LIMITS.sources} sources of ${formatBytes(LIMITS.sourceBytes)} each, and left out ${listSome(survey.unread)}. If a run depends on that code, check ${CONFIG_PATHS[0]}.`,
    outcome.offersSeed &&
      proposal.seedPatches.length > 0 &&
      `The seed is fixed, so no gain could be confirmed on fresh seeds. "loopwright init --patch-seed" applies this:\n${describePatches(proposal.seedPatches)}`,
    absent.length > 0 &&
      `${listSome(absent)} is not on this machine. ${prepares ? `Run "${prepares}" once` : "Put the data"} where the rounds will run.`,
    relative.length > 0 &&
      (sharesFolders(config)
        ? `${listSome(relative)} stays out of git. On a runner, put it under kept/ in the repository's folder in ~/.cache/loopwright.`
        : `${listSome(relative)} stays out of git, and is not sent. Name a copy of the project that has it in executor.checkout.`),
    outcome.choices.hosting !== "none" &&
      outcome.choices.ignore.add.length > 0 &&
      `Too large or too local to commit, and now ignored: ${listSome(outcome.choices.ignore.add)}.`,
  ];
}
