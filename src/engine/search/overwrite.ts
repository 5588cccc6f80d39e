import { shortHash } from "../base/text/hash.ts";
import type { FileEdit } from "../policy/classify.ts";
import { languageOf } from "../policy/metric/syntax.ts";
import type { Overwritten, Trace } from "../records/change.ts";
import type { RoundSummary } from "../records/records.ts";
import { overwrittenIn, type TaskState } from "../state/state.ts";
import { standingKeeps } from "./keeps.ts";

// Finds the keeps of which later keeps have left nothing. Lines are too coarse for that, since two settings share a
// line and code is moved and wrapped. So a change is taken as the words that it adds and removes, each with the names
// that stand before it on its line. Whatever that cannot account for leaves a keep its credit.

/** A larger change is never taken for overwritten, so that the history stays small. */
const MAX_MARKS = 200;
/** A longer file is data, and counts as one word. */
const MAX_CHARACTERS = 500_000;

/** A name, a number or an operator. */
const WORD = /[\p{L}_][\p{L}\p{N}_]*|-?\.?\d[\w.]*(?:(?<=e)[-+]\d+)?|[=!]=|[^\s\p{L}\p{N}()[\]{}"'`,;:.=]/giu;
const NAME = /^[\p{L}_]/u;
const STRING = /("(?:[^"\\\n]|\\.){0,500}"|'(?:[^'\\\n]|\\.){0,500}')/.source;

interface Word {
  text: string;
  /** Its file, the first name on its line, and the last name before it. */
  place: string;
  /** Of its line, where that has a meaning. */
  indent: number;
  /** What its line can be known by after an edit, and the line's brackets and other punctuation, which are no words. */
  line: { key: string; shape: string };
}

