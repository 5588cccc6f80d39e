import { pipeline } from "node:stream/promises";
import { parse } from "csv-parse";
import { LIMITS } from "../../base/limits.ts";
import { byteLength } from "../../base/text/text.ts";
import { EventFile } from "../../reading/formats/tensorboard.ts";
import type { Sink } from "../../reading/reader.ts";
import { wholeLines } from "../../sandbox/step.ts";
import type { WrittenFile } from "./written-files.ts";

export const isEventFile = (path: string): boolean => /tfevents[^/]*$/.test(path);
export const isTable = (path: string): boolean => /\.[ct]sv$/i.test(path);

/** Hands on the lines that the command wrote to a file. */
export async function readLines(file: WrittenFile, onLines: Sink["text"]): Promise<void> {
  let offset = file.start;
  const lines = wholeLines((text) => {
    let [batch, seconds] = ["", 0];
    for (const line of text.split(/(?<=\n)/)) {
      offset += byteLength(line);
      if (batch !== "" && file.secondsAt(offset) !== seconds) {
        onLines(batch, seconds);
        batch = "";
      }
      [batch, seconds] = [batch + line, file.secondsAt(offset)];
    }
    onLines(batch, seconds);
  });
  const decoder = new TextDecoder();
  for await (const piece of file.read(file.start)) lines.add(decoder.decode(piece, { stream: true }));
  if (!file.isGrowing) lines.end();
}

/** Hands on the header of a CSV or TSV file, and the rows that the command wrote. Throws if it is malformed. */
export async function readRows(file: WrittenFile, onRow: Sink["row"]): Promise<void> {
  let start = "";
  for await (const piece of file.read(0)) {
    start = String(piece);
    break;
  }
  // Where the decimal mark is a comma, programs separate by semicolons.
  const unquoted = start.replace(/"[^"]*"|^#.*/gm, "");
  const delimiter = ["\t", ";"].find((mark) => new RegExp(`^[^,\n]*${mark}[^,\n]*$`, "m").test(unquoted)) ?? ",";
  const parser = parse({
    delimiter: /\.tsv$/i.test(file.path) ? "\t" : delimiter,
    bom: true,
    raw: true,
    info: true,
    record_delimiter: ["\r\n", "\n", "\r"],
    relax_column_count: true,
    relax_quotes: true,
    skip_empty_lines: true,
    max_record_size: LIMITS.lineLength,
  });
  type Row = { record: string[]; raw: string; info: { bytes: number; records: number } };
  await pipeline(file.read(0), parser, async (rows: AsyncIterable<Row>) => {
    for await (const { record, raw, info } of rows)
      if ((info.records === 1 || info.bytes > file.start) && (!file.isGrowing || /[\r\n]$/.test(raw)))
        onRow(record, raw.trim(), file.secondsAt(info.bytes));
  });
}

/** Hands on the scalars of a TensorBoard event file. Throws if it is damaged. */
export async function readScalars(file: WrittenFile, startedMs: number, onScalar: Sink["scalar"]): Promise<void> {
  const events = new EventFile(({ tag, value, step, wallTime }) =>
    onScalar(tag, value, step, Math.max(0, wallTime - startedMs / 1000)),
  );
  for await (const piece of file.read(file.start)) events.add(piece);
  if (!events.isWhole) throw new Error("its last record is cut off, so close the writer before the run ends");
}
