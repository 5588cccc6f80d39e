// Our part of a file that is otherwise the person's.

const MARKS = new Map<string, [begin: string, end: string]>([
  [".gitignore", ["# loopwright:begin", "# loopwright:end"]],
  ["AGENTS.md", ["<!-- loopwright:begin -->", "<!-- loopwright:end -->"]],
]);

/** In these files only a marked block is ours. */
export const isShared = (path: string): boolean => MARKS.has(path);

export const marked = (path: string, body: string): string => `${MARKS.get(path)?.join(`\n${body.trim()}\n`)}\n`;

/** If one mark is missing, the block reaches the start or the end of the file, and so counts as edited. */
function rangeOf(path: string, file: string): [number, number] | null {
  const [begin = -1, end = -1] = MARKS.get(path)?.map((mark) => file.indexOf(mark)) ?? [];
  if (begin < 0 && end < 0) return null;
  const lineEnd = end > begin ? file.indexOf("\n", end) : -1;
  return [Math.max(begin, 0), lineEnd < 0 ? file.length : lineEnd + 1];
}

/** What is ours of a file, with Unix line ends whatever git checked out. Undefined if there is nothing. */
export function ourPart(path: string, file: string | undefined): string | undefined {
  if (file === undefined || !isShared(path)) return file?.replaceAll("\r\n", "\n");
  const range = rangeOf(path, file);
  return range
    ? `${file
        .slice(...range)
        .replaceAll("\r\n", "\n")
        .trimEnd()}\n`
    : undefined;
}

/** The file with our part replaced, or taken out if `part` is null. Null when nothing else is left of it. */
export function withOurPart(path: string, file: string | undefined, part: string | null): string | null {
  if (!isShared(path) || !file) return part;
  const lineEnd = file.includes("\r\n") ? "\r\n" : "\n";
  const block = part?.replaceAll("\n", lineEnd);
  const range = rangeOf(path, file);
  if (!range) return block ? file + lineEnd + block : file;
  const [before, after] = [file.slice(0, range[0]), file.slice(range[1])];
  if (block) return before + block + after;
  // The line end that was added before the block is removed too, unless the person's text follows.
  return (after ? before + after : before.replace(/\r?\n$/, "")) || null;
}
