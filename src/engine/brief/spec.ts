import { z } from "zod";
import { attempt, InputError } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { loadJson, saveJson } from "../base/system/disk.ts";
import { byteLength } from "../base/text/text.ts";
import { type Tree, textsIn } from "../checkout/tree.ts";
import { editableBy } from "../config/globs.ts";
import { DOCUMENT, outlineOf, type Section, type SpecIndex, sectionSchema } from "./pure/outline.ts";

const MAX_NAMED = 50;

/** By path and blob id. Null stands for a document past the limits. */
const cacheSchema = z.record(z.string(), z.array(sectionSchema).nullable());

/** With `cacheFile`, which suits only a commit's tree, just the documents that have changed are parsed again. */
export async function buildSpecIndex(tree: Tree, globs: string[], cacheFile?: string): Promise<SpecIndex> {
  // People write both README.md and readme.md.
  const [exactly, inLowerCase] = [editableBy(globs), editableBy(globs.map((glob) => glob.toLowerCase()))];
  const all = [...tree.files.keys()]
    .filter(
      (path) =>
        DOCUMENT.test(path) &&
        !/(^|\/)requirements[^/]*\.txt$/.test(path) &&
        (exactly(path) || inLowerCase(path.toLowerCase())),
    )
    .sort((a, b) => a.split("/").length - b.split("/").length || (a < b ? -1 : 1));
  const paths = all.slice(0, LIMITS.specDocuments);
  const keyOf = (path: string) => `${tree.files.get(path)} ${path}`;

  const known = (cacheFile && loadJson(cacheFile, cacheSchema)) || {};
  const changed = await textsIn(
    tree,
    paths.filter((path) => !(keyOf(path) in known)),
  );
  for (const [path, text] of changed) known[keyOf(path)] = sectionsWithinLimits(path, text);
  if (cacheFile && changed.size > 0)
    saveJson(cacheFile, Object.fromEntries(paths.map((path) => [keyOf(path), known[keyOf(path)] ?? null])));

  const outlined = paths.map((path) => ({ path, sections: known[keyOf(path)] }));
  return {
    documents: outlined.flatMap(({ path, sections }) => (sections?.length ? [{ path, sections }] : [])),
    skipped: [
      ...outlined.filter(({ sections }) => sections === null).map(({ path }) => path),
      ...all.slice(LIMITS.specDocuments),
    ].slice(0, MAX_NAMED),
  };
}

function sectionsWithinLimits(path: string, text: string): Section[] | null {
  const sections = byteLength(text) > LIMITS.specBytes ? null : attempt(() => outlineOf(path, text));
  return sections instanceof InputError ? null : sections;
}