function wordsIn(path: string, content: string | null): Word[] {
  if (content === null) return [];
  if (content.length > MAX_CHARACTERS || content.includes("\0"))
    return [{ text: shortHash(content), place: path, indent: 0, line: { key: path, shape: "" } }];
  const language = languageOf(path, content) ?? (/\.(ya?ml|toml|ini|cfg|conf|gin|env)$/i.test(path) && "settings");
  const comment = language === "script" || language === "c" ? "//" : language === "lua" ? "--" : "(?<!\\S)#";
  const code = language ? content.replace(new RegExp(`${STRING}|${comment}.*`, "g"), "$1") : content;
  return code.split("\n").flatMap((line) => {
    const indent = language === "python" || language === "settings" ? line.search(/\S/) : 0;
    let [first, last] = ["", ""];
    const texts = line.match(WORD) ?? [];
    const own = { key: `${path}\n${texts[0]} ${texts.length}`, shape: line.replace(WORD, "_").replace(/[\s"']/g, "") };
    return texts.map((text) => {
      const place = `${path}\n${first} ${last}`;
      if (NAME.test(text)) [first, last] = [first || text, text];
      return { text, place, indent, line: own };
    });
  });
}

const keyOf = ({ place, text }: Word): string => `${place} ${text}`;

function countOf(words: Word[], by: (word: Word) => string): (word: Word) => number {
  const counts = new Map<string, number>();
  for (const word of words) counts.set(by(word), (counts.get(by(word)) ?? 0) + 1);
  return (word) => counts.get(by(word)) ?? 0;
}

/** A word that was added (+) or removed (-). It ends in * if the same word stands in a like place as well. */
interface Mark {
  id: string;
  word: Word;
}

const isAdded = ({ id }: Mark): boolean => id.startsWith("+");
const opposite = (id: string): string => (id.startsWith("+") ? "-" : "+") + id.slice(1);

/** `isWhole`: the marks account for all of the change, so nothing was reordered, indented or punctuated anew. */
function marksOf(edits: FileEdit[]): { marks: Mark[]; isWhole: boolean } {
  const side = (version: "before" | "after") => {
    const words = edits.flatMap((edit) => wordsIn(edit.path, edit[version]));
    return { words, anywhere: countOf(words, ({ text }) => text), inPlace: countOf(words, keyOf) };
  };
  const [before, after] = [side("before"), side("after")];
  const gained = (sign: string, from: typeof before, to: typeof after) =>
    [...new Map(to.words.map((word) => [keyOf(word), word]))].flatMap(([key, word]) => {
      const [had, has] = [from.inPlace(word), to.inPlace(word)];
      // A word that has only moved, or whose neighbours were renamed, is still there.
      if (has <= had || to.anywhere(word) <= from.anywhere(word)) return [];
      const id = sign + shortHash(key);
      return [...(had === 0 ? [{ id, word }] : []), ...(has > 1 ? [{ id: `${id}*`, word }] : [])];
    });
  const others = ({ words }: typeof before) =>
    words
      .flatMap((word) => (before.anywhere(word) === after.anywhere(word) ? `${word.indent} ${word.text}` : []))
      .join("\n");
  return {
    marks: [...gained("+", before, after), ...gained("-", after, before)],
    isWhole: others(before) === others(after) && !isRepunctuated(before.words, after.words),
  };
}

/** Whether a line has as many words as before and another shape, as when `x[n:]` becomes `x[:n]`. */
function isRepunctuated(before: Word[], after: Word[]): boolean {
  const idOf = ({ line }: Word) => `${line.key} ${line.shape}`;
  const [had, has] = [countOf(before, idOf), countOf(after, idOf)];
  const lost = new Set(before.flatMap((word) => (has(word) < had(word) ? word.line.key : [])));
  return after.some((word) => has(word) > had(word) && lost.has(word.line.key));
}

/** What has to go for nothing of a change to be left. A word that another has replaced need not come back for that. */
function lasting(marks: Mark[]): string[] {
  const refilled = new Set(marks.filter(isAdded).map(({ word }) => word.place));
  return marks.flatMap((mark) => (isAdded(mark) || !refilled.has(mark.word.place) ? mark.id : []));
}

const idsIn = (text = ""): string[] => text.split(" ").filter(Boolean);

/** The keeps of which a person's `edits` leave nothing, with the earlier ones that those had replaced. */
export function replacedByPerson(task: TaskState, history: RoundSummary[], edits: FileEdit[]): number[] {
  const made = new Set(marksOf(edits).marks.map(({ id }) => id));
  const already = overwrittenIn(task);
  const erased = new Set([...made].map(opposite));
  const gone: number[] = [];
  for (const { number, trace } of standingKeeps(task, history).toReversed()) {
    const own = idsIn(trace?.marks);
    const isHit = own.some((id) => made.has(opposite(id))) || already.get(number)?.some((by) => gone.includes(by));
    // Taking a keep back puts what it had overwritten in place again.
    if (isHit && own.every((id) => erased.has(id) && !made.has(id))) gone.unshift(number);
    for (const id of idsIn(trace?.erases)) erased.add(id);
  }
  return gone;
}

/** Whether a keep's own change took away a part of an earlier one's. */
export function erases(history: RoundSummary[], keep: number, earlier: number): boolean {
  const [own, other] = [keep, earlier].map((round) => history.find(({ number }) => number === round)?.trace);
  return idsIn(own?.erases).some((id) => idsIn(other?.marks).includes(id));
}

/** Whether files that are as in `now` hold a change already: at least half of what it adds or removes, wherever in its file. */
export function holdsEdits(edits: FileEdit[], now: Map<string, string | null>): boolean {
  const { marks } = marksOf(edits);
  const own = lasting(marks);
  const since = edits.map((edit) => ({ ...edit, after: now.get(edit.path) ?? null }));
  if (own.length === 0) return edits.length > 0 && edits.every(({ path, after }) => now.get(path) === after);
  const held = new Set(marksOf(since).marks.map(({ id }) => id));
  return 2 * own.filter((id) => held.has(id)).length >= own.length;
}

/**
 * The trace of a keep of `rounds` that makes these `edits`. `sinceBaseline` gives the edits from the baseline's files
 * to the keep's, and is called only if the keep touches what an earlier one did.
 */
export async function traceOf(
  task: TaskState,
  history: RoundSummary[],
  rounds: number[],
  edits: FileEdit[],
  sinceBaseline: () => Promise<FileEdit[]>,
): Promise<Trace> {
  const { marks, isWhole } = marksOf(edits);
  const keeps = standingKeeps(task, history);
  const earlier = new Set(keeps.flatMap(({ trace }) => idsIn(trace?.marks)));
  const erases = marks.map(({ id }) => opposite(id)).filter((id) => earlier.has(id));

  const already = overwrittenIn(task);
  const overwritten: Overwritten[] = [];
  const erasers = new Map(erases.map((id) => [id, rounds]));
  const isErasedNow = new Set(erases);
  for (const { number, trace } of keeps.toReversed()) {
    const own = idsIn(trace?.marks);
    if (own.some((id) => isErasedNow.has(id)) && own.every((id) => erasers.has(id)) && !already.has(number)) {
      const others = own.flatMap((id) => (isErasedNow.has(id) ? [] : (erasers.get(id) ?? [])));
      overwritten.unshift({ round: number, by: [...new Set([...others, ...rounds])] });
    }
    for (const id of idsIn(trace?.erases)) if (!erasers.has(id)) erasers.set(id, [number]);
  }

  const own = lasting(marks);
  // Of two like words, nothing tells which a later keep took away.
  const isTraceable = isWhole && own.length <= MAX_MARKS && own.some((id) => !id.endsWith("*"));
  // A keep that takes back only a part of another has made that one what it is, and has earned its gain.
  const undoesAPart = keeps.some(
    ({ number, trace }) =>
      idsIn(trace?.marks).some((id) => isErasedNow.has(id)) &&
      !already.has(number) &&
      !overwritten.some(({ round }) => round === number),
  );
  if (isWhole && erases.length > 0 && !undoesAPart) {
    const net = marksOf(await sinceBaseline());
    const differs = new Set(net.marks.map(({ id }) => id));
    // All that it does is to put back what the baseline had.
    if (net.isWhole && !marks.some(({ id }) => differs.has(id)))
      overwritten.push(...rounds.map((round) => ({ round, by: [] })));
  }
  return { marks: isTraceable ? own.join(" ") : "", erases: erases.join(" "), overwritten };
}
