import type { Project } from "../checkout/project.ts";
import { editsBetween } from "../job/candidate.ts";
import type { FileEdit } from "../policy/classify.ts";
import { holdsEdits } from "../search/overwrite.ts";
import type { Entry, Evidence } from "./pure/entries/draft.ts";
import { MOST_RECALLED, type Query, rank } from "./pure/recall/recall.ts";

type Change = NonNullable<Evidence["change"]>;

/** Each look may fetch two commits, so the routes that rank below this many are left out unseen. */
const MOST_LOOKED_AT = 25;

/** Every round asks about the same few changes. */
const known = new WeakMap<Project, Map<string, FileEdit[]>>();

/** None if the remote no longer has the commit. */
async function editsOf(project: Project, { from, to }: Change): Promise<FileEdit[]> {
  const read = async () => {
    await project.snapshot(to);
    // A fetched commit has no history here, but still names its parent.
    const [text] = await project.git.read([to]);
    const parent = from ?? /^parent (\w+)$/m.exec(String(text))?.[1] ?? to;
    await project.snapshot(parent);
    return editsBetween(project.git, parent, to);
  };
  const cache = known.get(project) ?? new Map<string, FileEdit[]>();
  known.set(project, cache);
  const edits = cache.get(to) ?? (await read().catch(() => []));
  cache.set(to, edits);
  return edits;
}

async function isIn(project: Project, commit: string, { evidence }: Entry): Promise<boolean> {
  for (const { change } of evidence) {
    const edits = change ? await editsOf(project, change) : [];
    if (edits.length === 0) continue;
    const { files } = await project.snapshot(commit);
    const paths = edits.flatMap(({ path }) => (files.has(path) ? path : []));
    const texts = await project.git.read(paths.map((path) => files.get(path) ?? ""));
    if (holdsEdits(edits, new Map(paths.map((path, index) => [path, texts[index]?.toString() ?? null])))) return true;
  }
  return false;
}

/** The entries without the routes whose change `commit` has already. Files are compared, so a squash merge counts too. */
export async function notYetIn(project: Project, commit: string, entries: Entry[], query: Query): Promise<Entry[]> {
  // A lender's commits are in another repository.
  const routes = rank(entries, query).filter(
    ({ kind, lender, evidence }) => kind === "route" && !lender && evidence.some(({ change }) => change),
  );
  const open: Entry[] = [];
  for (const route of routes.slice(0, MOST_LOOKED_AT))
    if (open.length < MOST_RECALLED && !(await isIn(project, commit, route))) open.push(route);
  return entries.filter((entry) => !routes.includes(entry) || open.includes(entry));
}
