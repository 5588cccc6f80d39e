import { LIMITS } from "../../base/limits.ts";
import { isMeasured } from "../../config/numbers.ts";
import type { TaskState } from "../../state/state.ts";
import { bare, wordsOf } from "./expression.ts";
import { overwritesAmong, type Step, stepsTo } from "./overwrites.ts";
import { type Report, ReportFinder, type Sought } from "./reports.ts";
import { Source } from "./source.ts";
import { allNodes, languageOf, type Node } from "./syntax.ts";

/** Files' texts by their paths. */
export type Texts = Map<string, string>;

/** Where a change has a hand in the reported number. A deleted statement has its line in the old file. */
export interface MetricEdit {
  path: string;
  line: number;
}

/** Rounding to this many decimals is a matter of layout. With fewer, it can pass for a gain. */
const ENOUGH_DIGITS = 4;
const IS_TEST = /(^|\/)(tests?|__tests__)\/|(^|\/)test_[^/]*$|[._](test|spec)\.\w+$/;

/** How the metric is found. Null where nothing that an agent writes can report it, or where that code is still to be written. */
export function soughtBy({ settings, branch }: TaskState): Sought | null {
  const { metric, read = {}, run = "", score } = settings.evaluation;
  const { selfReported, shapes } = branch.footprint;
  if (branch.baseline === null) return null;
  // Without a scorer, editable code shares the run's output even where no import shows it.
  if (metric === undefined || isMeasured(metric) || (score !== undefined && !selfReported)) return null;
  const shape = shapes?.[metric];
  const [lead = "", trail = ""] = read.pattern?.split(/(?<!\\)\((?!\?[:=!]|\?<[=!])(?:\\.|[^\\)])*\)/) ?? [];
  const [before, after] = [namesIn(lead).at(-1), namesIn(trail)[0]];
  // The last part of a dotted path is the key that the code writes.
  const name = before ?? after ?? (read.key ?? metric).replace(/^.*\.(?=\D)/, "");
  const isRate =
    name.includes("/") && new RegExp(String.raw`\d ?${name.replace(/\W/g, ".")}(?!\s*[:=])`).test(shape?.line ?? "");
  const isInFile = read.file !== undefined || score !== undefined || /\b(cat|grep|tail|jq) /.test(run);
  return {
    name,
    follows: read.pattern ? before === undefined && after !== undefined : isRate,
    isInFile,
    shape,
    opensLine: shape?.form.kind === "result" && read.pattern === undefined && !isInFile,
  };
}

/** The runs of plain words in a regular expression. */
const namesIn = (pattern: string): string[] =>
  pattern
    .replace(/\\s[+*]?/g, " ")
    .replace(/\\\//g, "/")
    .replace(/\\.|\[[^\]]{0,80}\]/g, "\n")
    .match(/\p{L}[\p{L}\d_@/-]*(?: \p{L}[\p{L}\d_@/-]*)*/gu) ?? [];

/** The project's code on one side of a change. A file is read only once it is needed. */
class Code {
  readonly #sources = new Map<string, Source>();
  #charactersLeft: number = LIMITS.metricCodeLength;

  constructor(
    private readonly texts: Texts,
    private readonly otherSide: Texts,
  ) {}

  source(path: string): Source {
    const known = this.#sources.get(path);
    if (known) return known;
    const text = this.texts.get(path) ?? "";
    const fits = text.length <= this.#charactersLeft && languageOf(path, text) !== undefined;
    if (fits) this.#charactersLeft -= text.length;
    const source = new Source(path, fits ? text : "");
    this.#sources.set(path, source);
    return source;
  }

  /** Changed files are read first, and small ones before large, so that a huge one crowds no other out. */
  mentioning(isIn: (text: string) => boolean): Source[] {
    const files = [...this.texts].filter(([path, text]) => !IS_TEST.test(path) && languageOf(path, text) && isIn(text));
    const rank = ([path, text]: [string, string]) => text.length + (this.otherSide.get(path) === text ? 1e9 : 0);
    return files.sort((a, b) => rank(a) - rank(b)).map(([path]) => this.source(path));
  }

  stepsTo(reports: Report[]): Step[] {
    const files = new Map<string, Source[]>();
    return stepsTo(reports, (name) => {
      const found = files.get(name) ?? this.mentioning((text) => text.includes(name));
      files.set(name, found);
      return found;
    });
  }
}

/**
 * Where a change alters what is reported as the metric: a report that is new, gone or of another value, or a new
 * assignment that bends the number on its way there. Files that did not change are on both sides.
 */
export function metricEditsIn(beforeTexts: Texts, afterTexts: Texts, sought: Sought): MetricEdit[] {
  const finder = new ReportFinder(sought);
  const [before, after] = [new Code(beforeTexts, afterTexts), new Code(afterTexts, beforeTexts)];
  const reportsOf = (code: Code) =>
    code.mentioning((text) => finder.word.test(text)).flatMap((source) => finder.reportsIn(source));
  const [allOld, allNew] = [reportsOf(before), reportsOf(after)];
  // Where the statement that prints the metric is known, the same name in a checkpoint or a tracker is of no concern.
  const isKnown = allOld.some(({ isDirect }) => isDirect);
  const counts = ({ isDirect }: Report) => isDirect || !isKnown;
  const [old, fresh] = [allOld.filter(counts), allNew.filter(counts)];

  const isOnlyHere = (source: Source, name: string): boolean => {
    const otherSide = before.source(source.path) === source ? after : before;
    return otherSide.source(source.path).statements.length > 0 && !otherSide.source(source.path).names.has(name);
  };
  /** A name that only one side has may be a new name for the same variable, or for a part that was taken out. */
  const spellingsOf = (source: Source, nodes: Node[]): string[] => {
    const isShort = allNodes(nodes).length <= 20;
    const inlined = (name: string) => {
      const [only, other] = (isOnlyHere(source, name) && source.assignments.get(name)) || [];
      return only && !other && isShort ? [wordsOf(only.value).join(" ")] : [name];
    };
    const renamed = (name: string) => [isOnlyHere(source, name) ? "?" : name];
    return [renamed, inlined].map((rename) => wordsOf(bare(nodes).nodes, rename).join(" "));
  };

  const isChanged = ({ source: { path } }: Report | Step) => beforeTexts.get(path) !== afterTexts.get(path);
  const unmatched = new Map(old.filter(isChanged).map((report) => [report, spellingsOf(report.source, report.nodes)]));
  const added = fresh.filter(isChanged).filter(({ source, nodes, digits }) => {
    const spellings = spellingsOf(source, nodes);
    for (const [report, theirs] of unmatched) {
      if (digits < Math.min(report.digits, ENOUGH_DIGITS)) continue;
      if (spellings.some((spelling) => theirs.includes(spelling))) return !unmatched.delete(report);
    }
    return true;
  });

  const keyOf = ({ source, operator, value, isStart }: Step) =>
    `${isStart} ${operator} ${spellingsOf(source, value)[0]}`;
  const isNew = ({ source }: Step, name: string) => isOnlyHere(source, name);
  const overwrites = overwritesAmong(after.stepsTo(fresh), before.stepsTo(old), { keyOf, isNew });
  const found = [...added, ...overwrites.filter(isChanged), ...(added.length === 0 ? unmatched.keys() : [])];
  return found.map(({ source, at }) => ({ path: source.path, line: source.statements[at]?.line ?? 1 }));
}
