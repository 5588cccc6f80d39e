import { Document, isMap, isScalar, visit } from "yaml";
import { SCHEMA_PATH } from "../config/json-schema.ts";
import { InputError } from "../errors.ts";
import { oneLine } from "../text/inert.ts";
import type { Proposal } from "./propose.ts";

const REMARKS: Record<string, string> = {
  mode: "builds until the evaluation runs, then improves",
  driver: "auto takes the first agent that is installed and signed in",
  edit: "everything else is protected",
  timeout: "for each command. After a change, run loopwright init --refresh",
  read: "the sandbox hides home folders and untracked files, but for these",
  write: "caches that last from run to run",
};

export const isJudged = ({ run, score, guards }: Proposal): boolean => Boolean(run || score || guards.length > 0);

const some = <Item>(items: Item[]): Item[] | undefined => (items.length > 0 ? items : undefined);

export function configText(proposal: Proposal): string {
  const { edit, run, score, metric, direction, guards, timeout, gpus, env, read, write } = proposal;
  if (metric && !run && !score) throw new InputError(`No command was found that prints ${metric}. Name it with --run.`);
  if (metric && !direction) {
    throw new InputError(`The name ${metric} does not say which way is better. Add --direction minimize or maximize.`);
  }
  const evaluation = {
    ...{ edit, run: run || undefined, score: score || undefined, metric: metric || undefined, direction },
    ...{ guards: some(guards), timeout, gpus: gpus || undefined, env: some(env) },
  };
  const document = new Document({
    version: 1,
    mode: proposal.mode === "build" ? "build" : undefined,
    agent: { driver: proposal.agent, command: proposal.agentCommand || undefined },
    setup: proposal.setup || undefined,
    evaluations: isJudged(proposal) ? { default: evaluation } : undefined,
    budget: proposal.budget,
    "runs-on": proposal.runsOn,
    sandbox: some([...read, ...write]) && { read: some(read), write: some(write) },
    policy: { mode: proposal.policy },
    "skill-pack": proposal.skillPack || undefined,
  });
  visit(document, {
    Pair(_, { key, value }, parents) {
      const name = isScalar(key) ? String(key.value) : "";
      if (isMap(value) || typeof value !== "object" || !value) return;
      const isRemarked = name !== "mode" ? name !== "driver" || proposal.agent === "auto" : parents.length === 2;
      Object.assign(value, {
        flow: name !== "guards",
        comment: REMARKS[name] && isRemarked ? ` ${REMARKS[name]}` : undefined,
      });
    },
  });
  const about = isJudged(proposal)
    ? " Loopwright's settings. This file is yours: init never rewrites it."
    : " Loopwright's settings. With no evaluations here, each task gets an agent-written evaluator for you to approve.";
  // An editor reads the path from this file's folder.
  document.commentBefore = ` yaml-language-server: $schema=${SCHEMA_PATH.replace(".github", ".")}\n${about}`;
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

export function rulesText({ rules, constraints, quirks }: Proposal): string {
  const section = (title: string, items: string[]) =>
    items.length > 0 ? `${title}\n\n${items.map((item) => `- ${oneLine(item, 2000)}\n`).join("")}` : "";
  return [
    section("# Non-negotiable rules", [
      ...rules,
      "Do not weaken or fake how the result is computed, and do not train on the data that it is computed from.",
      "Do not search for a lucky seed. Where the code reads `LOOPWRIGHT_SEED`, leave that in.",
    ]),
    section("## Constraints", constraints),
    section("## Quirks of this project", quirks),
  ]
    .filter(Boolean)
    .join("\n");
}
