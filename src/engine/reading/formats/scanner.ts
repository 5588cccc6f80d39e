import { LIMITS } from "../../base/limits.ts";
import { Columns } from "./columns.ts";
import { errorOn, LineReader } from "./lines.ts";
import { depthChangeIn, objectStartIn, parseNode, reportsInObject } from "./objects.ts";
import { lastingWords, type Report, stepIn, type Target } from "./report.ts";

/** Takes the reports that stood together in one line, object or table. */
export type OnReports = (reports: Report[], seconds: number) => void;

const TABLE_ROW = /^\s*[|│┃║├┡┣╞╠+]/;
/** A key of YAML with nothing after it, or a group in Stable-Baselines3's table. */
const HEADING = /^\s*([a-z_][\w./-]*|Train(?:ing)?|Val(?:idation)?|Test):\s*$|^\| (\w+)\/ +\| +\|$/;
const CONTINUES_OBJECT = /^(?:[\s\]}"'{]|$)/;
/** tqdm ends no line, so the next thing that is printed follows its bar. */
const BAR_BEFORE_TEXT = /(?:it\/s|s\/it)[^\]\r\n]{0,300}\](?=[^\s\]])/g;
const MAX_TABLE_LINES = 200;
/** Enough to hold the headings and the step of a report that comes next. */
const CONTEXT_LENGTH = 4000;
const HUGE_LENGTH = 200_000;
const FLOOD_REPORTS = 10_000;
const FLOOD_STRIDE = 32;
const STEP_REACH_LINES = 30;
const ERROR_REACH_LINES = 3;

/** Finds the reports of one name in a stream of text of any size, in flat memory. */
export class Scanner {
  readonly #lines: LineReader;
  readonly #columns: Columns;
  #seconds = 0;
  #isHuge = false;
  #reports = 0;
  #passedOver = 0;
  #headings: { indent: number; key: string }[] = [];
  /** The lines since the last search for a step, and the step that it found. */
  #recent: string[] = [];
  #step: number | undefined;
  #latest: { reports: Report[]; linesAgo: number } = { reports: [], linesAgo: 0 };
  #table: { lines: string[]; reports: Report[] } | null = null;
  #object: { lines: string[]; length: number; depth: number } | null = null;

  constructor(
    private readonly target: Target,
    private readonly onReports: OnReports,
    private readonly onMention: (line: string) => void = () => {},
  ) {
    this.#lines = new LineReader(target);
    this.#columns = new Columns(target, false);
  }

