import { stripEscapes } from "./text/inert.ts";

/** What a line said of a name. `value` is null unless that was a finite number. */
export interface Report {
  value: number | null;
  text: string;
}

const NUMBER = String.raw`[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?`;
// A wrapper such as tensor( or np.float64( may come first. What follows must end the number: 1,000 and 3/10 are not 1 and 3.
const VALUE = new RegExp(
  String.raw`^(?:[a-z][\w.]*\((?:\[(?=[^,\s]+\]))?|["'])?(${NUMBER})%?(?=$|[\s;|)\]}"']|,(?!\d)|\.(?:\s|$))`,
  "i",
);
// After a word, a name is the end of a longer one: "best loss: 1" does not report "loss".
const FIELD_START = /(?:^\s*|\bMETRIC\s+|[,;|[\]({\t]\s*|\S*\d[%:]?\s+|[:=]\s*\S+\s+|\s[-–]\s+)["']?$/;
const WHOLE_LINE = /^\s*(?:METRIC\s+)?([A-Za-z_][\w./@-]{0,63})\s*[:=]\s*(\S+)\s*$/;

function toReport(text: string): Report {
  const value = Number(VALUE.exec(text)?.[1] ?? Number.NaN);
  return { value: Number.isFinite(value) ? value : null, text };
}

function jsonObject(line: string): Record<string, unknown> | undefined {
  const text = line.trim();
  if (!text.startsWith("{") || !text.endsWith("}")) return undefined;
  try {
    // Python writes these bare words, which JSON lacks.
    return JSON.parse(text.replace(/(?<=[:,[]\s*)(-?Infinity|NaN)(?=\s*[,}\]])/g, '"$1"'));
  } catch {
    return undefined;
  }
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
  for (let at = line.lastIndexOf(name); at >= 0; at = at === 0 ? -1 : line.lastIndexOf(name, at - 1)) {
    const after = line.slice(at + name.length, at + name.length + 2000);
    const separator = /^["']?\s*[:=]\s*/.exec(after);
    const before = line.slice(0, at).trimStart();
    // The x keeps a cut from looking like the start of the line.
    const context = before.length > 100 ? `x${before.slice(-100)}` : before;
    if (separator && FIELD_START.test(context)) return toReport(after.slice(separator[0].length).trim());
  }
  return undefined;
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
