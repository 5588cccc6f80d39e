import { LIMITS } from "../../../base/limits.ts";
import { resolved } from "../../../policy/footprint.ts";
import { hiddenBy, hiddenByBlock, literalPattern, USUAL_PATTERNS } from "../installed/gitignore.ts";
import type { Choices } from "../installed/manifest.ts";
import { SOURCE, type Survey, type SurveyedFile } from "./survey.ts";

/** An untracked folder with more bytes or more files than this is taken for a data set. */
const DATA_BYTES = 50_000_000;
const DATA_FILES = 1000;
const NEVER_COMMITTED =
  /(^|\/)(\.env|\.env(\.\w+)?\.local|\.netrc|kaggle\.json|\.venv|\.conda|node_modules|__pycache__)(\/|$)/;
const MAY_BE_SECRET =
  /(^|\/)\.|secret|credential|password|(^|[_./-])(token|\w*keys?|id_\w+|account)([_./-]|$)|\.(pem|env)$/i;
/** The single files that an agent may ask to see. Any other kind might hold a login, or be a link to anywhere. */
const DATA_FILE = /\.(txt|[ct]sv|jsonl|parquet|arrow|bin|np[yz]|h5|pkl|pth?|safetensors|gz|zip|tar)$/;
const KEPT_BACK = /hold.?out|held.?out|private/i;
/** What a run writes. */
const OUTPUT =
  /(^|\/)(out(put)?s?|logs?|runs|results?|wandb|mlruns|checkpoints?|ckpts?|videos|plots|dist|build|tmp)([/_.-]|$)|\.log$/;
