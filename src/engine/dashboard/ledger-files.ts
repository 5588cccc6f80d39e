import { InputError } from "../base/errors.ts";
import { LS_TREE, patchCommand } from "../base/git/git.ts";
import { formatBytes, head, visible } from "../base/text/text.ts";
import { ARTIFACTS_FOLDER, type Artifacts } from "../records/artifacts.ts";
import type { RecordOf } from "../records/records.ts";
import { runSetFolder, shortSha } from "../records/refs.ts";
import type { TaskState } from "../state/state.ts";
import { reasonOf } from "./offline.ts";
import type { Source, Sources } from "./sources.ts";
import type { Stored } from "./task-view.ts";

/** The folders that are listed and may be read. `measurements/` is not among them: it has the holdout's logs. */
const STEP_FOLDERS = ["run-sets/", "drafts/", "build", "plans/", "reverts/", "orders/", "claim", "ablations/"];
const STEP = new RegExp(`^(${STEP_FOLDERS.join("|").replaceAll("/", "/[\\w-]+")})(?=/|$)`);
/** A reviewer's transcript may quote the rubric, which no agent that proposes is to see. */
const REVIEW_LOG = /(^|[/-])review\.log\/*$/;
const ROUND_FOLDER = /^run-sets\/run-\d+$/;
const MAX_TEXT_BYTES = 1_000_000;

const TYPES = new Map([
  ["png", "image/png"],
  ["jpg", "image/jpeg"],
  ["jpeg", "image/jpeg"],
  ["gif", "image/gif"],
  ["webp", "image/webp"],
  ["svg", "image/svg+xml"],
]);

/** Undefined if the page does not show such a file as a picture. */
export const imageTypeOf = (path: string): string | undefined =>
  TYPES.get(path.slice(path.lastIndexOf(".") + 1).toLowerCase());

function requireStep(path: string): void {
  if (!STEP.test(path) || /\p{Cc}|(^|\/)\.\.?(\/|$)/u.test(path))
    throw new InputError("That is not in the folder of a round or of another step.");
}

export async function readStored(source: Source, task: TaskState): Promise<Stored> {
  const { git, commit } = source;
  const [history, intent, folders] = await Promise.all([
    commit.history(task.progress.rounds),
    commit.intent(),
    git.list([...LS_TREE, "-d", "-z", "--name-only", commit.sha, ...STEP_FOLDERS]),
  ]);
  const recorded = new Set(history.map(({ number }) => runSetFolder(number)));
  const last = history.at(-1);
  const round = last && (await readRound(source, runSetFolder(last.number)).catch(() => null));
  const steps = folders.filter((folder) => STEP.test(folder) && !recorded.has(folder));
  return { history, intent, steps, driver: round?.driver ?? null };
}

/** Null if the round is not recorded yet. */
async function readRound({ commit }: Source, folder: string): Promise<RecordOf<"round"> | null> {
  const record = ROUND_FOLDER.test(folder) ? await commit.recordIn(folder) : null;
  return record?.type === "round" ? record : null;
}

export type StepView = Awaited<ReturnType<typeof readStep>>;

export async function readStep(source: Source, folder: string) {
  requireStep(folder);
  const listing = await source.git.list([
    "--literal-pathspecs",
    ...LS_TREE,
    "-r",
    "-l",
    "-z",
    source.commit.sha,
    `${folder}/`,
  ]);
  const files = listing.flatMap((line) => {
    const [, bytes, path] = /^\d+ blob \w+ +(\d+)\t(.+)$/s.exec(line) ?? [];
    return path ? [{ path: path.slice(folder.length + 1), size: formatBytes(Number(bytes)) }] : [];
  });
  if (files.length === 0) throw new InputError(`The ledger has nothing in ${folder}.`);
  const round = await readRound(source, folder);
  const isArtifact = ({ path }: { path: string }) => path.startsWith(`${ARTIFACTS_FOLDER}/`);
  const here = files.filter(isArtifact).map(({ path, size }) => ({
    name: path.slice(ARTIFACTS_FOLDER.length + 1),
    note: size,
    path: `${folder}/${path}`,
    isImage: imageTypeOf(path) !== undefined,
  }));
  return {
    round,
    files: files.filter((file) => !isArtifact(file) && !REVIEW_LOG.test(file.path)),
    artifacts: [...here, ...elsewhere(round?.measurement?.artifacts)],
  };
}

