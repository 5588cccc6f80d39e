import { readSkill } from "../base/system/skills.ts";
import { plural } from "../base/text/cut.ts";
import { visible } from "../base/text/inert.ts";
import { RULES_FILE } from "../config/globs.ts";
import { POLICY_FILE, policyNote, policyText } from "../policy/describe.ts";
import type { Todo } from "../records/records.ts";
import { phaseOf, startsPivot } from "../state/ladder.ts";
import type { LaneState } from "../state/lane.ts";
import { type Briefed, knowledgeParts } from "./for-brief.ts";
import { type Brief, type BriefPart, buildBrief } from "./pure/brief.ts";

/** The brief for one of a round's jobs. `method` names the skill that opens it, and `own` are that job's own parts. */
export async function briefFor(
  subject: Briefed,
  method: string,
  todo: Todo | null,
  own: BriefPart[] = [],
): Promise<Brief> {
  const { task, intent, history } = subject;
  const policy = { title: "Policy", body: policyText(task), maxBytes: 900, notes: { [POLICY_FILE]: policyNote(task) } };
  const parts: BriefPart[] = [...own, policy, ...(await knowledgeParts(subject, todo, own))];
  return buildBrief({
    method: readSkill(method),
    rules: await rulesOf(subject),
    intent,
    task,
    history,
    todo,
    parts,
  });
}

/** As they were when the task started. */
export async function rulesOf({ checkout: { project }, task }: Briefed): Promise<string> {
  const id = (await project.snapshot(task.base.sha)).files.get(RULES_FILE);
  return id ? visible(String((await project.git.read([id]))[0])) : "";
}

/** What the ladder has to say to a proposing agent. */
export function ladderParts(task: LaneState): BriefPart[] {
  const phase = phaseOf(task);
  const { dry, refresh } = task.ladder;
  const plan = {
    title: "Your plan",
    body: task.queue.todos.some(({ source }) => source === "plan") ? (refresh?.summary ?? "") : "",
    maxBytes: 1000,
  };
  if (phase !== "refining" && phase !== "pivoting") return [plan];
  const step =
    phase === "refining"
      ? ""
      : startsPivot(task)
        ? " Pivot now."
        : " You have pivoted, so follow the new direction up.";
  const body = `Nothing has been kept in ${plural(dry, "round")}.${step}\n\n${readSkill(phase === "refining" ? "refine" : "pivot")}`;
  return [{ title: phase === "refining" ? "Refine" : "Pivot", body, maxBytes: 1100 }, plan];
}
