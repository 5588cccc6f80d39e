import { stripEscapes } from "./text/inert.ts";
import { jsonIn } from "./text/json.ts";

/** What a line said of a name. `value` is null unless that was a finite number. */
export interface Report {
  value: number | null;
  text: string;
  /** `own`: it opens its line, or is in a JSON line. `field`: one of several. `near`: it follows a word, as in "best loss: 1". */
  place: "own" | "field" | "near";
}

const NUMBER = String.raw`[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?`;
// A wrapper such as tensor( or np.float64( may come first. What follows must end the number: 1,000 and 3/10 are not 1 and 3.
const VALUE = new RegExp(
  String.raw`^(?:[a-z][\w.]*\((?:\[(?=[^,\s]+\])|["'])?|["'])?(${NUMBER})%?(?=$|[\s;|)\]}"'±]|,(?!\d)|\.(?:\s|$))`,
  "i",
);
const LINE_START = /^(?:METRIC\s+(?:\S[^\s=]*=\S+\s+)*)?$/;
const FIELD_START = /(?:[,;|[\]({\t]\s*|(?:^|\s)[-+\d][\d.,/:e+-]*%?:?\s+|\S=\S+\s+|\s[-–]\s+)["']?$/;
/** What Python's logging and torchrun put before a message. */
const LOG_PREFIX = /(?:\b(?:INFO|WARNING|DEBUG)(?::[\w.]+:|:?\s)|\]:)\s*$/;
const WHOLE_LINE = /^\s*(?:METRIC\s+)?([A-Za-z_][\w./@-]{0,63})\s*[:=]\s*(\S+)\s*$/;

function toReport(text: string, place: Report["place"] = "own"): Report {
  const value = Number(VALUE.exec(text.replace("−", "-"))?.[1] ?? Number.NaN);
  return { value: Number.isFinite(value) ? value : null, text, place };
}

function jsonObject(line: string): Record<string, unknown> | undefined {
  const text = line.trim();
  if (!text.startsWith("{") || !text.endsWith("}")) return undefined;
  // Python writes these bare words, which JSON lacks.
  const value = jsonIn(text.replace(/([:,[]\s*)(-?Infinity|NaN)(?=\s*[,}\]])/g, '$1"$2"'));
  return value === undefined ? undefined : Object(value);
}

/** The last report of exactly `name` in one line of output. */
export function reportIn(rawLine: string, name: string): Report | undefined {
  const line = stripEscapes(rawLine);
  const object = jsonObject(line);
  if (object) {
    if (!Object.hasOwn(object, name)) return undefined;
    const value = object[name];
    return toReport(typeof value === "string" ? value : JSON.stringify(value));
  }
  let found: Report | undefined;
  for (let at = line.indexOf(name); at >= 0; at = line.indexOf(name, at + 1)) {
    const after = line.slice(at + name.length, at + name.length + 2000);
    const separator = /^["']?\s*[:=]\s*/.exec(after);
    if (!separator) continue;
    // The x keeps a cut from looking like the start of the line.
    const before = at > 200 ? `x${line.slice(at - 200, at)}` : line.slice(0, at).trimStart();
    const place = LINE_START.test(before)
      ? "own"
      : FIELD_START.test(before) || LOG_PREFIX.test(before)
        ? "field"
        : /\s$/.test(before)
          ? "near"
          : null;
    if (!place || (place === "near" && found)) continue;
    const report = toReport(after.slice(separator[0].length).trim(), place);
    found = found && found.place !== "near" ? laterReport(found, report) : report;
  }
  return found;
}

/**
 * Which of two reports counts. The later one does, but a number in a progress line does not replace one that had its
 * own line, and after only progress lines a near miss leaves it unclear which was meant.
 */
export function laterReport(earlier: Report | undefined, later: Report): Report | undefined {
  if (later.place === "own") return later;
  if (earlier?.place === "own") return later.place === "field" && later.value === null ? later : earlier;
  return later.place === "field" ? later : earlier && { ...later, value: null };
}

/** The last line of a log that looks like an attempt to report `name`. */
export function nearMissIn(log: string, name: string): string | undefined {
  const plain = (text: string) => text.toLowerCase().replace(/[\s_-]+/g, " ");
  return log.split("\n").findLast((line) => plain(line).includes(plain(name)) && /\d|nan/i.test(line));
}

/** Every number that `output` reports on a line of its own or in a JSON line, for the record. The last ones win. */
export function metricsIn(output: string, most: number): Record<string, number> {
  const found = new Map<string, number>();
  for (const line of stripEscapes(output).split(/[\r\n]+/)) {
    const [, name, text] = WHOLE_LINE.exec(line) ?? [];
    const pairs = name ? [[name, text]] : Object.entries(jsonObject(line) ?? {});
    for (const [key, value] of pairs) {
      const number = typeof value === "object" ? null : toReport(String(value)).value;
      found.delete(String(key));
      if (number !== null && String(key).length <= 64) found.set(String(key), number);
    }
  }
  return Object.fromEntries([...found].slice(-most));
}
