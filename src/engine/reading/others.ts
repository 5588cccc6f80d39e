import { Reader } from "./reader.ts";

const MAX_NAMES = 24;
const MAX_TRIED = 48;
const NUMBER_AHEAD = String.raw`(?=["'[(\s]*(?:[\w.]{1,20}\(\[?)?[-+]?(?:\.?\d|nan))`;
const WORD = String.raw`[\p{L}_][\p{L}\d_./@-]{0,62}`;
const NAMES = [
  // A key, a field, or a name of up to three words that opens its line or its field.
  String.raw`["']([^"'\n]{1,64})["'] *:${NUMBER_AHEAD}`,
  String.raw`(?:^|[,;|│:\t[] ?| - ) *((?:${WORD} ){0,2}${WORD}) *[:=|│ ]${NUMBER_AHEAD}`,
  String.raw`(?<=\s)(${WORD})[:=]${NUMBER_AHEAD}`,
].join("|");

/** The names that `text` seems to give numbers, with the latest last. */
export function namesIn(text: string): string[] {
  const names = new Set<string>();
  for (const [, ...groups] of text.matchAll(new RegExp(NAMES, "gmu"))) {
    const name = groups.find(Boolean)?.replace(/^METRIC /, "") ?? "";
    names.delete(name);
    if (/\p{L}/u.test(name)) names.add(name);
  }
  return [...names];
}

/** The numbers that the end of an output reports clearly, by name. They are for the record, and decide nothing. */
export function numbersIn(text: string, except: string[] = []): Record<string, number> {
  const names = namesIn(text).filter((name) => !except.includes(name));
  const found = names.slice(-MAX_TRIED).flatMap((name) => {
    const reader = new Reader({ name, read: {} });
    const sink = reader.open({ command: "run", stream: "stdout" });
    sink.text(text, 0);
    sink.end();
    const reading = reader.reading(["run"], true);
    return reading.kind === "read" ? [[name, reading.value] as const] : [];
  });
  return Object.fromEntries(found.slice(-MAX_NAMES));
}
