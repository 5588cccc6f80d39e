import { InputError } from "../base/errors.ts";
import { patchCommand } from "../base/git/git.ts";
import { formatBytes, head } from "../base/text/text.ts";
import { runSetFolder, shortSha } from "../records/refs.ts";
import { readRound } from "./ledger-files.ts";
import { reasonOf } from "./offline.ts";
import type { Source, Sources } from "./sources.ts";

const MAX_PATCH_BYTES = 300_000;
/** In code these can make a line read otherwise than it runs, so they are spelt out rather than dropped. */
const HIDDEN = /(?![\n\t]|\r\n)[\p{Cc}\p{Cf}\u2028\u2029]/gu;

const spelt = (character: string): string =>
  `<U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}>`;

/** What a round changed in the incumbent that it was built on. `note` says what is not shown, and how to see it. */
export async function readDiff(sources: Sources, source: Source, number: number) {
  const round = await readRound(source, runSetFolder(number));
  if (!round) throw new InputError(`Round ${number} is not recorded.`);
  const { parent, commit, combined } = round;
  if (!commit) return { patch: "", note: "This round made no commit." };

  const shared = combined && combined.rounds.length > 1;
  // The commit that several rounds share holds all their changes. A round's own is gone once git has tidied up.
  const own = shared && (await patchOf(sources, source, combined.first).catch(() => null));
  const patch = own || (await patchOf(sources, source, { parent, commit }));
  const shown = own ? combined.first : { parent, commit };
  const notes = [
    shared && !own && `These are the changes of rounds ${combined.rounds.join(", ")}, which were measured together.`,
    patch.length > MAX_PATCH_BYTES &&
      `Only the first ${formatBytes(MAX_PATCH_BYTES)} are shown. For all: git diff ${shortSha(shown.parent)} ${shortSha(shown.commit)}`,
  ];
  return {
    patch: head(patch.toString("utf8", 0, MAX_PATCH_BYTES + 4), MAX_PATCH_BYTES).replace(HIDDEN, spelt),
    note: notes.filter(Boolean).join(" ") || null,
  };
}

async function patchOf(
  { repo, copies }: Sources,
  { remoteName }: Source,
  { parent, commit }: { parent: string; commit: string },
): Promise<Buffer> {
  const args = ["-c", "core.quotePath=false", ...patchCommand(parent, commit, "-M")];
  const copy = copies.find(({ name }) => name === remoteName);
  try {
    return await repo.git.bytes(args);
  } catch {
    if (!copy) throw new InputError(`The commit ${shortSha(commit)} is no longer in this repository.`);
  }
  try {
    return await copy.readCode([parent, commit], args);
  } catch (error) {
    throw new InputError(`This diff is not on this machine, and could not be fetched: ${reasonOf(error)}`);
  }
}
