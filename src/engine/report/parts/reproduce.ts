import { present, section, sentences } from "../../base/text/blocks.ts";
import {
  byteLength,
  code,
  fenced,
  formatEstimate,
  formatMetric,
  inline,
  listSome,
  shellQuoted,
} from "../../base/text/text.ts";
import { passedOf, planChecks } from "../../records/measurement.ts";
import { experimentBranch } from "../../records/refs.ts";
import { claimOf, seedFor, standingOf, type TaskState } from "../../state/state.ts";
import { holdsChange } from "./changes.ts";

const MAX_SCRIPT_BYTES = 4000;

/** Commands to paste into a shell in a clone, which measure the result again on the seeds behind its number. */
export function reproduceSection(task: TaskState): string {
  const standing = standingOf(task);
  if (!standing || !holdsChange(task)) return "";
  const { id, search, settings } = task;
  const { metric, env } = settings.evaluation;
  const claim = search.ending ? null : claimOf(task);
  const runs = claim ? claim.seeds + claim.failures : 0;
  const seeds = claim
    ? Array.from({ length: runs }, (_, index) => seedFor(id, "claim", search.claimRuns - runs + index))
    : [standing.seed];
  const outcome =
    metric && claim
      ? `${inline(metric)} ${runs > 1 ? "averaged" : "was"} ${formatEstimate(claim.result)}`
      : metric && standing.metric !== null
        ? `${inline(metric)} was ${formatMetric(standing.metric)}`
        : passedOf(standing);
  const script = scriptFor(task, seeds);
  const block = fenced(script, "sh");
  // The script is shown only if it needs no cutting or cleaning, since either would change what it does.
  const intact = byteLength(script) <= MAX_SCRIPT_BYTES && block.includes(script);
  const { gpus, cpu } = standing.testbed;
  return section(
    "Reproduce it",
    intact
      ? block
      : `Run the evaluation ${code(settings.evaluationName)} on commit ${task.branch.head}, with \`LOOPWRIGHT_SEED\` set to ${seeds.join(", ")}.`,
    sentences(
      `On ${inline(gpus[0] ?? cpu, 100)}, ${outcome}.`,
      claim &&
        search.origin &&
        search.pushes.length === 0 &&
        `With the baseline's commit, ${search.origin.commit}, it was ${formatEstimate(claim.baseline)}.`,
      env.length > 0 && `Set ${listSome(env.map(code), 5)} first.`,
      "This runs the agent's code outside the sandbox, so read the changes first.",
    ),
  );
}

function scriptFor({ id, issue, settings, branch }: TaskState, seeds: number[]): string {
  const kinds = ["precondition", "run", "score", ...(settings.evaluation.metric ? [] : ["guard"])];
  const commands = planChecks(settings.evaluation)
    .filter(({ kind }) => kinds.includes(kind))
    .map(({ name }) => `  LOOPWRIGHT_SEED=$seed sh -c ${shellQuoted(name.trim())}`);
  return present(
    issue !== null && `git fetch origin ${experimentBranch(id)}`,
    `git switch --detach ${branch.head}`,
    settings.setup && `sh -c ${shellQuoted(settings.setup.trim())}`,
    commands.length > 0 && `for seed in ${seeds.join(" ")}; do\n${commands.join(" &&\n")}\ndone`,
  ).join(" &&\n");
}
