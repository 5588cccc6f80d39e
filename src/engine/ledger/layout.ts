import { InputError } from "../base/errors.ts";
import { Cache } from "../base/git/cache.ts";
import { type Git, LS_TREE } from "../base/git/git.ts";
import { jsonIn } from "../base/text/formats.ts";
import { listSome, oneLine } from "../base/text/text.ts";
import {
  FORMAT,
  type LedgerRecord,
  type RecordOf,
  type RoundSummary,
  recordSchema,
  summarise,
  summarySchema,
} from "../records/records.ts";
import { ablationFolder, CLAIM_FOLDER, runSetFolder } from "../records/refs.ts";
import { CHART_FILE, chartSvg, isChartDue } from "../report/chart/chart.ts";
import { ablationReport, withWorth, worthLine } from "../report/parts/credit.ts";
import { claimReport } from "../report/views.ts";
import { foldAll } from "../state/fold.ts";
import { ablationOf, claimOf, stateSchema, type TaskState } from "../state/state.ts";
import { noiseOf } from "../stats/belief.ts";
import { migrate } from "./migrate.ts";

// The files of a ledger commit. records/ is the truth; state.json, history/ and the chart are caches of it.

/** Files and lines come in pages, so that an append rewrites the same small amount at any length. */
const PAGE = 100;
export const STATE_FILE = "state.json";
export const INTENT_FILE = "INTENT.md";
export const REPORT_FILE = "report.md";
const RECORD_FILE = "record.json";

/** A digest of the code that reads and folds records. The bundler defines it. */
declare const FOLD_DIGEST: string | undefined;
const FOLDED_BY = typeof FOLD_DIGEST === "string" ? FOLD_DIGEST : "source";
const EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";

export type Files = Record<string, string>;

const padded = (value: number, digits: number): string => String(value).padStart(digits, "0");
const recordFile = (index: number): string => `records/${padded(Math.floor(index / PAGE), 4)}/${padded(index, 6)}.json`;
export const FIRST_RECORD = recordFile(0);
const historyFile = (round: number): string => `history/${padded(Math.floor((round - 1) / PAGE), 4)}.jsonl`;
const historyLines = (rounds: RoundSummary[]): string => rounds.map((round) => `${JSON.stringify(round)}\n`).join("");

/** JSON would turn Infinity and NaN into null, which many fields allow. As text, no schema takes them for a number. */
const spellNonFinite = (_: string, value: unknown): unknown =>
  typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
const json = (value: object): string => `${JSON.stringify({ format: FORMAT, ...value }, spellNonFinite, 1)}\n`;

export class NewerLedgerError extends InputError {
  constructor(what: string) {
    super(`This ledger has ${what}, which a newer version wrote. Update Loopwright.`);
  }
}

function damaged(path: string): never {
  throw new InputError(
    `The ledger's ${path} is missing or damaged. For a local task, run "loopwright doctor --fix". For an issue's, restore it from the ledger branch's history.`,
  );
}

/** Empty if `text` is not a JSON object. */
export function fieldsIn(text: Buffer | string | null | undefined): Record<string, unknown> {
  return Object(jsonIn(String(text)));
}

function requireKnownFormat({ format }: Record<string, unknown>): void {
  if (typeof format === "number" && format > FORMAT) throw new NewerLedgerError(`format ${format}`);
}

const RECORD_TYPES = new Set<string>(recordSchema.options.map(({ shape }) => shape.type.value));

/** Every stored record is read through this. */
function parseRecord(text: Buffer | string | null | undefined) {
  const raw = migrate(fieldsIn(text));
  requireKnownFormat(raw);
  if (typeof raw.type === "string" && !RECORD_TYPES.has(raw.type))
    throw new NewerLedgerError(`a record of type "${oneLine(raw.type, 40)}"`);
  return recordSchema.safeParse(raw);
}

/** The record as a later reader will get it. One that could not be read would end the ledger for good. */
function readBack(record: LedgerRecord): LedgerRecord {
  const { data, error } = parseRecord(json(record));
  if (data) return data;
  const fields = listSome(error.issues.map(({ path }) => path.join(".")));
  throw new Error(
    `A "${record.type}" record was not written, since its ${fields} could not be read back. Please report this as a bug in Loopwright.`,
  );
}

interface Page {
  bytes: Buffer;
  rounds: RoundSummary[];
}

/** Every round reads the whole history, so only the lines that are new since the last reading are parsed. */
const parsedPages = new WeakMap<Git, Map<number, Page>>();

function parsePage(bytes: Buffer, earlier: Page | undefined): Page {
  const known = earlier?.bytes.equals(bytes.subarray(0, earlier.bytes.length)) ? earlier : undefined;
  if (known?.bytes.length === bytes.length) return known;
  const lines = bytes.toString("utf8", known?.bytes.length).split("\n").filter(Boolean);
  const added = lines.map((line) => summarySchema.parse(JSON.parse(line)));
  // A copy, since `bytes` may be a view of much more.
  return { bytes: Buffer.from(bytes), rounds: [...(known?.rounds ?? []), ...added] };
}

