import picomatch from "picomatch";
import type { Choices } from "./manifest.ts";

/** A folder with a common name is anchored at the root, where it cannot be a package such as src/data. */
const CATEGORIES: Record<string, string[]> = {
  Caches: [
    "__pycache__/",
    "*.pyc",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".ipynb_checkpoints/",
    ".DS_Store",
  ],
  "Environments and secrets": [
    ".venv/",
    "/.conda/",
    "node_modules/",
    "*.egg-info/",
    ".env",
    ".env.local",
    ".env.*.local",
    ".netrc",
    "kaggle.json",
  ],
  Logs: ["*.log", "nohup.out", "events.out.tfevents.*", "/logs/", "/runs/", "/wandb/", "/mlruns/", "/lightning_logs/"],
  "Checkpoints and data": [
    "*.pt",
    "*.pth",
    "*.ckpt",
    "*.safetensors",
    "/checkpoints/",
    "/outputs/",
    "/data/",
    "/datasets/",
  ],
  Media: ["*.mp4", "*.webm", "*.avi", "*.mov", "*.gif", "*.wav", "/videos/"],
};
const OWN_CATEGORY = "Checkpoints and data";

export const USUAL_PATTERNS = Object.values(CATEGORIES).flat();
/** Never worth listing, and often huge. */
export const TOOL_FOLDERS = ["__pycache__/", ".venv/", "node_modules/", ".ipynb_checkpoints/", "/wandb/"];

/** Whether a line of .gitignore covers a file. It knows the forms that are written here. */
export function hiddenBy(pattern: string): (path: string) => boolean {
  // A literal path is compared directly, since picomatch gives a meaning to signs that git does not, such as | and $.
  if (/^\/(\\.|[^\\*?[])+(?<!\/)$/.test(pattern)) {
    const name = pattern.slice(1).replace(/\\(.)/g, "$1");
    return (path) => `${path}/`.startsWith(`${name}/`);
  }
  const glob = pattern.startsWith("/") ? pattern.slice(1) : `**/${pattern}`;
  const matches = picomatch(glob.endsWith("/") ? `${glob}**/*` : [glob, `${glob}/**/*`], {
    dot: true,
    nobrace: true,
    noext: true,
  });
  // The matcher takes a second argument, which `some` would fill with an index.
  return (path) => matches(path);
}

export const literalPattern = (path: string): string => `/${path.replace(/[\\*?[\]()]| $/g, "\\$&")}`;

/** Whether the block covers a file. */
export function hiddenByBlock({ add, omit }: Choices["ignore"]): (path: string) => boolean {
  const matchers = [...USUAL_PATTERNS.filter((pattern) => !omit.includes(pattern)), ...add].map(hiddenBy);
  return (path) => matchers.some((hides) => hides(path));
}

export function ignoreBlock({ add, omit }: Choices["ignore"]): string {
  const sections = Object.entries(CATEGORIES).flatMap(([title, usual]) => {
    const patterns = [...usual.filter((pattern) => !omit.includes(pattern)), ...(title === OWN_CATEGORY ? add : [])];
    return patterns.length > 0 ? [`# ${title}`, ...new Set(patterns)] : [];
  });
  return ["# To commit one of these, add a line such as !/data/ below the block.", ...sections].join("\n");
}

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
