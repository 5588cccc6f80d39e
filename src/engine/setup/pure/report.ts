import { present } from "../../base/text/blocks.ts";
import { formatUsd, listSome, plural, shellQuoted } from "../../base/text/text.ts";
import { DRIVER_FACTS, driverOf } from "../../config/agent.ts";
import { runsHere } from "../../config/executor.ts";
import { DEFAULT_USD } from "../../config/limits.ts";
import type { Config } from "../../config/schema.ts";
import { spellRead } from "../../reading/choices.ts";
import { describeExecutor } from "./find/executor.ts";
import type { SeedPatch } from "./find/seed.ts";
import type { Step } from "./installed/drift.ts";
import { ACTION_FOLDER, type Choices } from "./installed/manifest.ts";
import { isShared } from "./installed/marked-block.ts";
import { namedSecrets } from "./installed/workflows.ts";
import type { Gap, Proposal } from "./propose.ts";
import { limitsTime, TIME_LIMIT } from "./written-once.ts";

/** Breaks `text` between words to fit a narrow terminal, in line with the end of `lead`. Its own lines stay. */
export function wrapped(lead: string, text: string, width = 79): string {
  const line = new RegExp(`(?!.{0,${width - lead.length}}$)(.{1,${width - lead.length}}) `, "g");
  const [first = "", ...others] = text.split("\n");
  return lead + [first.replace(line, "$1\n"), ...others].join("\n").replaceAll("\n", `\n${" ".repeat(lead.length)}`);
}

export const table = (rows: [string, string | false | undefined][]): string =>
  rows.flatMap(([name, value]) => (value ? [wrapped(`${name.padEnd(10)} `, value, 72)] : [])).join("\n");

const SEEDS: Record<Proposal["seed"], string> = {
  passed: "passed on the command line",
  read: "the code reads LOOPWRIGHT_SEED",
  fixed: "fixed in the code, unless it is patched",
  unknown: "no way to pass one was found",
};

export function describeProposal(proposal: Proposal, { hosting, action, plugin }: Choices): string {
  const { metric, direction, gpus, guards, rules, constraints } = proposal;
  const { rounds, hours, usd } = proposal.budget;
  const judged = proposal.isJudged;
  return table([
    ["Objective", proposal.objective],
    ["Mode", proposal.mode === "build" && "build, since the project is not complete yet"],
    ["Judged by", !judged && "an evaluator that an agent drafts and you approve"],
    ["Setup", proposal.setup],
    ["Run", proposal.run],
    ["Score", proposal.score],
    ["Checks", listSome(guards, 2)],
    ["Metric", metric && `${metric}, ${direction}`],
    ["Read", proposal.reading && spellRead(proposal.reading)],
    ["Curves", listSome(proposal.curves)],
    ["Limit", judged && limitsTime(proposal) && `${TIME_LIMIT["measured.seconds"].max} of the baseline's time`],
    [
      "Editable",
      (judged || (proposal.mode === "improve" && !proposal.gaps.includes("edit"))) && listSome(proposal.edit, 8),
    ],
    ["Seed", proposal.run && proposal.mode === "improve" && SEEDS[proposal.seed]],
    ["Timeout", judged && proposal.timeout],
    ["Runner", `${proposal.runsOn.join(", ")}${gpus && runsHere(proposal) ? ` (${plural(gpus, "GPU")} a run)` : ""}`],
    ["Executor", proposal.executor && describeExecutor(proposal.executor, gpus)],
    ["Data", listSome(proposal.read)],
    ["Copied", listSome(proposal.copy)],
    ["Caches", listSome(proposal.write)],
    ["Secrets", listSome(proposal.env)],
    ["Agent", proposal.agent],
    [
      "Budget",
      `${plural(rounds, "round")}, ${plural(hours, "hour")}, ${usd ? formatUsd(usd) : `${formatUsd(DEFAULT_USD)} where the agent is metered (change it with --usd)`}`,
    ],
    ["Policy", proposal.policy],
    ["Rules", rules.length + constraints.length > 0 && `${rules.length + constraints.length} of this project's own`],
    ["Hosting", hosting === "none" ? hosting : `${hosting}, with ${action ?? "the action copied into the repository"}`],
    ["Plugin", plugin !== "none" && plugin],
  ]);
}