/** One commit of a ledger, in any repository that has it. */
export class LedgerCommit {
  constructor(
    private readonly git: Git,
    readonly sha: string,
  ) {}

  async file(path: string): Promise<string | null> {
    const [bytes] = await this.git.read([`${this.sha}:${path}`]);
    return bytes?.toString() ?? null;
  }

  async intent(): Promise<string> {
    return (await this.file(INTENT_FILE)) ?? damaged(INTENT_FILE);
  }

  /** The copy of a record in a step's folder. Null if it has none. */
  async recordIn(folder: string): Promise<LedgerRecord | null> {
    const path = `${folder}/${RECORD_FILE}`;
    const text = await this.file(path);
    return text === null ? null : (parseRecord(text).data ?? damaged(path));
  }

  /** The records of these rounds, in the order given. */
  async rounds(rounds: Pick<RoundSummary, "number">[]): Promise<RecordOf<"round">[]> {
    const folders = await this.folders(rounds.map(({ number }) => runSetFolder(number)));
    return folders.flatMap(({ record }) => (record?.type === "round" ? record : []));
  }

  /** For each folder, its copy of a record and those of the files `names` that it has. A partial store fetches all in one transfer. */
  async folders(
    folders: string[],
    names: string[] = [],
  ): Promise<{ record: LedgerRecord | undefined; files: Files }[]> {
    const contents = await this.files(
      folders.flatMap((folder) => [RECORD_FILE, ...names].map((name) => `${folder}/${name}`)),
    );
    return folders.map(() => {
      const [record, ...texts] = contents.splice(0, names.length + 1);
      return {
        record: record ? parseRecord(record).data : undefined,
        files: Object.fromEntries(names.map((name, index) => [name, texts[index]?.toString() ?? ""])),
      };
    });
  }

  /** Null for a file that is not there. A partial store fetches all in one transfer. */
  async files(paths: string[]): Promise<(Buffer | null)[]> {
    const { git, sha } = this;
    const ids = git instanceof Cache && paths.length > 0 && (await this.#fetch(paths).catch(() => null));
    return git.read(ids || paths.map((path) => `${sha}:${path}`));
  }

  /** The records from place `first` up to, and without, `end`. */
  async recordsBetween(first: number, end: number): Promise<LedgerRecord[]> {
    const paths = Array.from({ length: end - first }, (_, offset) => recordFile(first + offset));
    return (await this.files(paths)).map(
      (text, offset) => parseRecord(text).data ?? damaged(recordFile(first + offset)),
    );
  }

  /**
   * The id of each file, or "" where there is none. A diff fetches all that it lacks together, where reading would start a
   * transfer for each. Reading by id then spares a search of the folder of all rounds for every file.
   */
  async #fetch(paths: string[]): Promise<string[]> {
    const lines = await this.git.lines([
      "diff-tree",
      "-r",
      "--raw",
      "--shortstat",
      EMPTY_TREE,
      this.sha,
      "--",
      ...paths,
    ]);
    const ids = new Map(lines.map((line) => line.split(/\s/)).map(([, , , id = "", , path]) => [path, id]));
    return paths.map((path) => ids.get(path) ?? "");
  }

  /** Other code may fold the same records differently, so only this code's own cache is used. */
  async state(): Promise<TaskState> {
    const cache = fieldsIn(await this.file(STATE_FILE));
    requireKnownFormat(cache);
    const state = cache.foldedBy === FOLDED_BY ? stateSchema.safeParse(cache).data : undefined;
    return state ?? foldAll(null, await this.records());
  }

  /** Rounds `first` to `last`, where `first` opens a page. */
  async history(last: number, first = 1): Promise<RoundSummary[]> {
    const starts = Array.from({ length: Math.ceil((last - first + 1) / PAGE) }, (_, page) => first + page * PAGE);
    const pages = await this.git.read(starts.map((round) => `${this.sha}:${historyFile(round)}`));
    const parsed = parsedPages.get(this.git) ?? new Map<number, Page>();
    parsedPages.set(this.git, parsed);
    try {
      const rounds = starts.flatMap((start, index) => {
        const page = parsePage(pages[index] ?? Buffer.alloc(0), parsed.get(start));
        parsed.set(start, page);
        return page.rounds;
      });
      if (rounds.length === last - first + 1) return rounds;
    } catch {
      // A damaged cache is rebuilt, like one of the wrong length.
    }
    return summariesOf(await this.records()).slice(first - 1, last);
  }

