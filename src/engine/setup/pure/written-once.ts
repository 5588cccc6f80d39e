import { Document, isNode, isPair, isScalar, isSeq, visit } from "yaml";
import { InputError } from "../../base/errors.ts";
import { present } from "../../base/text/blocks.ts";
import { oneLine } from "../../base/text/text.ts";
import { runsHere } from "../../config/executor.ts";
import { SCHEMA_PATH } from "../../config/file/json-schema.ts";
import type { Proposal } from "./propose.ts";

const REMARKS: Record<string, string> = {
  mode: "builds until the evaluation runs, then improves",
  "agent.driver=auto": "auto takes the first agent that is installed and signed in",
  edit: "everything else is protected",
  timeout: "for each command. After a change, run loopwright init --refresh",
  limits: "a run that takes longer than this share of the baseline's time is not kept",
  "executor.args": "options for sbatch, such as --account=lab or --mem=32G",
  "setup-inputs": "setup runs again when these or the dependency files change",
  "sandbox.read": "the sandbox hides home folders and untracked files, but for these",
  "sandbox.copy": "each run saves into a private copy, so your own files stay as they are",
  "sandbox.write": "caches that last from run to run",
};

/** Under this limit a candidate cannot win by training for longer. */
export const TIME_LIMIT = { "measured.seconds": { max: "150%" } };

/** A project that is still to be built has no time to compare with, and one that is judged by its time needs no limit. */
export const limitsTime = ({ run, metric, mode }: Proposal): boolean =>
  run !== "" && metric !== "" && mode === "improve" && !(metric in TIME_LIMIT);

const some = <Item>(items: Item[]): Item[] | undefined => (items.length > 0 ? items : undefined);

function evaluationOf(proposal: Proposal) {
  return {
    edit: proposal.edit,
    run: proposal.run || undefined,
    score: proposal.score || undefined,
    metric: proposal.metric || undefined,
    direction: proposal.direction,
    read: proposal.reading,
    curves: some(proposal.curves),
    limits: limitsTime(proposal) ? TIME_LIMIT : undefined,
    guards: some(proposal.guards),
    timeout: proposal.timeout,
    gpus: runsHere(proposal) ? proposal.gpus || undefined : proposal.gpus,
    env: some(proposal.env),
  };
}

/** `hasSchema` says whether the JSON Schema is written beside it. */
export function configText(proposal: Proposal, hasSchema = true): string {
  const { metric, direction, read, copy, write, isJudged, gaps } = proposal;
  if (metric && !direction) {
    throw new InputError(`The name ${metric} does not say which way is better. Add --direction minimize or maximize.`);
  }
  const text = yamlOf({
    version: 1,
    mode: proposal.mode === "build" ? "build" : undefined,
    agent: { driver: proposal.agent, command: proposal.agentCommand || undefined },
    setup: proposal.setup || undefined,
    "setup-inputs": some(proposal.setupInputs),
    evaluations: isJudged ? { default: evaluationOf(proposal) } : undefined,
    budget: proposal.budget,
    "runs-on": proposal.runsOn,
    executor: proposal.executor,
    sandbox: some([...read, ...copy, ...write]) && { read: some(read), copy: some(copy), write: some(write) },
    policy: { mode: proposal.policy },
    "skill-pack": proposal.skillPack || undefined,
  });
  const top = [
    // An editor reads the path from this file's folder.
    hasSchema && `yaml-language-server: $schema=${SCHEMA_PATH.replace(".github", ".")}`,
    isJudged
      ? "Loopwright's settings. This file is yours to edit."
      : "Loopwright's settings. With no evaluations here, each task gets an agent-written evaluator for you to approve.",
  ];
  const known = { ...evaluationOf(proposal), edit: gaps.includes("edit") ? undefined : proposal.edit };
  const draft =
    !isJudged && gaps.length > 0 && (known.edit ?? known.run)
      ? `\n${commented(`Add ${gaps.join(", ")} to this, and take the marks away:\n${yamlOf({ evaluations: { default: known } })}`)}`
      : "";
  return `${commented(top.filter(Boolean).join("\n"))}\n${text}${draft}`;
}

const commented = (text: string): string => `${text.trimEnd().replace(/^/gm, "# ")}\n`;

function yamlOf(settings: object): string {
  const document = new Document(settings);
  visit(document, {
    Pair(_, { key, value }, parents) {
      if (!isScalar(key) || !isNode(value)) return;
      const place = parents.flatMap((parent) => (isPair(parent) ? [String(parent.key)] : []));
      const path = [...place, String(key.value)].join(".").replace("evaluations.default.", "");
      if (isSeq(value) || path === "limits") Object.assign(value, { flow: path !== "guards" });
      const remark = REMARKS[isScalar(value) && path === "agent.driver" ? `${path}=${value.value}` : path];
      if (remark) value.comment = ` ${remark}`;
    },
  });
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

export function rulesText({ rules, constraints, quirks }: Proposal): string {
  const section = (title: string, items: string[]) =>
    items.length > 0 ? `${title}\n\n${items.map((item) => `- ${oneLine(item, 2000)}\n`).join("")}` : "";
  return present(
    section("# Non-negotiable rules", [
      ...rules,
      "Do not weaken or fake how the result is computed, and do not train on the data that it is computed from.",
      "Do not search for a lucky seed. Where the code reads `LOOPWRIGHT_SEED`, leave that in.",
    ]),
    section("## Constraints", constraints),
    section("## Quirks of this project", quirks),
  ).join("\n");
}
