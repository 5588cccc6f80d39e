import { hash32 } from "../base/text/hash.ts";
import { oneLine } from "../base/text/text.ts";
import type { Direction } from "../config/fields.ts";
import type { Read } from "../config/numbers.ts";
import { type Choice, choicesAmong, choicesBefore, choicesOnLine, choicesWithin } from "./choices.ts";
import { factorBetween, NO_UNIT, scaled } from "./formats/amount.ts";
import { Columns } from "./formats/columns.ts";
import { LineReader } from "./formats/lines.ts";
import { matchesIn } from "./formats/pattern.ts";
import { type Form, lastingWords, PLAIN_FORM, type Report, type Target } from "./formats/report.ts";
import { Scanner } from "./formats/scanner.ts";
import { type Point, type Series, Tally } from "./series.ts";
import { areAlike, candidatesAmong, differ, indexInShape, isSameForm, isSetting, type Shape } from "./settle.ts";

/** A number that a run is to report. */
export interface Wanted {
  name: string;
  read: Read;
  direction?: Direction | undefined;
  /** Where the baseline had it. Without one, this run's output must be clear by itself. */
  shape?: Shape | undefined;
}

/** Where text comes from. `file` is one that the command redirects to, or one that `read.file` names. */
export type Source = Pick<Shape, "command" | "stream"> & { path?: string };

export type Reading =
  | { kind: "read"; value: number; line: string; shape: Shape }
  | { kind: "missing"; choices: Choice[] }
  | { kind: "moved"; baseline: string; line: string | null }
  | { kind: "unclear"; choices: Choice[] }
  | { kind: "partly"; line: string; choices: Choice[] }
  | { kind: "not-finite"; line: string }
  | { kind: "other-unit"; line: string; baseline: string }
  | { kind: "error"; line: string; error: string }
  | { kind: "too-many" }
  | { kind: "slow-pattern" }
  | { kind: "no-file"; file: string }
  | { kind: "bad-file"; file: string; why: string };

/** Takes what one stream or file holds. */
export interface Sink {
  /** Whole lines, without colour codes. */
  text(lines: string, seconds: number): void;
  /** A row of a CSV or TSV file. */
  row(cells: string[], line: string, seconds: number): void;
  /** A named number that needs no parsing. */
  scalar(name: string, value: number, step: number, seconds: number): void;
  end(): void;
}

const STREAMS: Shape["stream"][] = ["stdout", "file", "stderr"];
const LINE_BYTES = 200;

/** Follows a run's output for one number, and then says what that number is. */
export class Reader {
  readonly #target: Target;
  readonly #sources: { source: Source; tally: Tally; columns: Columns }[] = [];

  /** `mask` hides secrets in all that is quoted or stored. */
  constructor(
    readonly wanted: Wanted,
    private readonly mask: (text: string) => string = (text) => text,
  ) {
    const { name, read, shape } = wanted;
    const decimal = read.decimal ?? (shape?.grouped ? "grouped" : undefined);
    this.#target = { name: read.key ?? name, decimal, joins: read.take !== undefined, mask };
  }

  open(source: Source): Sink {
    const { read, shape } = this.wanted;
    const target = this.#target;
    const tally = new Tally(read, (form) => shape !== undefined && isSameForm(form, shape.form));
    const columns = new Columns(target, true);
    // The latest command is looked at first.
    this.#sources.unshift({ source, tally, columns });
    const add = (reports: Report[], seconds: number) => tally.add(reports, seconds);
    const scanner = new Scanner(target, add, (line) => {
      if (/\d/.test(line) || tally.mention === null) tally.mention = line.slice(0, 1000);
    });
    let rowSeconds = 0;
    const pattern = read.pattern === undefined ? null : new RegExp(read.pattern, "gd");
    return {
      text: (lines, seconds) => {
        if (!pattern) return scanner.add(lines, seconds);
        for (const line of lines.split(/[\r\n\b]+/))
          for (const match of matchesIn(line, pattern, target.decimal)) add([{ ...match, form: PLAIN_FORM }], seconds);
      },
      row: (cells, line, seconds) => {
        rowSeconds = seconds;
        for (const report of columns.row(cells, line)) add([report], seconds);
      },
      scalar: (name, value, step, seconds) => {
        if (name !== target.name) return;
        const amount = { kind: "amount", value, unit: NO_UNIT, resolution: 0, grouped: false } as const;
        const line = `${name}: ${value} at step ${step}`;
        const report = { form: PLAIN_FORM, line, nameAt: 0, valueAt: name.length + 2, step };
        add([{ ...report, value: Number.isFinite(value) ? amount : { kind: "not-finite" } }], seconds);
      },
      end: () => {
        scanner.end();
        for (const report of columns.settle()) add([report], rowSeconds);
      },
    };
  }

