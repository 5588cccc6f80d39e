import { dirname } from "node:path";
import { createContext, Script } from "node:vm";
import { messageOf } from "../../base/errors.ts";
import { oneLine, stripEscapes } from "../../base/text/text.ts";
import { namesIn, numbersIn } from "../../reading/explain.ts";
import { Reader, type Reading, type Sink, type Source, type Wanted } from "../../reading/reader.ts";
import type { Curves, Origins } from "../../reading/series.ts";
import { isEventFile, isTable, readLines, readRows, readScalars } from "./file-formats.ts";
import type { WrittenFile } from "./written-files.ts";

const TAIL_LENGTH = 16_000;
const MAX_NAMES = 100;
const PATTERN_TIMEOUT_MS = 3000;

/** Only a script's time-out can interrupt a regular expression. */
const timed = { script: new Script("work()"), context: {} };

export type TextSink = Pick<Sink, "text" | "end">;

/** Follows an evaluation's output and files for the numbers that it is to report, in flat memory. */
export class Readings {
  readonly #readers: Reader[];
  /** What keeps a number from being read at all, by name. */
  readonly #faults = new Map<string, Reading>();
  readonly #tails: { source: Source; text: string }[] = [];
  /** Some of the columns, tags and keys that the result files have, by their glob. */
  readonly #namesInFiles = new Map<string, Set<string>>();

  /** `drawn` names further numbers, whose series are recorded and never judged. */
  constructor(
    private readonly wanted: Wanted[],
    private readonly drawn: Wanted[],
    private readonly mask: (text: string) => string,
  ) {
    this.#readers = [...wanted, ...drawn].map((number) => new Reader(number, mask));
  }

  /** Readings of the same numbers that have seen nothing. */
  afresh(): Readings {
    return new Readings(this.wanted, this.drawn, this.mask);
  }