  /** `text` is whole lines, without colour codes. */
  add(text: string, seconds: number): void {
    const isIdle = !this.#object && !this.#table && !this.#columns.isOpen && this.#latest.reports.length === 0;
    const skips = isIdle && text.length > CONTEXT_LENGTH && !text.includes("{") && !this.#lines.mention.test(text);
    this.#isHuge = text.length > HUGE_LENGTH;
    if (skips) this.#headings = [];
    const read = skips ? text.slice(-CONTEXT_LENGTH) : text;
    // Keras redraws its bar with backspaces.
    const lines = read.replace(BAR_BEFORE_TEXT, "$&\n").split(/\r?\n|[\r\b]+/);
    if (lines.at(-1) === "") lines.pop();
    const thins = this.#reports > FLOOD_REPORTS && !this.target.joins;
    const templates = thins ? lines.map((line) => line.replace(/\d+/g, "0")) : [];
    for (const [index, line] of lines.entries()) {
      // In a flood, a line that the next repeats with other digits matters only to the curve, which is thinned anyway.
      const isRepeated = thins && !this.#object && templates[index] === templates[index + 1];
      if (isRepeated && this.#passedOver < FLOOD_STRIDE - 1) this.#passedOver++;
      else {
        this.#add(line, seconds);
        this.#passedOver = 0;
      }
    }
  }

  end(): void {
    this.#endObject();
    this.#endTable();
  }

  #add(line: string, seconds: number): void {
    if (this.#object && !CONTINUES_OBJECT.test(line)) this.#endObject();
    if (this.#table && (!TABLE_ROW.test(line) || this.#table.lines.length >= MAX_TABLE_LINES)) this.#endTable();
    this.#seconds = seconds;
    const start = this.#object ? 0 : objectStartIn(line);
    if (start < 0) {
      this.#addPlain(line);
      return;
    }
    this.#object ??= { lines: [], length: 0, depth: 0 };
    this.#object.lines.push(line);
    this.#object.length += line.length;
    this.#object.depth += depthChangeIn(line.slice(start));
    if (this.#object.depth <= 0 || this.#object.length > LIMITS.reportObjectLength) this.#endObject();
  }

  #endObject(): void {
    const lines = this.#object?.lines ?? [];
    this.#object = null;
    const text = lines.join("\n");
    this.#isHuge ||= text.length > HUGE_LENGTH;
    const start = objectStartIn(lines[0] ?? "");
    const root = this.#lines.mention.test(text) ? parseNode(text, start) : null;
    if (!root) {
      for (const line of lines) this.#addPlain(line);
      return;
    }
    const before = text.slice(Math.max(0, start - 300), start);
    const words = lastingWords(this.target.mask(before));
    const inside = reportsInObject(text, root, this.target, this.#lines).map((report) => ({
      ...report,
      form: { ...report.form, words: [...words, ...report.form.words] },
      step: report.step ?? stepIn(before),
    }));
    const outside = this.#lines.reportsIn(text, [], root);
    // What only looks like an object, such as Go's {Loss:0.4 Acc:0.9}, may still be read as text.
    if (inside.length + outside.length === 0) for (const line of lines) this.#addPlain(line);
    // The points of a series follow one another, though one object holds them.
    for (const together of runsOf(this.#copied([...outside, ...inside]), this.target.joins)) this.#emit(together);
  }

  #addPlain(line: string): void {
    const mentions = this.#lines.mention.test(line);
    const path = this.#pathOf(line);
    const reports = mentions ? this.#copied(this.#lines.reportsIn(line, path)) : [];
    const cell = reports.length === 0 ? this.#columns.line(line, mentions) : null;
    if (mentions && reports.length === 0) this.onMention(line);
    this.#noteError(line, reports);
    if (cell) this.onReports(this.#copied([cell]), this.#seconds);
    if (!cell && TABLE_ROW.test(line) && !reports.some(({ step }) => step !== undefined)) {
      this.#table ??= { lines: [], reports: [] };
      this.#table.lines.push(this.#copied(line.slice(0, 200)));
      this.#table.reports.push(...reports);
    } else if (reports.length > 0) {
      for (const report of reports) report.step ??= this.#recentStep();
      this.#emit(reports);
    }
    this.#recent.push(this.#copied(line.slice(0, 300)));
    if (this.#recent.length > 2 * STEP_REACH_LINES) this.#recent = this.#recent.slice(-STEP_REACH_LINES);
  }

  #endTable(): void {
    const { lines = [], reports = [] } = this.#table ?? {};
    this.#table = null;
    if (reports.length === 0) return;
    const step = stepIn(lines.join("\n"));
    for (const report of reports) report.step = step;
    // Rows that are drawn as a table, but hold "name: value", are a log's lines.
    const isLog = reports.every(({ line, nameAt, valueAt }) => /[:=]/.test(line.slice(nameAt, valueAt)));
    for (const together of isLog ? reports.map((report) => [report]) : [reports]) this.#emit(together);
  }

  #emit(reports: Report[]): void {
    const counts = new Map<string, number>();
    for (const { form } of this.target.joins ? [] : reports) {
      const key = JSON.stringify([form.kind, form.label, form.path]);
      form.nth = counts.get(key) ?? 0;
      counts.set(key, form.nth + 1);
    }
    this.#reports++;
    for (const report of reports) report.standsFor = 1 + this.#passedOver;
    this.onReports(reports, this.#seconds);
  }

  /** A slice of a string keeps all of that string in memory, and a copy does not. */
  #copied<Value>(value: Value): Value {
    return this.#isHuge ? structuredClone(value) : value;
  }

  #pathOf(line: string): string[] {
    const heading = HEADING.exec(line);
    if (!heading && this.#headings.length === 0) return [];
    const indent = line.search(/[^\s|]/);
    if (indent >= 0) this.#headings = this.#headings.filter((above) => above.indent < indent);
    const path = this.#headings.map(({ key }) => key);
    if (heading && path.length < LIMITS.yamlDepth) this.#headings.push({ indent, key: heading[1] ?? heading[2] ?? "" });
    return path;
  }

  /** No line is searched twice. */
  #recentStep(): number | undefined {
    const steps = this.#recent.splice(0).slice(-STEP_REACH_LINES).map(stepIn);
    this.#step = steps.findLast((step) => step !== undefined) ?? this.#step;
    return this.#step;
  }

  /** A result that is printed a field a line has its error on a line beside it. */
  #noteError(line: string, reports: Report[]): void {
    const errorOf = (text = "") => (/^\s*error\w*\s*[:=]/.test(text) ? errorOn(text) : undefined);
    const results = reports.filter(({ form }) => form.kind === "result");
    for (const report of results) report.error ??= errorOf(this.#recent.at(-1));
    if (results.length > 0) this.#latest = { reports: results, linesAgo: 0 };
    else if (this.#latest.reports.length === 0) return;
    else if (++this.#latest.linesAgo > ERROR_REACH_LINES || !/^\s*[\w./ -]+[:=]/.test(line)) this.#latest.reports = [];
    else for (const report of this.#latest.reports) report.error ??= errorOf(line);
  }
}

/** Splits reports wherever one repeats a form that is already in its group. */
function runsOf(reports: Report[], joins: boolean): Report[][] {
  const runs: Report[][] = [];
  let seen = new Set<string>();
  for (const report of reports) {
    const key = JSON.stringify(report.form);
    if (runs.length === 0 || (seen.has(key) && (joins || report.key !== undefined))) {
      runs.push([]);
      seen = new Set();
    }
    seen.add(key);
    runs.at(-1)?.push(report);
  }
  return runs;
}
