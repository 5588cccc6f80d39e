import { importsOf, scriptsRunBy } from "../../../policy/footprint.ts";

const COMMAND = /(?:device|accelerator)[= ]["']?(?:cuda|gpu)\b/;
const INSISTS = /^assert\s+torch\.cuda\.is_available\(\)/;
const USE =
  /\.cuda\(|(?:\.to|\.device|\.set_default_device)\(\s*f?["']cuda|\bdevice\s*=\s*f?["']cuda|torch\.cuda\.(?:set_device|get_device_\w+)\(|^(?:import|from)\s+(?:cupy|pycuda|cudf|flash_attn)\b/i;
const FALLBACK = /is_available\(|device_count\(|(?:^|:)[ \t]*[\w.]*device\w* = .*["']cpu["']/im;
/** Blocks that run only in the script that was started. */
const MAIN = /^(if __name__\b|def main\()/;
const SHELL_BRANCH = /\|\||(^|[;&\s])(if|case)\s/;

/** Keeps the line breaks, so that line numbers stay true. */
const codeOf = (source: string): string =>
  source.replace(/("""|''')[\s\S]*?\1/g, (text) => text.replace(/[^\n]/g, "")).replace(/(^|\s)#.*/gm, "$1");

/**
 * Where a run plainly needs CUDA, or null. It errs towards null, since a wrong answer would block a task that works:
 * only Python that is sure to run counts, and only if nothing in the run asks whether there is a GPU.
 */
export function cudaNeedIn(command: string, sources: Map<string, string>): string | null {
  if (COMMAND.test(command)) return "its command asks for one";
  const codes = new Map([...sources].map(([path, text]) => [path, codeOf(text)]));
  const has = (path: string) => codes.has(path);
  const shells = [command, ...[...codes].filter(([path]) => /\.(ba)?sh$/.test(path)).map(([, code]) => code)];
  if (shells.some((shell) => SHELL_BRANCH.test(shell))) return null;
  const mayFallBack =
    shells.some((shell) => /(?<![a-z])cpu(?![a-z])/i.test(shell)) ||
    [...codes.values()].some((code) => FALLBACK.test(code));
  const started = shells.flatMap((shell) => scriptsRunBy(shell, has)).filter((path) => path.endsWith(".py"));
  const loaded = new Set(started);
  for (const path of loaded) {
    for (const { number, text } of linesSureToRun(codes.get(path) ?? "", started.includes(path))) {
      for (const module of importsOf(path, text, has)) loaded.add(module);
      if (INSISTS.test(text) || (!mayFallBack && USE.test(text) && !/\b(if|lambda|def)\b/.test(text)))
        return `${path}:${number} uses CUDA with no fallback`;
    }
  }
  return null;
}

/** Whether a line that `pattern` matches runs whenever the Python `script` is started. */
export const isSureToRun = (pattern: RegExp, script: string): boolean =>
  [...linesSureToRun(codeOf(script), true)].some(({ text }) => pattern.test(text));

function* linesSureToRun(code: string, isStarted: boolean): Generator<{ number: number; text: string }> {
  let skippedIndent = Number.POSITIVE_INFINITY;
  for (const [index, line] of code.split("\n").entries()) {
    const text = line.trim();
    const indent = line.search(/\S/);
    // A signature that spans lines closes at the indentation of its `def`.
    if (text === "" || indent > skippedIndent || (indent === skippedIndent && text.startsWith(")"))) continue;
    const opensBlock = /^(if|elif|else|try|except|while|match|class|(async )?def)\b/.test(text);
    skippedIndent = opensBlock && !(isStarted && MAIN.test(text)) ? indent : Number.POSITIVE_INFINITY;
    if (!opensBlock) yield { number: index + 1, text };
  }
}
