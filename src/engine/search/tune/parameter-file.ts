import { closest } from "fastest-levenshtein";
import { LIMITS } from "../../base/limits.ts";
import { byteLength, formatBytes, lineAt } from "../../base/text/text.ts";
import type { Point, Space } from "../../config/tune-space.ts";
import { type Scan, type Slot, scanJson, scanYaml } from "./slots.ts";
import { scanSource } from "./source-slots.ts";

type Refusal = { ok: false; problem: string };
export type ReadResult = { ok: true; point: Point } | Refusal;
export type WriteResult = { ok: true; text: string } | Refusal;

const BOM = "\uFEFF";
const QUOTED_CHARACTERS = 60;

/** The values that the file gives now. They may lie outside the space, but a range needs a number. */
export function readParameters(fileName: string, text: string, space: Space): ReadResult {
  const found = locate(fileName, text, Object.keys(space));
  if (!found.ok) return found;
  const point: Point = {};
  for (const slot of found.slots) {
    const choices = space[slot.name]?.choices;
    const value = choices
      ? (slot.readings.find((reading) => choices.includes(reading)) ?? slot.readings[0])
      : slot.readings.find((reading) => typeof reading === "number" && Number.isFinite(reading));
    if (value === undefined) {
      return refuse(fileName, text, slot.start, `${describe(text, slot)}. Write a number, or give it choices.`);
    }
    point[slot.name] = value;
  }
  return { ok: true, point };
}

/** Replaces the text of the values that differ, and not one other character. */
export function writeParameters(fileName: string, text: string, point: Point): WriteResult {
  const found = locate(fileName, text, Object.keys(point));
  if (!found.ok) return found;
  let written = text;
  // From the end, so that the offsets still to come stay true.
  for (const slot of found.slots.toSorted((a, b) => b.start - a.start)) {
    const value = point[slot.name];
    if (value === undefined || slot.readings.includes(value)) continue;
    written = written.slice(0, slot.start) + slot.spell(value) + written.slice(slot.end);
    // A file that says something else than the ledger would teach the search a falsehood.
    const reread = locate(fileName, written, [slot.name]);
    if (!reread.ok || !reread.slots[0]?.readings.includes(value)) {
      const cause = `${slot.name} cannot hold ${JSON.stringify(value)} in this kind of file`;
      return refuse(fileName, text, slot.start, `${cause}. Leave out that value, or move ${slot.name} to a JSON file.`);
    }
  }
  return { ok: true, text: written };
}

const MOST_SETTINGS = 100;

/** The file's first plain values, and its text without them. Two files with the same `rest` differ only in those values. */
export function splitSettings(fileName: string, text: string): { settings: Point; rest: string } {
  const found = scan(fileName, text);
  const all = found.ok ? found.slots.toSorted((a, b) => a.start - b.start) : [];
  const counts = new Map<string, number>();
  for (const { name } of all) counts.set(name, (counts.get(name) ?? 0) + 1);
  const isPlain = ({ name, readings, start, end }: Slot) =>
    counts.get(name) === 1 && readings.length > 0 && name.length + end - start <= 2 * QUOTED_CHARACTERS;
  const slots = all.filter(isPlain).slice(0, MOST_SETTINGS);
  const starts = [0, ...slots.map(({ end }) => end)];
  return {
    settings: Object.fromEntries(slots.flatMap(({ name, readings }) => readings.slice(0, 1).map((it) => [name, it]))),
    rest: starts.map((from, i) => text.slice(from, slots[i]?.start)).join("\0"),
  };
}

/** One slot with a plain value for each name. */
function locate(fileName: string, text: string, names: string[]): { ok: true; slots: Slot[] } | Refusal {
  if (byteLength(text) > LIMITS.parameterFileBytes) {
    const cause = `the file is over ${formatBytes(LIMITS.parameterFileBytes)}`;
    return refuse(fileName, text, 0, `${cause}. Move the parameters to a file of their own.`);
  }
  const found = scan(fileName, text);
  if (!found.ok) return refuse(fileName, text, found.offset, found.text);
  const slots: Slot[] = [];
  for (const name of names) {
    const [slot, again] = found.slots.filter((candidate) => candidate.name === name);
    if (!slot)
      return { ok: false, problem: `${fileName}: ${name} is not set here. ${fixForMissing(name, found.slots)}` };
    if (again) {
      const cause = `${name} is set here and on line ${lineAt(text, slot.start)}`;
      return refuse(fileName, text, again.start, `${cause}. Set it once, or rename one of the two.`);
    }
    if (slot.readings.length === 0) {
      return refuse(fileName, text, slot.start, `${describe(text, slot)}. Write a plain number, string or boolean.`);
    }
    slots.push(slot);
  }
  return { ok: true, slots };
}

function scan(fileName: string, text: string): Scan {
  const shift = text.startsWith(BOM) ? BOM.length : 0;
  const body = text.slice(shift);
  const scanner = /\.jsonc?$/i.test(fileName) ? scanJson : /\.ya?ml$/i.test(fileName) ? scanYaml : undefined;
  const found = scanner ? scanner(body) : scanSource(fileName, body);
  if (!found.ok) return { ...found, offset: found.offset + shift };
  return {
    ok: true,
    slots: found.slots.map((slot) => ({ ...slot, start: slot.start + shift, end: slot.end + shift })),
  };
}

function fixForMissing(name: string, slots: Slot[]): string {
  const names = slots.filter(({ readings }) => readings.length > 0).map((slot) => slot.name);
  if (names.length === 0) return "Add it with its starting value.";
  const nearest =
    names.find((other) => other.toLowerCase() === name.toLowerCase() || other.endsWith(`.${name}`)) ??
    closest(name, names);
  return `Add it with its starting value, or correct the name among the parameters: the nearest is ${nearest}.`;
}

function describe(text: string, { name, start, end }: Slot): string {
  const value = text.slice(start, end).replace(/\s+/g, " ").trim() || "empty";
  return `${name} is ${value.length > QUOTED_CHARACTERS ? `${value.slice(0, QUOTED_CHARACTERS)}…` : value}`;
}

function refuse(fileName: string, text: string, offset: number, message: string): Refusal {
  return { ok: false, problem: `${fileName}:${lineAt(text, offset)}: ${message}` };
}
