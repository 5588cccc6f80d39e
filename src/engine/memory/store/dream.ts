import { messageOf } from "../../base/errors.ts";
import type { Files } from "../../ledger/layout.ts";
import { auditEntries, auditTask, type OpenTask, recommend } from "../pure/dream/audit.ts";
import type { TaskFacts } from "../pure/dream/harvest.ts";
import { DREAM, maintain } from "../pure/dream/maintain.ts";
import { applyReviewed, type Reviewed } from "../pure/dream/operations.ts";
import { type Inspection, nightOf, problemsOf, REPORT_FILE, renderReport } from "../pure/dream/report.ts";
import { isOverdue, NIGHTS_OFFERED } from "../pure/dream/study.ts";
import type { Change, Draft } from "../pure/entries/draft.ts";
import { describeStep } from "../pure/entries/render.ts";
import type { MemoryBranch } from "./branch.ts";
import { LedgerSet } from "./ledger-set.ts";

/** What the dream's agents made of the memory. */
export interface Study extends Inspection {
  /** False if it should be tried again, as after an outage. */
  done: boolean;
  refusals: string[];
  reviewed: Reviewed[];
  transcripts: Files;
}

export interface DreamInput {
  branch: MemoryBranch;
  webUrl: string | null;
  at: string;
  dryRun: boolean;
  /** The open pull requests, by task. */
  pulls: ReadonlyMap<string, OpenTask["pull"]>;
  skills: Inspection;
  drift: Inspection;
  /** Asks the agents, or says why there are none, or names the workflow in which they run. */
  study: ((draft: Draft, ledgerSet: LedgerSet, branch: MemoryBranch) => Promise<Study>) | string | { workflow: string };
}

export interface DreamResult {
  report: string;
  problems: number;
  /** Whether an agent should be started to look at what is new. */
  wantsStudy: boolean;
}

export const noStudy = (checked: string): Study => ({
  checked,
  problems: [],
  done: false,
  refusals: [],
  reviewed: [],
  transcripts: {},
});

/**
 * One night's pass. All that it does is one commit, so a dream that is killed has done nothing, and the next one
 * starts from the same bookmarks. Null if there is neither a task nor a memory.
 */
export async function dream(input: DreamInput): Promise<DreamResult | null> {
  const { branch, at, dryRun, pulls, skills, drift } = input;
  const preview = await branch.read(at, { inbox: true });
  const ledgerSet = await LedgerSet.open(branch.store, input.webUrl);
  if (branch.tip === null && ledgerSet.tips.length === 0) return null;

  const read = { ...preview.books.read };
  const fresh: TaskFacts[] = [];
  const open: OpenTask[] = [];
  const unreadable: string[] = [];
  for (const { task, sha, writtenMs } of ledgerSet.tips) {
    const pull = pulls.get(task) ?? null;
    const isNew = read[task]?.sha !== sha;
    if (!isNew && read[task]?.ended && !pull) continue;
    try {
      const facts = await ledgerSet.facts(task);
      if (facts && isNew) fresh.push(facts);
      if (facts && (pull || facts.task.status !== "done"))
        open.push({ ...facts, intent: await ledgerSet.intent(sha), writtenMs, pull });
    } catch (error) {
      unreadable.push(`The ledger of task ${task} could not be read. ${messageOf(error)}`);
    }
  }

  maintain(preview, fresh);
  const study = await studyOf(input, preview, ledgerSet);
  const findings = open.flatMap((task) => auditTask(task, at));
  const conclude = async (draft: Draft): Promise<DreamResult> => {
    const { books } = draft;
    const refusals = applyReviewed(draft, study.reviewed, ledgerSet.loaded);
    if (study.done) books.unstudied = false;
    // A second dream in one night reports the first one's changes too.
    const earlier = books.dreamt && nightOf(books.dreamt) === nightOf(at) ? books.dreamChanges : [];
    const stored = await Promise.all(earlier.map((number) => branch.change(number)));
    const changes = [...draft.changes, ...stored].filter((change): change is Change => change?.by === DREAM);
    books.dreamt = at;
    books.dreamChanges = changes.map(({ number }) => number);
    const night = {
      changes: changes.flatMap(linesOf),
      agent: { ...study, refusals: [...study.refusals, ...refusals] },
      entries: auditEntries(draft),
      tasks: { open: open.length, findings, unreadable },
      skills,
      drift,
      next: recommend(draft, open),
    };
    const report = renderReport(draft, night);
    books.dreamProblems = problemsOf(night);
    Object.assign(draft.attachments, study.transcripts, { [REPORT_FILE]: report });
    return { report, problems: books.dreamProblems, wantsStudy: books.unstudied && !isOverdue(draft) };
  };
  if (dryRun) return conclude(preview);
  return branch.update(at, `Record the dream of ${nightOf(at)}`, (draft) => {
    // Another dream may have been first, with a newer tip of some ledger.
    maintain(
      draft,
      fresh.filter(({ task }) => draft.books.read[task.id]?.sha === read[task.id]?.sha),
    );
    return conclude(draft);
  });
}

async function studyOf({ study, dryRun, branch }: DreamInput, draft: Draft, ledgerSet: LedgerSet): Promise<Study> {
  if (!draft.books.unstudied) return noStudy("Nothing is new, so no model was called.");
  if (typeof study === "string") return noStudy(study);
  if ("workflow" in study) {
    const { workflow } = study;
    if (!isOverdue(draft)) return noStudy(`What is new waits for an agent, in a run of ${workflow}.`);
    const problem = `No run of ${workflow} got an answer from the agent in ${NIGHTS_OFFERED} nights. Check its runs, then start it by hand.`;
    return { ...noStudy("The agent is asked again when something is new."), problems: [problem] };
  }
  return dryRun
    ? noStudy("A dry run calls no model. A real one would ask the agent.")
    : study(draft, ledgerSet, branch);
}

/** Promotions and removals come first. An entry that was added and promoted at once is listed once. */
function linesOf({ number, steps }: Change): string[] {
  const promoted = new Set(steps.filter(({ verb }) => verb === "promoted").map(({ id }) => id));
  return steps
    .filter(({ verb, id }) => verb !== "added" || !promoted.has(id))
    .sort((a, b) => Number(b.review !== undefined) - Number(a.review !== undefined))
    .map((step) => `Change ${number}: ${describeStep(step)}`);
}
