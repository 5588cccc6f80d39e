const COMMAND = /(?:device|accelerator)[= ]["']?(?:cuda|gpu)\b/;
const INSISTS = /^assert\s+torch\.cuda\.is_available\(\)/;
const USE =
  /\.cuda\(|(?:\.to|\.device|\.set_default_device)\(\s*f?["']cuda|\bdevice\s*=\s*f?["']cuda|torch\.cuda\.(?:set_device|get_device_\w+)\(|^(?:import|from)\s+(?:cupy|pycuda|cudf|flash_attn)\b/i;
const FALLBACK = /is_available\(|device_count\(/;
/** Blocks that run whenever the script does. */
const ALWAYS_ENTERED = /^(if __name__\b|def main\(|with\b|for\b)/;

/** Keeps the line breaks, so that line numbers stay true. */
const codeOf = (source: string): string =>
  source.replace(/("""|''')[\s\S]*?\1/g, (text) => text.replace(/[^\n]/g, "")).replace(/(^|\s)#.*/gm, "$1");

/**
 * Where a run plainly needs CUDA, or null. It errs towards null, since a wrong answer would block a task that works:
 * only Python that is sure to run counts, and only if nothing in the run asks whether there is a GPU.
 */
export function cudaNeedIn(command: string, sources: Map<string, string>): string | null {
  if (COMMAND.test(command)) return "its command asks for one";
  const scripts = [...sources]
    .filter(([path]) => path.endsWith(".py"))
    .map(([path, text]) => ({ path, code: codeOf(text) }));
  const mayFallBack = /\bcpu\b/i.test(command) || scripts.some(({ code }) => FALLBACK.test(code));
  for (const { path, code } of scripts) {
    for (const { number, text } of linesSureToRun(code)) {
      if (INSISTS.test(text) || (!mayFallBack && USE.test(text) && !/\b(if|lambda|def)\b/.test(text)))
        return `${path}:${number} uses CUDA with no fallback`;
    }
  }
  return null;
}

function* linesSureToRun(code: string): Generator<{ number: number; text: string }> {
  let skippedIndent = Number.POSITIVE_INFINITY;
  for (const [index, line] of code.split("\n").entries()) {
    const text = line.trim();
    const indent = line.search(/\S/);
    // A signature that spans lines closes at the indentation of its `def`.
    if (text === "" || indent > skippedIndent || (indent === skippedIndent && text.startsWith(")"))) continue;
    const opensBlock = /^(if|elif|else|try|except|while|match|class|(async )?def)\b/.test(text);
    skippedIndent = opensBlock && !ALWAYS_ENTERED.test(text) ? indent : Number.POSITIVE_INFINITY;
    if (!opensBlock) yield { number: index + 1, text };
  }
}