  /** The globs of the files that hold results. */
  get files(): string[] {
    return [...new Set(this.#readers.flatMap(({ wanted }) => wanted.read.file ?? []))];
  }

  /** A place for one stream of a command, or for a file that it redirects to. */
  follow(source: Source): TextSink {
    const readers = this.#readers.filter(({ wanted }) => wanted.read.file === undefined);
    const sink = this.#open(readers, source);
    const tail = { source, text: "" };
    this.#tails.push(tail);
    return {
      text: (lines, seconds) => {
        tail.text = (tail.text + lines).slice(-TAIL_LENGTH);
        sink.text(lines, seconds);
      },
      end: sink.end,
    };
  }

  /** Reads what a command wrote of the files that `glob` matches. */
  async readFiles(command: string, glob: string, files: WrittenFile[], startedMs: number): Promise<void> {
    const readers = this.#readers.filter(({ wanted }) => wanted.read.file === glob);
    const names = new Set<string>();
    if (files.length > 0) this.#namesInFiles.set(glob, names);
    const note = (found: string[]) => {
      for (const name of found) if (names.size < MAX_NAMES) names.add(name);
    };
    const byPattern = readers.some(({ wanted }) => wanted.read.pattern !== undefined);
    // The event files of a folder are one run's, one after another.
    const sinks = new Map<string, Sink>();
    for (const file of files) {
      const path = isEventFile(file.path) ? `${dirname(file.path)}/` : file.path;
      const sink = sinks.get(path) ?? this.#open(readers, { command, stream: "file", path });
      sinks.set(path, sink);
      try {
        if (isEventFile(file.path)) {
          await readScalars(file, startedMs, (tag, ...point) => {
            note([tag]);
            sink.scalar(tag, ...point);
          });
        } else if (isTable(file.path) && !byPattern) {
          await readRows(file, (cells, line, seconds) => {
            if (names.size === 0) note(cells);
            sink.row(cells, line, seconds);
          });
        } else {
          await readLines(file, (lines, seconds) => {
            if (names.size === 0) note(namesIn(lines.slice(0, TAIL_LENGTH)));
            sink.text(lines, seconds);
          });
        }
      } catch (error) {
        const why = oneLine(this.mask(messageOf(error)), 200);
        for (const { wanted } of readers)
          this.#faults.set(wanted.name, { kind: "bad-file", file: this.mask(file.path), why });
      }
    }
    for (const sink of sinks.values()) sink.end();
  }

  /** A wanted number, as `commands` reported it. See `Reader` for `guesses`. */
  reading(name: string, commands: string[], guesses = false): Reading {
    const reader = this.#readers.find(({ wanted }) => wanted.name === name);
    if (!reader) throw new Error(`Nothing reads ${name}.`);
    const { file } = reader.wanted.read;
    if (file !== undefined && !reader.hasSeen(commands)) return { kind: "no-file", file };
    return this.#faults.get(name) ?? reader.reading(commands, guesses);
  }

  /**
   * A judged number's curve is the series that was read, if that has several points. Otherwise the longest counts. A
   * curve that `only` names is drawn from there, or not at all.
   */
  curves(names: string[], readings: Map<string, Reading>, only?: Origins): { curves: Curves; origins: Origins } {
    const curves: Curves = {};
    const origins: Origins = new Map();
    for (const reader of this.#readers.filter(({ wanted }) => names.includes(wanted.name))) {
      const { name } = reader.wanted;
      const isJudged = this.wanted.includes(reader.wanted);
      const drawn = reader.curve(isJudged ? readings.get(name) : undefined, only?.get(name));
      const known = Object.hasOwn(curves, name) ? (curves[name]?.length ?? 0) : 0;
      if (!drawn || drawn.points.length <= known || (known > 1 && readings.has(name))) continue;
      curves[name] = drawn.points;
      origins.set(name, drawn.origin);
    }
    return { curves, origins };
  }

  /** The names that a person could have meant, where `name` was not found. */
  namesBeside(name: string, commands: string[]): string[] {
    const file = this.wanted.find((wanted) => wanted.name === name)?.read.file;
    if (file === undefined) return Object.keys(this.others(commands)).reverse();
    return [...(this.#namesInFiles.get(file) ?? [])].map((other) => oneLine(this.mask(other), 64));
  }

  /** The other numbers near the end of the output. Standard error is looked at only where there is nothing else. */
  others(commands: string[]): Record<string, number> {
    const except = this.wanted.map(({ name }) => name);
    const numbersOf = (isError: boolean) =>
      this.#tails
        .filter(({ source }) => commands.includes(source.command) && (source.stream === "stderr") === isError)
        .map(({ text }) => (text.length < TAIL_LENGTH ? text : text.replace(/^.*/, "")))
        // Masking comes first, since a name could hold a secret.
        .flatMap((text) => Object.entries(numbersIn(this.mask(stripEscapes(text)), except)));
    const found = numbersOf(false);
    return Object.fromEntries(found.length > 0 ? found : numbersOf(true));
  }

  #open(readers: Reader[], source: Source): Sink {
    const sinks = readers.map((reader) => ({ wanted: reader.wanted, sink: reader.open(source) }));
    return {
      text: (lines, seconds) => {
        const plain = lines.includes("\x1b") ? stripEscapes(lines) : lines;
        for (const { wanted, sink } of sinks) this.#inTime(wanted, () => sink.text(plain, seconds));
      },
      row: (...row) => {
        for (const { sink } of sinks) sink.row(...row);
      },
      scalar: (...scalar) => {
        for (const { sink } of sinks) sink.scalar(...scalar);
      },
      end: () => {
        for (const { sink } of sinks) sink.end();
      },
    };
  }

  #inTime({ name, read }: Wanted, work: () => void): void {
    if (read.pattern === undefined) work();
    else if (!this.#faults.has(name)) {
      try {
        timed.script.runInContext(createContext(Object.assign(timed.context, { work })), {
          timeout: PATTERN_TIMEOUT_MS,
        });
      } catch (error) {
        if (Object(error).code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
        this.#faults.set(name, { kind: "slow-pattern" });
      }
    }
  }
}
