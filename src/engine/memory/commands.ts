import { InputError } from "../base/errors.ts";
import type { Remote } from "../base/git/git.ts";
import type { Observer } from "../base/system/host.ts";
import { oneLine } from "../base/text/text.ts";
import { Project } from "../checkout/project.ts";
import { hiddenPaths } from "../config/globs.ts";
import { intentOfText } from "../config/intent/intent.ts";
import { freezeSettings } from "../config/settings.ts";
import type { LocalRepository } from "../local/repository.ts";
import { MEMORY_BRANCH } from "../records/refs.ts";
import type { MemoryCommand } from "../task/steering/hear.ts";
import { notYetIn } from "./in-code.ts";
import { lookAtProject } from "./inspect.ts";
import { entryCalled, forget, once, promote, remember, rollBack, type Writer } from "./pure/commands.ts";
import { whyNoAgent } from "./pure/dream/study.ts";
import type { Draft, Entry } from "./pure/entries/draft.ts";
import { describeExpiry } from "./pure/entries/expiry.ts";
import { asPlainText, KIND_LABELS, renderChange, renderEntry } from "./pure/entries/render.ts";
import { MEMORY_BYTES, recall } from "./pure/recall/recall.ts";
import { readRecallable } from "./recall.ts";
import { MemoryBranch } from "./store/branch.ts";
import { dream } from "./store/dream.ts";
import { studyAt } from "./study.ts";

const CHANGES_SHOWN = 10;
const PLACES: Record<Entry["place"], string> = {
  active: "ACTIVE.md",
  learnings: "LEARNINGS.md",
  inbox: "Inbox, which no brief sees",
};
const NO_CHANGE = "The memory has no recorded change yet.";
const VERBS = { remember, forget, promote };
export type MemoryVerb = keyof typeof VERBS;

const now = (): string => new Date().toISOString();

/** Applies a writer's `/loop remember` or `/loop forget`, once for each key. The reply is plain text. */
export function applyMemoryCommand(remote: Remote, { verb, text, by, key, url }: MemoryCommand): Promise<string> {
  const [command, subject] = verb === "remember" ? [remember, "Remember an entry"] : [forget, "Archive an entry"];
  return new MemoryBranch(remote).update(now(), subject, (draft) =>
    once(draft, key, () => command(draft, text, { by, url: url || undefined })),
  );
}

/** The memory of local tasks, or of the tasks on a git remote. */
export async function memoryOf(repo: LocalRepository, remote: string | undefined): Promise<MemoryBranch> {
  if (remote === undefined) return new MemoryBranch(repo.remote);
  const names = await repo.git.lines(["remote"]);
  if (names.includes(remote)) return new MemoryBranch(await repo.remoteOf({ remoteName: remote }));
  const fix = names.length > 0 ? `Choose from: ${names.join(", ")}.` : "Leave out --remote.";
  throw new InputError(`There is no remote "${remote}". ${fix}`);
}

/** The person who works in this repository, by the name that their commits have. */
export async function writerAt(repo: LocalRepository): Promise<Writer> {
  const name = await repo.inWorkTree(["config", "user.name"]);
  return { by: oneLine(name, 100) || repo.host.env.USER || "a person" };
}

export async function listEntries(branch: MemoryBranch, asJson: boolean): Promise<string> {
  const draft = await branch.read(now(), { inbox: true });
  if (asJson) return JSON.stringify({ dreamt: draft.books.dreamt, entries: draft.entries }, null, 2);
  if (draft.entries.length === 0)
    return `${MEMORY_BRANCH} is empty. Add to it with "loopwright memory add", or run "loopwright dream" after a task.`;
  const lines = (["active", "learnings", "inbox"] as const).flatMap((place) => {
    const label = (entry: Entry) => (place === "active" ? `(${describeExpiry(entry)})` : `${KIND_LABELS[entry.kind]}:`);
    const rows = draft.in(place).map((entry) => `  ${entry.id}  ${label(entry)} ${oneLine(entry.text, 160)}`);
    return rows.length > 0 ? [PLACES[place], ...rows] : [];
  });
  return lines.join("\n");
}

