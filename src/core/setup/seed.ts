const VARIABLE = "LOOPWRIGHT_SEED";
const CALL = String.raw`\b(?:manual_seed(?:_all)?|seed|seed_everything|set_(?:random_)?seed|default_rng|RandomState|Random|PRNGKey|random\.key)\(\s*(?:seed\s*=\s*)?`;
const ASSIGNMENT = String.raw`^\s*(?:(?:export )?(?:const|let|var) )?(?:random_)?seed\s*(?::\s*(?:int|number)\s*)?=\s*`;
const OPTION = String.raw`["']--seed["'].*\bdefault\s*=\s*`;
const SEED = new RegExp(String.raw`(${CALL}|${ASSIGNMENT}|${OPTION})(\d+)(?=\s*(?:[,);#]|//|$))`, "gi");
const IS_CALL = new RegExp(`^${CALL}$`, "i");
/** A seed that picks the validation data has to stay, or no two runs could be compared. */
const PICKS_DATA = /split|fold|(?<![a-z])(val(id(ation)?)?|test|eval)(?![a-z])/i;
const NAMED_SEED = /(?:random_state\s*=|seed\s*=|seed\(|default_rng\(|RandomState\()\s*[\w.]*seed\b/i;

export interface SeedPatch {
  path: string;
  text: string;
  /** The changed lines, for a person to read. */
  shown: string[];
}

/** The file with each fixed seed taken from the harness, and as before when it is run by hand. */
export function seedPatch(path: string, source: string): SeedPatch | null {
  const isPython = path.endsWith(".py");
  if (source.includes(VARIABLE) || !(isPython || /\.[cm]?[jt]s$/.test(path))) return null;
  const reading = (seed: string) =>
    isPython ? `int(os.environ.get("${VARIABLE}", ${seed}))` : `Number(process.env.${VARIABLE} ?? ${seed})`;
  const mark = source.startsWith("\uFEFF") ? "\uFEFF" : "";
  const lines = source.slice(mark.length).split(/(?<=\n)/);
  const quoted = inDocstring(lines);
  const picking = lines.map((line) => line.replace(/(#|\/\/).*/, "")).filter((line) => PICKS_DATA.test(line));
  // A seed with a name picks the data wherever that name does.
  const nameIsTaken = picking.some((line) => NAMED_SEED.test(line));
  const shown: string[] = [];
  const patched = lines.map((line, index) => {
    if (quoted[index] || PICKS_DATA.test(line.replace(/(#|\/\/).*/, ""))) return line;
    const next = line.replace(SEED, (whole, before: string, seed: string, at: number) =>
      (nameIsTaken && !IS_CALL.test(before)) ||
      /#|\/\//.test(line.slice(0, at)) ||
      isInString(line.slice(0, at + before.length))
        ? whole
        : before + reading(seed),
    );
    if (next !== line) shown.push(`- ${line.trim()}`, `+ ${next.trim()}`);
    return next;
  });
  const first = patched.findIndex((line, index) => line !== lines[index]);
  if (first < 0) return null;
  if (isPython && !lines.slice(0, first).some((line) => /^import (\w+, *)*os\s*(,|#|$)/.test(line))) {
    const isStatement = (line: string, index: number) => !quoted[index] && /^(?!from __future__)[A-Za-z_@]/.test(line);
    patched.splice(Math.max(0, lines.findIndex(isStatement)), 0, `import os${source.includes("\r\n") ? "\r\n" : "\n"}`);
    shown.unshift("+ import os");
  }
  return { path, text: mark + patched.join(""), shown };
}

const isInString = (before: string): boolean => /["'`]/.test(before.replace(/"[^"]*"|'[^']*'|`[^`]*`/g, ""));

function inDocstring(lines: string[]): boolean[] {
  let open = false;
  return lines.map((line) => {
    const quotes = line.match(/"""|'''/g)?.length ?? 0;
    const quoted = open || quotes > 0;
    if (quotes % 2 === 1) open = !open;
    return quoted;
  });
}