  async records(): Promise<LedgerRecord[]> {
    const { git, sha } = this;
    const paths = await git.list([...LS_TREE, "-r", "-z", "--name-only", sha, "records/"]).catch(() => []);
    if (paths.length === 0) damaged("records/");
    // In a partial store a diff fetches all the files in one transfer, where reading would start one for each.
    await git.list(["diff-tree", "-r", "--shortstat", EMPTY_TREE, `${sha}:records`]).catch(() => {});
    const contents = await git.read(paths.map((_, index) => `${sha}:${recordFile(index)}`));
    // All are parsed first, so that damage does not hide a newer version's record further on.
    const records = contents.map((text) => parseRecord(text).data);
    if (records.every((record) => record !== undefined)) return records;
    const index = records.indexOf(undefined);
    // Every version that names itself in the cache has read its records back, so it knows more than we do.
    const { foldedBy = FOLDED_BY } = fieldsIn(await this.file(STATE_FILE));
    if (foldedBy !== FOLDED_BY && fieldsIn(contents[index]).type)
      throw new NewerLedgerError(`fields in ${recordFile(index)}`);
    return damaged(recordFile(index));
  }
}

const summariesOf = (records: LedgerRecord[]): RoundSummary[] =>
  records.flatMap((record) => (record.type === "round" ? [summarise(record)] : []));

/** The files that change when `records` are appended after `before`, and the state that results. */
export async function filesFor(
  before: { commit: LedgerCommit; state: TaskState } | null,
  added: LedgerRecord[],
  /** The other files of the same push. */
  given: Record<string, string | Buffer> = {},
): Promise<{ files: Files; state: TaskState }> {
  const records = added.map(readBack);
  const state = foldAll(before?.state ?? null, records);
  const files: Files = { [STATE_FILE]: json({ foldedBy: FOLDED_BY, ...state }) };
  for (const [offset, record] of records.entries()) {
    files[recordFile((before?.state.records ?? 0) + offset)] = json(record);
    if (record.type === "concluded" && record.claim) files[`${CLAIM_FOLDER}/${REPORT_FILE}`] = claimReport(state);
    const ablation = record.type === "ablated" && ablationOf(state);
    if (ablation) files[`${ablationFolder(ablation.number)}/${REPORT_FILE}`] = ablationReport(state);
    if (record.type === "intent-approved") files[INTENT_FILE] = record.text;
    if (record.type === "round") files[`${runSetFolder(record.number)}/${RECORD_FILE}`] = json(record);
  }
  const pages = before && (await revisedPages(before, state, given));
  return { files: { ...files, ...pages, ...(await historyFiles(before, records, state)) }, state };
}

/** The pages of the keeps whose worth is no longer what they say. */
async function revisedPages(
  before: { commit: LedgerCommit; state: TaskState },
  state: TaskState,
  given: Record<string, string | Buffer>,
): Promise<Files> {
  const groundsOf = (task: TaskState) => {
    const { belief } = task.search;
    const figures = [claimOf(task)?.gain, ablationOf(task)?.figures, noiseOf(belief), belief.repeats];
    return JSON.stringify([task.branch.head, task.branch.movedTo, figures]);
  };
  if (groundsOf(before.state) === groundsOf(state)) return {};
  // Older keeps than the state lists change only by these.
  const older = [
    ...[before.state, state].flatMap((task) => ablationOf(task)?.figures ?? []),
    ...state.search.undone.slice(before.state.search.undone.length),
    ...state.progress.overwritten.slice(before.state.progress.overwritten.length),
  ].map(({ round }) => round);
  const files: Files = {};
  for (const round of new Set([...state.progress.kept.map(({ number }) => number), ...older])) {
    const [path, line] = [`${runSetFolder(round)}/${REPORT_FILE}`, worthLine(state, round)];
    if (line === worthLine(before.state, round)) continue;
    const page = given[path] ?? (await before.commit.file(path));
    if (page) files[path] = withWorth(String(page), line);
  }
  return files;
}

/** The chart is redrawn after these records, since no round may follow that would redraw it. */
const REDRAWING: LedgerRecord["type"][] = ["pruned", "reverted", "concluded", "paused", "blocked", "finished"];

/** The history is in the order of recording, which with several lanes is not that of the rounds' numbers. */
async function historyFiles(
  before: { commit: LedgerCommit; state: TaskState } | null,
  records: LedgerRecord[],
  state: TaskState,
): Promise<Files> {
  const added = summariesOf(records);
  const earlier = before?.state.progress.rounds ?? 0;
  const draws =
    added.some((_, index) => isChartDue(earlier + index + 1)) ||
    (state.progress.rounds > 0 && records.some(({ type }) => REDRAWING.includes(type)));
  if (added.length === 0 && !draws) return {};

  const lastPage = earlier - (earlier % PAGE);
  const skipped = draws ? 0 : lastPage;
  const rounds = [...((await before?.commit.history(earlier, skipped + 1)) ?? []), ...added];
  const files: Files = draws ? { [CHART_FILE]: chartSvg(state, rounds) } : {};
  for (let start = lastPage; added.length > 0 && start < earlier + added.length; start += PAGE)
    files[historyFile(start + 1)] = historyLines(rounds.slice(start - skipped, start - skipped + PAGE));
  return files;
}
