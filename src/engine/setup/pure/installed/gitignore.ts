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