/** The artifacts that the ledger does not hold. */
function elsewhere(artifacts: Artifacts | undefined) {
  return (artifacts?.files ?? [])
    .filter(({ place }) => place !== "ledger")
    .map(({ path, bytes, why }) => ({
      name: path,
      note: `${formatBytes(bytes)}, ${why ? `not kept, since ${why}` : `on ${artifacts?.runner}`}`,
      path: null,
      isImage: false,
    }));
}

export async function readBytes({ git, commit }: Source, path: string): Promise<Buffer> {
  requireStep(path);
  if (REVIEW_LOG.test(path))
    throw new InputError(
      `A reviewer's log may quote the rubric, so it is not served. Read ${path} on the ledger's branch.`,
    );
  const [bytes] = await git.read([`${commit.sha}:${path}`]);
  if (!bytes) throw new InputError(`The ledger has no ${path}.`);
  return bytes;
}

export const readText = async (source: Source, path: string): Promise<string> =>
  visible(head((await readBytes(source, path)).toString(), MAX_TEXT_BYTES));

const MAX_PATCH_BYTES = 300_000;
/** In code these can make a line read otherwise than it runs, so they are spelt out rather than dropped. */
const HIDDEN = /(?![\n\t]|\r\n)[\p{Cc}\p{Cf}\u2028\u2029]/gu;

const spelt = (character: string): string =>
  `<U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}>`;

/** What a round changed in the incumbent that it was built on. `note` says what is not shown, and how to see it. */
export async function readDiff(sources: Sources, source: Source, number: number) {
  const round = await readRound(source, runSetFolder(number));
  if (!round) throw new InputError(`Round ${number} is not recorded.`);
  const { parent, commit, combined } = round;
  if (!commit) return { patch: "", note: "This round made no commit." };

  const shared = combined && combined.rounds.length > 1;
  // The commit that several rounds share holds all their changes. A round's own is gone once git has tidied up.
  const own = shared && (await patchOf(sources, source, combined.first).catch(() => null));
  const patch = own || (await patchOf(sources, source, { parent, commit }));
  const shown = own ? combined.first : { parent, commit };
  const notes = [
    shared && !own && `These are the changes of rounds ${combined.rounds.join(", ")}, which were measured together.`,
    patch.length > MAX_PATCH_BYTES &&
      `Only the first ${formatBytes(MAX_PATCH_BYTES)} are shown. For all: git diff ${shortSha(shown.parent)} ${shortSha(shown.commit)}`,
  ];
  return {
    patch: head(patch.toString("utf8", 0, MAX_PATCH_BYTES + 4), MAX_PATCH_BYTES).replace(HIDDEN, spelt),
    note: notes.filter(Boolean).join(" ") || null,
  };
}

async function patchOf(
  { repo, copies }: Sources,
  { remoteName }: Source,
  { parent, commit }: { parent: string; commit: string },
): Promise<Buffer> {
  const args = ["-c", "core.quotePath=false", ...patchCommand(parent, commit, "-M")];
  const copy = copies.find(({ name }) => name === remoteName);
  try {
    return await repo.git.bytes(args);
  } catch {
    if (!copy) throw new InputError(`The commit ${shortSha(commit)} is no longer in this repository.`);
  }
  try {
    return await copy.readCode([parent, commit], args);
  } catch (error) {
    throw new InputError(`This diff is not on this machine, and could not be fetched: ${reasonOf(error)}`);
  }
}