const GAPS: Record<Gap, [string, string]> = {
  run: ["--run COMMAND", "which command runs one experiment"],
  metric: ["--metric NAME", "which number judges it"],
  direction: ["--direction WAY", "whether to minimize or maximize that number"],
  edit: ["--edit FILES", "which files the agent may change"],
};

export function describeGaps({ gaps, isJudged, metric }: Proposal): string {
  const lines = gaps.map((gap) => `  ${GAPS[gap][0].padEnd(17)}${GAPS[gap][1]}`);
  const meanwhile = !isJudged
    ? "an agent drafts an evaluator for each task"
    : metric
      ? "all but the benchmarks, scorers and tests is editable"
      : "a task is done as soon as its command succeeds";
  const advice = wrapped("", `Run it again with these flags: it keeps your earlier ones. Until then, ${meanwhile}.`);
  return ["init could not tell:", ...lines, advice].join("\n");
}

export const describePatches = (patches: SeedPatch[]): string =>
  patches.flatMap(({ path, shown }) => [path, ...shown]).join("\n");

/** The folders whose many files are one thing to a person. */
const FOLDERS = new RegExp(`^(${ACTION_FOLDER}|\\.claude/commands/loopwright|\\.agents/skills)/.*`);

const PLANNED = { added: "add", created: "create", updated: "update", removed: "remove" };

export function describeSteps(steps: Step[], dryRun: boolean): string {
  const lines = steps.map(({ kind, path }) => {
    const name = isShared(path) ? `${path} (the marked block)` : path;
    if (kind === "edited") return `kept     ${name}, which you have edited`;
    if (kind === "theirs") return `kept     ${name}, which is your own`;
    const folder = FOLDERS.exec(path)?.[1];
    const isMixed = folder && steps.some((other) => other.kind !== kind && other.path.startsWith(`${folder}/`));
    const done = isMixed ? "updated" : kind === "created" && isShared(path) ? "added" : kind;
    return `${(dryRun ? PLANNED[done] : done).padEnd(8)} ${name.replace(FOLDERS, "$1/")}`;
  });
  return [...new Set(lines)].join("\n");
}

export const shellWord = (word: string): string => (/^[\w./@=-]+$/.test(word) ? word : shellQuoted(word));

/** What `init` cannot do for the person, on GitHub's side. */
export function stillNeeded(config: Config, { hosting }: Choices): string[] {
  const driver = driverOf(config.agent);
  const keys = (driver === "auto" ? (["claude", "codex", "gemini"] as const) : [driver]).flatMap((name): string[] =>
    DRIVER_FACTS[name].keys.filter((key) => /^(ANTHROPIC|OPENAI|GEMINI|CURSOR)_API_KEY$/.test(key)),
  );
  const key = keys.length > 1 ? `one of ${keys.join(", ")}` : keys.join("");
  const secrets = [key, ...namedSecrets(config)].filter(Boolean);
  return present(
    `Register a Linux runner labelled ${config["runs-on"].join(", ")} (Settings > Actions > Runners). Check it with: loopwright doctor`,
    secrets.length > 0 && `Add the secrets (gh secret set NAME): ${secrets.join("; ")}`,
    hosting === "workflow"
      ? 'Tick "Allow GitHub Actions to create and approve pull requests" (Settings > Actions > General)'
      : "Install your GitHub App on the repository, and host it with: loopwright serve",
    "Exempt the branches loopwright/**/* from any ruleset (Settings > Rules)",
    `Create the label: gh label create ${shellWord(config.label)}`,
    "Once this is pushed, try the whole way with no model: loopwright doctor --live",
    `Open an issue with the "Research task" form, or label one "${config.label}"`,
  );
}