export async function showEntry(branch: MemoryBranch, id: string): Promise<string> {
  const entry = entryCalled(await branch.read(now(), { inbox: true }), id);
  return `${PLACES[entry.place]}\n${asPlainText(renderEntry({ ...entry, written: undefined }))}`;
}

/** What a task with this goal would be given. */
export async function previewRecall(
  branch: MemoryBranch,
  repo: LocalRepository,
  observer: Observer,
  goal: string,
): Promise<string> {
  const intent = intentOfText(goal);
  const { sha: head } = await repo.head();
  const config = await repo.config(head);
  const { memory, evaluation, agent } = freezeSettings(config, intent.evaluation);
  const entries = await readRecallable(branch.remote, memory, repo.host, observer);
  const text = [intent.text, evaluation.metric, ...Object.keys(agent.tune?.parameters ?? {})].join("\n");
  const query = { text, metric: evaluation.metric ?? null, tried: [] };
  const project = new Project(repo.remote, repo.dir, hiddenPaths(evaluation));
  return (
    recall(await notYetIn(project, head, entries, query), query, MEMORY_BYTES).text || "Nothing in the memory fits."
  );
}

export const applyVerb = (branch: MemoryBranch, verb: MemoryVerb, text: string, writer: Writer): Promise<string> =>
  branch.update(now(), `Apply a writer's ${verb}`, (draft) => VERBS[verb](draft, text, writer));

/** A hand edit is in the draft's changes until the next write records it on the branch. */
const changeNumbered = async (number: number, { changes }: Draft, branch: MemoryBranch) =>
  changes.find((change) => change.number === number) ?? branch.change(number);

export async function latestChanges(branch: MemoryBranch): Promise<string> {
  const draft = await branch.read(now(), { inbox: true });
  const latest = draft.books.changes;
  const texts: string[] = [];
  for (let number = Math.max(1, latest - CHANGES_SHOWN + 1); number <= latest; number++) {
    const change = await changeNumbered(number, draft, branch);
    if (change) texts.push(asPlainText(renderChange(change)));
  }
  return texts.join("").trim() || NO_CHANGE;
}

/** Undoes a change, by default the latest, for all its entries or for one. */
export function undoChange(branch: MemoryBranch, writer: Writer, wanted?: number, entry?: string): Promise<string> {
  let number = wanted;
  return branch.update(now(), "Roll a change back", async (draft) => {
    const latest = draft.books.changes;
    // The number is fixed on the first try, so that losing a race cannot undo somebody else's change.
    number ??= latest;
    const change = await changeNumbered(number, draft, branch);
    if (change) return rollBack(draft, change, entry, writer);
    throw new InputError(
      latest === 0 ? NO_CHANGE : `There is no change ${number}. The latest is ${latest}: see "loopwright memory log".`,
    );
  });
}

/** The project is the person's `HEAD`, whichever memory is tended. GitHub's API is not asked, so no issue is written. */
export async function dreamByHand(
  branch: MemoryBranch,
  repo: LocalRepository,
  observer: Observer,
  signal: AbortSignal,
  dryRun: boolean,
): Promise<string> {
  const { project, skills, drift } = await lookAtProject(async () => {
    const base = await repo.head();
    return { git: repo.git, base, config: await repo.config(base.sha) };
  });
  if (project?.config.memory.enabled === false)
    throw new InputError("memory.enabled is false. Remove that line to dream.");

  const study = studyAt({ remote: repo.remote, context: { host: repo.host, observer, signal } });
  const noAgent = whyNoAgent(project?.config ?? null);
  const page = /^https?:/.test(branch.remote.url) ? new URL(branch.remote.url) : null;
  const dreamt = await dream({
    branch,
    webUrl: page && page.origin + page.pathname.replace(/(\.git)?\/?$/, ""),
    at: now(),
    dryRun,
    pulls: new Map(),
    skills,
    drift,
    study: project && !noAgent ? study(project) : String(noAgent),
  });
  if (!dreamt) return "There is no task and no memory yet, so there is nothing to dream of.";
  return asPlainText(dreamt.report).trimEnd() + (dryRun ? "\n\nThis was a dry run. Nothing was written." : "");
}
