import { join } from "node:path";
import { readSkill } from "../base/system/host.ts";
import { plural, visible } from "../base/text/text.ts";
import type { Checkout } from "../checkout/checkout.ts";
import { treeAt } from "../checkout/tree.ts";
import { RULES_FILE } from "../config/globs.ts";
import { POLICY_FILE, policyNote, policyText } from "../policy/decide.ts";
import type { RoundSummary, Todo } from "../records/records.ts";
import { hasOtherLanes, type LaneState, phaseOf, roundOf, startsPivot, type TaskState } from "../state/state.ts";
import { type Catalogue, readCatalogue } from "./catalogue.ts";
import { type Brief, type BriefPart, buildBrief } from "./pure/brief.ts";
import { othersTrying } from "./pure/lanes.ts";
import { SPEC_BYTES, specData, specMarkdown, specPointers } from "./pure/pointers.ts";
import { type Focus, fitting, SKILL_BYTES, skillNotes, skillsText } from "./pure/select-skills.ts";
import { buildSpecIndex } from "./spec.ts";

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

/** What a brief is written from. */
export interface Briefed {
  checkout: Checkout;
  task: LaneState;
  intent: string;
  history: RoundSummary[];
}

const MISSES_IN_A_PLATEAU = 4;

/** A base commit never changes, so a job reads its skills once. */
const catalogues = new WeakMap<Checkout, { key: string; catalogue: Catalogue }>();

/**
 * The brief's skills and spec pointers. Skills are instructions, so they come from the pinned base commit. Pointers
 * must be true of the files that the agent sees, so they come from the incumbent.
 */
async function knowledgeParts(
  { checkout, task, intent }: Briefed,
  todo: Todo | null,
  own: BriefPart[],
): Promise<BriefPart[]> {
  const { skills } = await catalogueOf(checkout, task);
  const cacheFile = join(checkout.slot.dir, "spec-outlines.json");
  const index = await buildSpecIndex(await treeAt(checkout.project, task.branch.head), task.settings.spec, cacheFile);
  // A job's essential parts say what it is about, such as the crash that a repair is for.
  const asked = [todo?.text, ...own.map(({ essential, body }) => (essential ? body : ""))].join("\n");
  const focus = focusOf(task, intent, asked);
  const outline = { "spec-index.md": specMarkdown(index), "spec-index.json": JSON.stringify(specData(index)) };
  return [
    {
      title: "Skills",
      body: skillsText(skills, fitting(skills, focus, roundOf(task) - 1)),
      maxBytes: SKILL_BYTES,
      notes: skillNotes(skills),
    },
    {
      title: "The project's documents",
      body: specPointers(index, focus),
      maxBytes: SPEC_BYTES,
      notes: index.documents.length > 0 ? outline : {},
    },
  ];
}

async function catalogueOf(checkout: Checkout, { base, settings }: TaskState): Promise<Catalogue> {
  const key = `${base.sha} ${settings.skillPack}`;
  const known = catalogues.get(checkout);
  if (known?.key === key) return known.catalogue;
  const catalogue = await readCatalogue(await treeAt(checkout.project, base.sha), settings.skillPack);
  for (const problem of catalogue.problems) checkout.context.observer.notice(`A skill is left out. ${problem}`);
  catalogues.set(checkout, { key, catalogue });
  return catalogue;
}

/** What is asked now outranks what has just gone wrong, and that outranks the standing goal. Logs only choose; they are never quoted. */
function focusOf({ steering, progress }: TaskState, intent: string, asked: string): Focus {
  const latest = progress.recent.slice(-MISSES_IN_A_PLATEAU);
  const stalled = latest.length === MISSES_IN_A_PLATEAU && latest.every(({ verdict }) => verdict !== "kept");
  return [
    { text: [asked, ...steering.guidance.map(({ text }) => text)].join("\n"), weight: 6 },
    {
      text:
        progress.lastFailure && progress.lastFailure.round === latest.at(-1)?.number
          ? `${latest.at(-1)?.verdict}\n${progress.lastFailure.log}`
          : "",
      weight: 4,
    },
    { text: stalled ? "plateau" : "", weight: 3 },
    { text: intent, weight: 2 },
    { text: latest.map((row) => row.idea).join("\n"), weight: 1 },
  ];
}

/** What the other lanes are trying. Agents that start together cannot know that yet, so each is given another angle. */
export function laneParts(task: LaneState, hasIdea: boolean): BriefPart[] {
  if (!hasOtherLanes(task)) return [];
  const [method = "", list = ""] = readSkill("lanes").split(/\n+(?=- )(.*)/s);
  const angles = list.split("\n").map((line) => line.slice(2));
  const angle = hasIdea
    ? ""
    : `Unless guidance says otherwise, look first at ${angles[(roundOf(task) - 1) % angles.length]}`;
  const body = [method, angle, othersTrying(task).join("\n")].filter(Boolean).join("\n\n");
  return [{ title: "Other lanes", body, maxBytes: 3600 }];
}
