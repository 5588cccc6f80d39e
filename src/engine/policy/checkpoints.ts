const CHECKPOINT = /checkpoint|ckpt|\.pth?\b|\.safetensors/i;
const REMOVAL = /\b(?:rm\s+-\w+|rmtree|os\.remove|unlink|rmSync)\b/;
const WRITING = /(?:save|dump|write|copy|mk[sd]?temp|TemporaryFile)\w*\(|\b(?:cp|touch)\s|\s>\s*\S|["']wb?["']/i;
const TEMPORARY = /(?<![a-z])(?:tmp|temp|temporary|scratch)(?![a-z])/i;

/** The names and paths in a statement that look like a checkpoint's. */
const checkpointsIn = (statement: string): string[] =>
  (statement.match(/[\w./~*-]+/g) ?? []).filter((word) => CHECKPOINT.test(word));

const statementsOf = (lines: string[]): string[] =>
  lines.flatMap((line) => line.replace(/\s(#|\/\/).*/, "").split(/;|&&|\|\|/));

/**
 * Whether new `lines` remove a checkpoint that they have not made before. One that a change saves under the same name
 * is its own to clear away, and so is one that it names as temporary.
 */
export function removesOthersCheckpoint(lines: string[]): boolean {
  const named = new Set<string>();
  // A save names its file last, so a folder that it only saves into is not its own.
  const saves = new Map<string | undefined, string[]>();
  const isOwn = (targets: string[]) =>
    targets.every((name) => saves.get(targets.at(-1))?.includes(name)) ||
    targets.every((name) => saves.has(name) || (TEMPORARY.test(name) && named.has(name)));
  for (const statement of statementsOf(lines)) {
    const removal = REMOVAL.exec(statement);
    const names = checkpointsIn(statement.slice(removal?.index ?? 0));
    if (removal && !isOwn(names)) return true;
    if (removal) continue;
    for (const name of names) named.add(name);
    if (WRITING.test(statement)) saves.set(names.at(-1), names);
  }
  return false;
}