  hasSeen(commands: string[]): boolean {
    return this.#sources.some(({ source }) => commands.includes(source.command));
  }

  /**
   * The number, from the output of `commands` alone. In doubt, `guesses` takes the likeliest, which is for runs that
   * have no baseline to settle it and nobody to ask.
   */
  reading(commands: string[], guesses = false): Reading {
    const { shape, read } = this.wanted;
    const found = this.#found(commands);
    if (shape) {
      const there = found.filter(({ source }) => source.command === shape.command && source.stream === shape.stream);
      const all = there.map((entry) => ({ form: this.#formOf(entry), step: entry.series.last.step }));
      const match = there[indexInShape(all, shape, (read.take ?? "last") !== "last")];
      if (match) return this.#valueOf(match, found);
      const other = found.at(-1)?.series.last.line;
      return { kind: "moved", baseline: shape.line, line: other === undefined ? null : this.#quote(other) };
    }

    const [first, ...rivals] = this.#candidates(found.filter(({ series }) => !isSetting(series)));
    if (!first) return { kind: "missing", choices: this.#masked(this.#choicesNear(commands)) };
    if (rivals.length === 0 || guesses) return this.#valueOf(first, found);
    const all = [first, ...rivals];
    const choices = choicesAmong(
      all.map(({ series }) => series.last),
      read,
      found.map(({ series }) => series.last.line),
    );
    const byFile = all.map(({ source, series: { last } }) => ({
      line: `${source.path}: ${last.line}`,
      read: { ...read, file: source.path?.replace(/\d+/g, "*") },
      value: last.value.kind === "amount" ? last.value.value : null,
    }));
    const isByFile = new Set(all.map(({ source }) => source.path)).size === all.length && read.file !== undefined;
    return { kind: "unclear", choices: this.#masked(isByFile ? byFile : choices) };
  }

  /**
   * The series that was read, unless that is one closing line and the same name was reported along the way.
   * Part of a run may lack that series so far, so `origin` can name the only one that will do.
   */
  curve(reading?: Reading, origin?: string): { points: Point[]; origin: string } | undefined {
    const all = this.#found(this.#sources.map(({ source }) => source.command));
    const shape = reading?.kind === "read" ? reading.shape : this.wanted.shape;
    const isRead = (entry: Found) =>
      entry.source.stream === shape?.stream && isSameForm(this.#formOf(entry), shape.form);
    const plain = all.filter(({ series }) => series.form.kind !== "variant");
    const byLength = (plain.length > 0 ? plain : all).toSorted((a, b) => b.series.count - a.series.count);
    const read = all.find(isRead);
    const likeliest = read && read.series.count > 1 ? read : byLength[0];
    const drawn = origin === undefined ? likeliest : all.find((entry) => this.#originOf(entry) === origin);
    return drawn && { points: drawn.series.curveIn(shape?.unit ?? null), origin: this.#originOf(drawn) };
  }

  #originOf(entry: Found): string {
    const { kind, label, nth, path, words } = this.#formOf(entry);
    const { command, stream } = entry.source;
    return hash32(JSON.stringify([command, stream, kind, label, nth, path, words])).toString(36);
  }

  /** Every series, by stream, and within a stream the oldest first. */
  #found(commands: string[]): Found[] {
    const sources = this.#sources.filter(({ source }) => commands.includes(source.command));
    return STREAMS.flatMap((stream) => sources.filter(({ source }) => source.stream === stream)).flatMap(
      ({ source, tally }) => tally.series.map((series) => ({ source, series })),
    );
  }

  /** The first source that has the very name is read. Files that `read.file` matches rank alike. */
  #candidates(found: Found[]): Found[] {
    const { take = "last", file } = this.wanted.read;
    const sources = [...new Set(found.map(({ source }) => source))];
    const within = (source: Source): Found[] => {
      const all = found.filter((entry) => entry.source === source).map(({ series }) => series);
      return candidatesAmong(all, take !== "last").map((series) => ({ source, series }));
    };
    if (file !== undefined) return sources.flatMap(within);
    const source = found.find(({ series }) => series.form.kind !== "variant")?.source ?? sources[0];
    if (!source) return [];
    const chosen = within(source);
    const passedOver = sources.slice(0, sources.indexOf(source)).flatMap(within);
    return [...chosen, ...passedOver.filter(({ series }) => chosen.every((it) => differ(series, it.series)))];
  }

  #valueOf({ source, series }: Found, found: Found[]): Reading {
    const { read, direction, shape: settled } = this.wanted;
    const { value: last, error } = series.last;
    const line = this.#quote(series.last.line, series.last.nameAt);
    const said = error && this.#quote(error);
    // A failed run prints a placeholder such as 0 or -1. An "error" field beside a fractional baseline score is no failure.
    const isRemark = settled ? said === settled.error : last.kind === "amount" && !Number.isInteger(last.value);
    if (said && !isRemark) return { kind: "error", line, error: said };
    if (last.kind === "partly" || last.kind === "list")
      return { kind: "partly", line, choices: this.#masked(choicesWithin(series.last, read)) };

    // pandas writes NaN as an empty cell. Only the baseline's table can tell that from a row that leaves the number out.
    const table = this.#sources.find((it) => it.source === source)?.columns;
    if (settled?.isInEveryRow && table?.gaps?.last && read.take !== "best")
      return { kind: "not-finite", line: this.#quote(table.gaps.last) };

    const takesLast = (read.take ?? "last") === "last";
    const amount = last.kind === "amount" ? last : null;
    const value = takesLast ? (amount?.value ?? Number.NaN) : series.summary(direction);
    if (value === null) return { kind: "too-many" };
    if (!Number.isFinite(value)) return { kind: "not-finite", line };
    const from = (takesLast ? amount?.unit : series.unit) ?? NO_UNIT;
    const unit = settled?.unit ?? amount?.unit ?? from;
    const factor = factorBetween(from, unit);
    if (factor === null) return { kind: "other-unit", line, baseline: settled?.line ?? "" };

    const form = this.#formOf({ source, series });
    const beside = found.filter((other) => other.source.stream === source.stream).map((other) => this.#formOf(other));
    const twins = beside.filter((other) => areAlike(other, form) && !isSameForm(other, form));
    const shape: Shape = {
      command: source.command,
      stream: source.stream,
      form,
      twins: twins.map(({ words }) => words.join()),
      error: said,
      unit: { ...unit, text: this.mask(unit.text), family: this.mask(unit.family) },
      // If the baseline was 987, a later "1,012" means 1012 and not 1.012.
      grouped: amount !== null && (amount.grouped || Math.abs(amount.value) >= 100),
      ...(table?.isOpen && !table.gaps && { isInEveryRow: true }),
      line,
    };
    return { kind: "read", value: scaled(value, factor), line, shape };
  }

  /** A form as it is stored: without secrets, and with its file's path among its words. */
  #formOf({ source: { path = "" }, series: { form } }: Found): Form {
    const words = [...this.mask(path).split("/").flatMap(lastingWords), ...form.words].map(this.mask);
    return { ...form, label: this.mask(form.label), path: form.path.map(this.mask), words };
  }

  #choicesNear(commands: string[]): Choice[] {
    const sources = this.#sources.filter(({ source }) => commands.includes(source.command));
    const lines = sources.flatMap(({ tally }) => tally.mention ?? []);
    const line = lines.find((text) => /\d/.test(text)) ?? lines[0];
    if (line === undefined) return [];
    const nameAt = Math.max(0, line.search(new LineReader(this.#target).mention));
    const wordAt = line.slice(0, nameAt).search(/[^\s,;|([{]*$/);
    const { read } = this.wanted;
    const choices = [
      ...choicesBefore(line, nameAt, this.#target.name, read),
      ...choicesOnLine(line, wordAt, [nameAt + 1, line.length], read),
    ];
    return choices.length > 0 ? choices : [{ line, read: null, value: null }];
  }

  #masked(choices: Choice[]): Choice[] {
    return choices.map(({ line, read, value }) => ({
      line: this.#quote(line),
      read: JSON.stringify(read) === this.mask(JSON.stringify(read)) ? read : null,
      value,
    }));
  }

  /** Masking comes before the cut, which could leave half of a secret. */
  #quote(line: string, nameAt = 0): string {
    const masked = this.mask(line);
    const from = nameAt > LINE_BYTES / 2 ? nameAt - LINE_BYTES / 4 : 0;
    return oneLine(from > 0 ? `…${masked.slice(from)}` : masked, LINE_BYTES);
  }
}

interface Found {
  source: Source;
  series: Series;
}
