import { sentences } from "../../base/text/blocks.ts";
import { code, formatBytes, inline, oneLine, plural } from "../../base/text/text.ts";
import { sharesFolders } from "../../config/executor.ts";
import { type Artifact, type Artifacts, byWorth } from "../../records/artifacts.ts";
import { shortSha } from "../../records/refs.ts";
import { standingOf, type TaskState } from "../../state/state.ts";

// Where the files are that the incumbent's run wrote.

const NAMED = 3;

/** Where a terminal's own machine has the files. Null if it does not. */
export type LocalFolder = string | null;

export function resultFilesOf(task: TaskState): Artifacts | null {
  const artifacts = standingOf(task)?.artifacts;
  return artifacts?.files.length ? artifacts : null;
}

const isKept = ({ place }: Artifact): boolean => place !== "nowhere";

/** How foreign text is made safe: as a name, and as words. */
interface Quoting {
  name(text: string): string;
  words(text: string): string;
}

const MARKDOWN: Quoting = { name: code, words: (text) => inline(text) };
const PLAIN: Quoting = { name: (text) => oneLine(text, 4096), words: (text) => oneLine(text, 300) };

function describeFiles(task: TaskState, artifacts: Artifacts, where: string, { name, words }: Quoting): string {
  const files = byWorth(artifacts.files);
  const kept = files.filter(isKept);
  const count = artifacts.byDefault?.files ?? kept.length;
  const sized = ({ path, bytes }: Artifact) => `${name(path)} (${formatBytes(bytes)})`;
  const shown = kept.slice(0, NAMED);
  const others = count > shown.length ? ` and ${plural(count - shown.length, "more file")}` : "";
  const [lost, ...alsoLost] = files.filter((file) => !isKept(file));
  const moreLost = alsoLost.length + artifacts.more;
  return sentences(
    count > 0 && `${shown.map(sized).join(", ")}${others}, from the run of ${shortSha(task.branch.head)}, ${where}`,
    lost &&
      `Not kept: ${sized(lost)}, since ${words(lost.why ?? "")}${moreLost > 0 ? `, and ${plural(moreLost, "more file")}` : ""}.`,
  );
}

const onRunner = ({ runner, folder }: Artifacts, { name, words }: Quoting): string =>
  `on ${words(runner)}, under ${name(`${folder}/`)} in Loopwright's cache (by default ${name("~/.cache/loopwright")})`;

/** For the pull request and the hand-off. */
export function filesParagraph(task: TaskState): string {
  const artifacts = resultFilesOf(task);
  return artifacts ? `**Files:** ${describeFiles(task, artifacts, `${onRunner(artifacts, MARKDOWN)}.`, MARKDOWN)}` : "";
}

/** For the terminal. */
export function filesLine(task: TaskState, here: LocalFolder): string {
  const artifacts = resultFilesOf(task);
  if (!artifacts) return "";
  const where = here
    ? `in ${PLAIN.name(here)}/`
    : sharesFolders(task.settings)
      ? `were kept ${onRunner(artifacts, PLAIN)}. This machine's cache does not have them.`
      : `${onRunner(artifacts, PLAIN)}.`;
  return `Files: ${describeFiles(task, artifacts, where, PLAIN)}`;
}

/** `files` in `status --json`. Its keys are a public contract. */
export function filesJson(task: TaskState, here: LocalFolder) {
  const artifacts = resultFilesOf(task);
  if (!artifacts) return null;
  const files = byWorth(artifacts.files);
  return {
    runner: artifacts.runner,
    folder: artifacts.folder,
    path: here,
    kept: files.filter(isKept).map(({ path, bytes }) => ({ path, bytes })),
    notKept: files.filter((file) => !isKept(file)).map(({ path, bytes, why }) => ({ path, bytes, why })),
  };
}
