import { join } from "node:path";
import type { Checkout } from "../checkout/checkout.ts";
import { treeAt } from "../checkout/tree.ts";
import type { RoundSummary, Todo } from "../records/records.ts";
import { type LaneState, roundOf } from "../state/lane.ts";
import type { TaskState } from "../state/state.ts";
import { type Catalogue, readCatalogue } from "./catalogue.ts";
import type { BriefPart } from "./pure/brief.ts";
import { SPEC_BYTES, specData, specMarkdown, specPointers } from "./pure/pointers.ts";
import { type Focus, fitting, SKILL_BYTES, skillNotes, skillsText } from "./pure/select-skills.ts";
import { buildSpecIndex } from "./spec.ts";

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
export async function knowledgeParts(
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