const SAVES = /\b(save\w*|dump|to_csv|makedirs)\(/;
/** Paths that hold logins, or contain such a path, and so are never shown to a run. */
const PRIVATE =
  /^~(\/\.cache(\/(huggingface(\/\w*token\w*)?|loopwright.*))?|\/\.(?!cache\/).*)?$|^\/(root|home\/[^/]+)(\/\..*)?$/;
const HOME_PATH =
  /(?:expanduser\(\s*["']~["']\s*\)|Path\.home\(\)|homedir\(\)|environ\[["']HOME["']\])((?:\s*[,/+]\s*["'][\w./-]+["'])+)|["']((?:~|\/home\/\w+|\/root)\/[\w./-]+)["']/g;
const LIBRARY_CACHES: [RegExp, string[]][] = [
  // The parent folder, ~/.cache/huggingface, is left out because it holds the person's token.
  [
    /^[ \t]*(from|import) (transformers|datasets|kernels|huggingface_hub|diffusers|timm)\b/m,
    ["~/.cache/huggingface/hub"],
  ],
  [/\bload_dataset\(/, ["~/.cache/huggingface/datasets"]],
  [/torch\.hub\.|pretrained=True|_Weights\./, ["~/.cache/torch/hub"]],
  [/keras\.datasets\b/, ["~/.keras/datasets"]],
];

const USUAL = USUAL_PATTERNS.map(hiddenBy);

const topOf = (path: string): string => /^(\.\.\/)*[^/]*\/?/.exec(path)?.[0] ?? path;
const withoutUps = (path: string): string => path.replace(/^(\.\.\/)+/, "");

/** Whether a string in `code` is a path, or lies below it. */
function namesIn(code: string): (path: string) => boolean {
  const strings = code.match(/(?<=["'`])[^\s"'`]+/g) ?? [];
  const named = new Set(
    strings.flatMap((text) =>
      text
        .replace(/^\.\//, "")
        .split("/", 8)
        .map((_, last, parts) => parts.slice(0, last + 1).join("/")),
    ),
  );
  return (path) => named.has(path.replace(/\/$/, ""));
}

/** Untracked folders and files that are too large for git, and Python environments under any name. */
function bulkOf({ files }: Survey): string[] {
  const folders = new Map<string, SurveyedFile[]>();
  for (const file of files) {
    const members = folders.get(topOf(file.path)) ?? [];
    members.push(file);
    folders.set(topOf(file.path), members);
  }
  return [...folders].flatMap(([top, members]) => {
    const untracked = members.filter(({ tracked }) => !tracked);
    const large = untracked.filter(({ bytes }) => bytes > LIMITS.diffFileBytes).map(({ path }) => path);
    if (untracked.some(({ path }) => path === `${top}pyvenv.cfg`)) return [top];
    if (members.some(({ path, tracked }) => tracked || SOURCE.test(path))) return large;
    const isBulk = members.length > DATA_FILES || members.reduce((sum, { bytes }) => sum + bytes, 0) > DATA_BYTES;
    return isBulk || large.length > 0 ? [top] : [];
  });
}

/** The block for .gitignore must not hide what is tracked, a source, or small data that the code names. */
export function ignoresFor(survey: Survey, earlier: Choices["ignore"] = { add: [], omit: [] }): Choices["ignore"] {
  const bulk = bulkOf(survey);
  const isNamed = namesIn([...survey.texts.values()].join("\n"));
  const isInput = (path: string) =>
    !OUTPUT.test(path) && (/^data(sets)?\//.test(path) || (USUAL.some((hides) => hides(path)) && isNamed(path)));
  const needed = survey.files
    .filter(
      ({ path, tracked }) =>
        tracked || !(NEVER_COMMITTED.test(path) || bulk.includes(topOf(path)) || bulk.includes(path)),
    )
    .filter(({ path, tracked }) => tracked || (SOURCE.test(path) && !OUTPUT.test(path)) || isInput(path))
    .map(({ path }) => path);
  const harmless = (pattern: string) => !needed.some(hiddenBy(pattern));
  const omit = USUAL_PATTERNS.filter((pattern) => earlier.omit.includes(pattern) || !harmless(pattern));
  const isCovered = hiddenByBlock({ add: [], omit });
  const uncovered = bulk.filter((path) => !path.includes("\n") && !isCovered(path.replace(/\/$/, "/x")));
  return { omit, add: [...new Set([...earlier.add.filter(harmless), ...uncovered.map(literalPattern)])] };
}

/** What git leaves out of the project and a run may need, as opposed to secrets, environments and results. */
export function untrackedData(survey: Survey): string[] {
  return [...new Set([...survey.ignored, ...bulkOf(survey)])].filter(
    (path) => !NEVER_COMMITTED.test(path) && !MAY_BE_SECRET.test(withoutUps(path)) && !OUTPUT.test(path),
  );
}

/** Of the paths that an agent wants shown, those in the project's untracked data, and those that only a person can allow. */
export function sortWishes(wanted: string[], survey: Survey): { granted: string[]; withheld: string[] } {
  const data = untrackedData(survey)
    .filter((path) => path === withoutUps(path) && (path.endsWith("/") || DATA_FILE.test(path)))
    .map(resolved);
  const inProject = (path: string) => (/^[/~$]|(^|\/)\.\.(\/|$)/.test(path) ? undefined : resolved(path));
  const isData = (path = "") =>
    !MAY_BE_SECRET.test(path) && !KEPT_BACK.test(path) && data.some((top) => `${path}/`.startsWith(`${top}/`));
  const isCommitted = (path = "") => survey.files.some((file) => `${file.path}/`.startsWith(`${path}/`));
  return {
    granted: wanted.filter((path) => isData(inProject(path))).map(resolved),
    withheld: wanted.filter((path) => !isData(inProject(path)) && !isCommitted(inProject(path))),
  };
}

/**
 * What `code` uses that a clean checkout in the sandbox would not have. Only libraries' caches are to be written: a
 * folder that the code saves into holds the person's own results.
 */
export function dataOf(code: string, survey: Survey): { read: string[]; copy: string[]; write: string[] } {
  const isNamed = namesIn(code);
  const inHome = [...code.matchAll(HOME_PATH)].flatMap(({ 1: parts, 2: literal, index }) => {
    const names = (parts?.match(/(?<=["'])[\w./-]+(?=["'])/g) ?? []).filter((part) => part !== "/");
    const named = (literal ?? ["~", ...names].join("/")).replace(/\/+/g, "/").replace(/\/$/, "");
    const isSaved = OUTPUT.test(named) || SAVES.test(code.slice(code.lastIndexOf("\n", index) + 1, index));
    // Saving may replace a file or add one beside it, so the run needs the whole folder.
    const path = isSaved ? named.replace(/(?<=\/[^/]+)\/[^/]+\.\w+$/, "") : named;
    return PRIVATE.test(path) || path.includes("..") ? [] : [{ path, isSaved }];
  });
  const inProject = untrackedData(survey)
    // A single checkpoint or text file that the code names may be its output, so it is not taken for data.
    .filter(
      (path) =>
        (path.endsWith("/") || !/\.(pth?|ckpt|safetensors|json|tsv|txt)$/.test(path)) &&
        (isNamed(path) || (path.includes("/") && isNamed(topOf(path)))),
    )
    .map((path) => path.replace(/\/$/, ""));
  const write = LIBRARY_CACHES.flatMap(([uses, folders]) => (uses.test(code) ? folders : []));
  const copy = inHome.flatMap(({ path, isSaved }) => (isSaved && survey.exists(path) ? [path] : []));
  const read = [...inHome.flatMap(({ path, isSaved }) => (isSaved ? [] : [path])), ...inProject];
  return { read: outermost(read, [...copy, ...write]), copy: outermost(copy, write), write };
}

const outermost = (paths: string[], taken: string[]): string[] =>
  [...new Set(paths)].filter((path) => !taken.includes(path) && !paths.some((other) => path.startsWith(`${other}/`)));
