import { InputError } from "../base/errors.ts";
import { type Git, LS_TREE } from "../base/git/git.ts";
import {
  FORMAT,
  type LedgerRecord,
  type RoundSummary,
  recordSchema,
  summarise,
  summarySchema,
} from "../records/records.ts";
import { CLAIM_FOLDER, runSetFolder } from "../records/refs.ts";
import { CHART_FILE, chartSvg, isChartDue } from "../report/chart/chart.ts";
import { claimReport } from "../report/views.ts";
import { foldAll } from "../state/fold.ts";
import { stateSchema, type TaskState } from "../state/state.ts";

// The files of a ledger commit. records/ is the truth; state.json, history/ and the chart are caches of it.

/** Files and lines come in pages, so that an append rewrites the same small amount at any length. */
const PAGE = 100;
export const STATE_FILE = "state.json";
export const INTENT_FILE = "INTENT.md";
export const REPORT_FILE = "report.md";

export type Files = Record<string, string>;

const padded = (value: number, digits: number): string => String(value).padStart(digits, "0");
const recordFile = (index: number): string => `records/${padded(Math.floor(index / PAGE), 4)}/${padded(index, 6)}.json`;
const historyFile = (round: number): string => `history/${padded(Math.floor((round - 1) / PAGE), 4)}.jsonl`;
const json = (value: object): string => `${JSON.stringify({ format: FORMAT, ...value }, null, 1)}\n`;
const historyLines = (rounds: RoundSummary[]): string => rounds.map((round) => `${JSON.stringify(round)}\n`).join("");

class NewerFormat extends InputError {}

function parseJson(bytes: Buffer | null | undefined): unknown {
  const value: unknown = JSON.parse(bytes?.toString() ?? "null");
  const format: unknown = Object(value).format;
  if (typeof format === "number" && format > FORMAT) {
    throw new NewerFormat(
      `This ledger has format ${format}, and this version of Loopwright reads up to ${FORMAT}. Update Loopwright.`,
    );
  }
  return value;
}

interface Page {
  bytes: Buffer;
  rounds: RoundSummary[];
}

/** Every round reads the whole history, and all of it but a line is what it was the round before. */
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
    const text = await this.file(INTENT_FILE);
    if (text === null)
      throw new Error(`The ledger has no ${INTENT_FILE}. Restore it from the ledger branch's history.`);
    return text;
  }

  async state(): Promise<TaskState> {
    const [cache] = await this.git.read([`${this.sha}:${STATE_FILE}`]);
    try {
      return stateSchema.parse(parseJson(cache));
    } catch (error) {
      if (error instanceof NewerFormat) throw error;
      return foldAll(null, await this.records());
    }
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
    const paths = await this.git.list([...LS_TREE, "-r", "-z", "--name-only", this.sha, "records/"]);
    const contents = await this.git.read(paths.map((path) => `${this.sha}:${path}`));
    return contents.map((bytes, index) => {
      try {
        if (paths[index] !== recordFile(index)) throw new Error("A record is missing.");
        return recordSchema.parse(parseJson(bytes));
      } catch (error) {
        if (error instanceof NewerFormat) throw error;
        throw new InputError(
          `The ledger's ${recordFile(index)} is missing or damaged. Restore it from the ledger branch's history.`,
        );
      }
    });
  }
}

const summariesOf = (records: LedgerRecord[]): RoundSummary[] =>
  records.flatMap((record) => (record.type === "round" ? [summarise(record)] : []));

/** The files that change when `records` are appended after `before`, and the state that results. */
export async function filesFor(
  before: { commit: LedgerCommit; state: TaskState } | null,
  records: LedgerRecord[],
): Promise<{ files: Files; state: TaskState }> {
  const state = foldAll(before?.state ?? null, records);
  const files: Files = { [STATE_FILE]: json(state) };
  for (const [offset, record] of records.entries()) {
    files[recordFile((before?.state.records ?? 0) + offset)] = json(record);
    if (record.type === "concluded" && record.claim) files[`${CLAIM_FOLDER}/${REPORT_FILE}`] = claimReport(state);
    if (record.type === "intent-approved") files[INTENT_FILE] = record.text;
    if (record.type === "round") files[`${runSetFolder(record.number)}/record.json`] = json(record);
  }
  return { files: { ...files, ...(await historyFiles(before, records, state)) }, state };
}

/** The records after which the chart must be exact, since it may be the last that a reader gets. */
const REDRAWING: LedgerRecord["type"][] = ["pruned", "reverted", "concluded", "paused", "blocked", "finished"];

/** The history is in the order of recording, which with several lanes is not that of the rounds' numbers. */
async function historyFiles(
  before: { commit: LedgerCommit; state: TaskState } | null,
  records: LedgerRecord[],
  state: TaskState,
): Promise<Files> {
  const added = summariesOf(records);
  const earlier = before?.state.rounds ?? 0;
  const draws =
    added.some((_, index) => isChartDue(earlier + index + 1)) ||
    (state.rounds > 0 && records.some(({ type }) => REDRAWING.includes(type)));
  if (added.length === 0 && !draws) return {};

  const lastPage = earlier - (earlier % PAGE);
  const skipped = draws ? 0 : lastPage;
  const rounds = [...((await before?.commit.history(earlier, skipped + 1)) ?? []), ...added];
  const files: Files = draws ? { [CHART_FILE]: chartSvg(state, rounds) } : {};
  for (let start = lastPage; added.length > 0 && start < earlier + added.length; start += PAGE)
    files[historyFile(start + 1)] = historyLines(rounds.slice(start - skipped, start - skipped + PAGE));
  return files;
}
