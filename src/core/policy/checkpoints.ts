const CHECKPOINT = /checkpoint|ckpt|\.pth?\b|\.safetensors/i;
const REMOVAL = /\b(?:rm\s+-\w+|rmtree|os\.remove|unlink|rmSync)\b/;
const WRITING = /save|dump|write|mk[sd]?temp|TemporaryFile|\b(?:cp|copy\w*|touch)\b|\s>\s*\S|["']wb?["']/i;
const TEMPORARY = /(?<![a-z])(?:tmp|temp|temporary|scratch)(?![a-z])/i;

/** The names and paths in a statement that look like a checkpoint's. */
const checkpointsIn = (statement: string): string[] =>
  (statement.match(/[\w./~*-]+/g) ?? []).filter((word) => CHECKPOINT.test(word));

const statementsOf = (lines: string[]): string[] =>
  lines.flatMap((line) => line.replace(/\s(#|\/\/).*/, "").split(/;|&&|\|\|/));

/**
 * Whether `lines` remove a checkpoint that the lines `added` with them did not make. One that a change saves under
 * the same name is its own to clear away, and so is one that it names as temporary.
 */
export function removesOthersCheckpoint(lines: string[], added: string[]): boolean {
  const others = statementsOf(added).filter((statement) => !REMOVAL.test(statement));
  const named = new Set(others.flatMap(checkpointsIn));
  const saves = others.filter((statement) => WRITING.test(statement)).map(checkpointsIn);
  const isOwn = (targets: string[]) =>
    // A save names its file last, so a folder that it only saves into is not its own.
    saves.some((names) => targets.every((name) => names.includes(name)) && targets.at(-1) === names.at(-1)) ||
    targets.every((name) => saves.some((names) => names.at(-1) === name) || (TEMPORARY.test(name) && named.has(name)));
  return statementsOf(lines).some(
    (statement) => !isOwn(checkpointsIn(statement.slice(REMOVAL.exec(statement)?.index ?? statement.length))),
  );
}
