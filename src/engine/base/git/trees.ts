import type { Database } from "./database.ts";

const FOLDER = "40000";
const GITLINK = "160000";

export interface TreeEntry {
  mode: string;
  id: string;
}

/** By name, with one character for each of its bytes, since a name need not be valid UTF-8. */
type Entries = Map<string, TreeEntry>;

async function entriesOf(git: Database, tree: string | null | undefined): Promise<Entries> {
  const entries: Entries = new Map();
  if (!tree) return entries;
  const { content } = await git.object(tree);
  for (let at = 0; at < content.length; ) {
    const [space, end] = [content.indexOf(0x20, at), content.indexOf(0, at)];
    const entry = { mode: content.toString("latin1", at, space), id: content.toString("hex", end + 1, end + 21) };
    entries.set(content.toString("latin1", space + 1, end), entry);
    at = end + 21;
  }
  return entries;
}

function writeTree(git: Database, entries: Entries): string {
  // Git sorts a folder as if its name ended in a slash.
  const rows = [...entries].map(([name, { mode, id }]) => ({
    key: mode === FOLDER ? `${name}/` : name,
    head: `${mode} ${name}\0`,
    id,
  }));
  const content = Buffer.alloc(rows.reduce((sum, { head }) => sum + head.length + 20, 0));
  let at = 0;
  for (const { head, id } of rows.sort((a, b) => (a.key < b.key ? -1 : 1))) {
    at += content.write(head, at, "latin1");
    at += content.write(id, at, "hex");
  }
  return git.write("tree", content);
}

/** The tree of `commit` with each path set, or with null deleted. Only the folders on the way to a change are read. */
export async function editTree(
  git: Database,
  commit: string | null,
  changes: Map<string, TreeEntry | null>,
): Promise<string> {
  const edits = [...changes].map(([path, entry]) => {
    const names = Buffer.from(path).toString("latin1").split("/");
    if (names.some((name) => /^(|\.|\.\.|\.git)$|\0/i.test(name))) throw new Error(`Git cannot store ${path}.`);
    return { names, entry };
  });
  return writeTree(git, await edited(git, commit && `${commit}^{tree}`, edits));
}

async function edited(
  git: Database,
  tree: string | null,
  edits: { names: string[]; entry: TreeEntry | null }[],
): Promise<Entries> {
  const entries = await entriesOf(git, tree);
  const below = new Map<string, typeof edits>();
  for (const { names, entry } of edits) {
    const [name = "", ...rest] = names;
    if (rest.length > 0) below.set(name, [...(below.get(name) ?? []), { names: rest, entry }]);
    else if (entry) entries.set(name, entry);
    else if (entries.get(name)?.mode !== FOLDER) entries.delete(name);
  }
  for (const [name, inner] of below) {
    const before = entries.get(name);
    const folder = await edited(git, before?.mode === FOLDER ? before.id : null, inner);
    if (folder.size > 0) entries.set(name, { mode: FOLDER, id: writeTree(git, folder) });
    else if (before?.mode === FOLDER) entries.delete(name);
  }
  return entries;
}

export const parentsIn = (commit: Buffer): string[] =>
  commit.toString("latin1", 0, commit.indexOf("\n\n")).match(/(?<=^parent )\w+/gm) ?? [];

/** Brings over a commit and the ancestors that `to` lacks. Each object is written after all that it refers to. */
export async function copyCommit(from: Database, to: Database, commit: string): Promise<void> {
  if (await to.idOf(commit)) return;
  const { content } = await from.object(commit);
  const parents = parentsIn(content);
  for (const parent of parents) await copyCommit(from, to, parent);
  await copyTree(from, to, `${commit}^{tree}`, parents[0] && `${parents[0]}^{tree}`);
  to.write("commit", content);
}

/** `known` is a tree that `to` has, with all that is under it. */
async function copyTree(from: Database, to: Database, tree: string, known: string | undefined): Promise<void> {
  const before = await entriesOf(to, known);
  for (const [name, { mode, id }] of await entriesOf(from, tree)) {
    const old = before.get(name);
    if (mode === GITLINK || old?.id === id) continue;
    if (mode === FOLDER) await copyTree(from, to, id, old?.mode === FOLDER ? old.id : undefined);
    else to.write("blob", (await from.object(id)).content);
  }
  to.write("tree", (await from.object(tree)).content);
}
