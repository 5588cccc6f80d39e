import { messageOf } from "../base/errors.ts";
import { visible } from "../base/text/text.ts";
import type { Entry } from "../memory/pure/entries/draft.ts";
import { describeExpiry } from "../memory/pure/entries/expiry.ts";
import { describeEvidence, describeResults, KIND_LABELS } from "../memory/pure/entries/render.ts";
import { INBOX_FILE, MemoryFiles, PUBLIC_FILES } from "../memory/pure/pages/files.ts";
import { decodeFile } from "../memory/store/branch.ts";
import { keyOf, type MemorySource } from "./sources.ts";

export type MemoryView = Awaited<ReturnType<typeof memoryView>>;

export async function memoryView({ git, sha, remoteName }: MemorySource) {
  const paths = [...PUBLIC_FILES, INBOX_FILE];
  try {
    const contents = await git.read(paths.map((path) => `${sha}:${path}`));
    const files = paths.map((path, at) => [path, contents[at] ? decodeFile(path, contents[at]) : undefined]);
    const { entries, books } = new MemoryFiles(Object.fromEntries(files), new Date().toISOString()).draft;
    return {
      remote: remoteName,
      problem: null,
      dreamt: books.dreamt,
      entries: entries.map((entry) => entryView(entry, remoteName)),
    };
  } catch (error) {
    return { remote: remoteName, problem: messageOf(error), dreamt: null, entries: [] };
  }
}

function entryView(entry: Entry, remoteName: string | null) {
  const fields = {
    Fits: entry.fits,
    Why: entry.why,
    Avoid: entry.avoid,
    Record: describeResults(entry.results),
    Holds: entry.place === "active" || entry.until ? describeExpiry(entry) : "",
    Source: `${entry.source.name}, ${entry.added}`,
  };
  return {
    id: entry.id,
    place: entry.place,
    kind: KIND_LABELS[entry.kind],
    text: visible(entry.text),
    fields: Object.entries(fields).flatMap(([label, value]) => (value ? [{ label, value: visible(value) }] : [])),
    evidence: entry.evidence.map((evidence) => ({
      task: keyOf(remoteName, evidence.task),
      round: evidence.round,
      text: describeEvidence(evidence),
    })),
  };
}
