import { escapeRegExp } from "../../reading/formats/report.ts";
import type { Shape } from "../../reading/settle.ts";
import { type Bare, bare, operandsOf } from "./expression.ts";
import { assignmentsIn, type Source } from "./source.ts";
import { isSign, type Node, nameOf, type Slot } from "./syntax.ts";
import { SLOT, type Template, templateOf } from "./template.ts";

/** How the harness finds the metric. */
export interface Sought {
  /** The name that stands beside the number. */
  name: string;
  /** Whether the number comes before it, as in `12 ms/op`. */
  follows: boolean;
  /** Whether it is taken from a file, so that loggers count as well as printing. */
  isInFile: boolean;
  /** The line that the baseline's number was read from. */
  shape: Shape | undefined;
  /** Whether only a line that opens with the name is read. */
  opensLine: boolean;
}

/** A place in the code where the metric's name is given a value. */
export interface Report extends Bare {
  source: Source;
  at: number;
  /** Whether it is seen to reach where the harness reads. Otherwise a library or another function may take it there. */
  isDirect: boolean;
}

const PRINTS =
  /print|^(echo|puts|cout|cerr|console|stdout|stderr|tqdm|cat|message|say|disp(lay)?|info|warn(ing)?|logger|logging|WriteLine)$/i;
const STORES =
  /^(\w*dumps?|stringify|log|log_\w+|add_scalars?|scalar|record|report|to_(csv|json)|(write|append(?=File))\w*)$/i;
const LOOKS_UP = /^(get\w*|pop|setdefault|add_argument|\w*(Error|Exception|Meter))$/;
const FAILS = ["raise", "throw", "assert"];

const BETWEEN = String.raw`(?: ?[(\[][^()\[\]\n]{1,24}[)\]])?(?: (?:score|value|on|of|for|at|over|after)\b[^:=,;|\n]{0,60}?(?: is|[:=])| is| was| of)?(?:->|=>|[ \t"':=|*,\[]){1,80}`;
const VALUE = String.raw`[-+]?(?:${SLOT}|\.?\d)(?:${SLOT}|[\d./]|e[-+]?\d){0,40}`;
/** How a loop prints each entry of a dictionary, which may hold the metric. */
const ANY_ENTRY = new RegExp(`^ ?${SLOT} ?[:=] *${SLOT} *$`);
/** More reports than this in one file are a table of data. */
const MAX_REPORTS = 200;

/** Finds the metric's reports in source code. */
export class ReportFinder {
  /** A file without this word has no report. */
  readonly word: RegExp;
  readonly #named: RegExp;
  readonly #field: RegExp;
  readonly #baselineWords: Set<string>;

  constructor(private readonly sought: Sought) {
    const words = sought.name
      .split(/[\s_/-]+/)
      .filter(Boolean)
      .map(escapeRegExp);
    const last = words.pop() ?? "";
    // A slot may stand for a leading word, as in f"{split} loss".
    const name = `${words.map((word) => `(?:${word}|${SLOT})[ _/-]{0,3}`).join("")}${last}`;
    const start = String.raw`(?<![\p{L}\d_]|[\p{L}\d_][./@-]|--)`;
    this.word = new RegExp(last, "iu");
    this.#field = new RegExp(`^${name}$`, "iu");
    const before = String.raw`(?<![\d.\uE000\uE001])(?<value>${VALUE})[ %]{0,3}(?<name>${name})(?![\p{L}\d_])`;
    this.#named = new RegExp(sought.follows ? before : `${start}(?<name>${name})${BETWEEN}(?<value>${VALUE})`, "giu");
    this.#baselineWords = new Set(sought.shape?.line.toLowerCase().match(/\p{L}+/gu));
  }

  reportsIn(source: Source): Report[] {
    const reports: Report[] = [];
    const entries: Report[] = [];
    const sent = sentWhole(source);
    /** The column of the metric in a table, by the function that wrote the table's head. */
    const heads = new Map<string, { column: number; columns: number }>();
    for (const [at, { nodes }] of source.statements.entries()) {
      const names = [...(source.namesAt[at] ?? [])];
      const isDocumentation = nodes.length === 1 && !source.isShell;
      if (isDocumentation || nodes.some((node) => FAILS.includes(nameOf(node)))) continue;
      const [assigned] = assignmentsIn(nodes);
      const owner = (assigned?.path ?? operandsOf(nodes)[0]?.path)?.[0] ?? "";
      const sinks = [...names, ...(sent.get(owner) ?? [])];
      const prints = source.isShell || sinks.some((name) => PRINTS.test(name));
      const stores = sinks.some((name) => STORES.test(name));
      const add = (value: Bare, isKey: boolean) => {
        const isDirect = prints || (this.sought.isInFile ? stores : !isKey && sinks.includes("log"));
        if (reports.length < MAX_REPORTS) reports.push({ ...value, source, at, isDirect });
      };

      if (assigned && assigned.path.length > 1 && this.#field.test(assigned.path.at(-1) ?? ""))
        add(bare([...(assigned.operator === "=" ? [] : [sign(assigned.operator)]), ...assigned.value]), true);
      for (const template of templatesIn(source.isShell ? asCall(nodes) : nodes, "")) {
        for (const { value, isKey } of this.#namedIn(template)) {
          add(value, isKey);
          if (reports.length >= MAX_REPORTS) return reports;
        }
        if (!prints && !stores) continue;
        if (ANY_ENTRY.test(template.text))
          entries.push({ ...numberIn(template, "\uE0001\uE001"), source, at, isDirect: false });
        const fields = template.text.trim().split(/[\s,;|]+/);
        const writer = operandsOf(nodes)[0]?.path.join(".") ?? "";
        const head = heads.get(writer);
        const column = template.slots.length === 0 ? fields.findIndex((field) => this.#field.test(field)) : -1;
        if (column >= 0 && fields.length > 1) heads.set(writer, { column, columns: fields.length });
        else if (head?.columns === fields.length && /^[-\d.\uE000\uE001]+$/.test(fields[head.column] ?? ""))
          add(numberIn(template, fields[head.column] ?? ""), true);
      }
    }
    return reports.length > 0 ? [...reports, ...entries.slice(0, MAX_REPORTS)] : [];
  }

  *#namedIn(template: Template): Generator<{ value: Bare; isKey: boolean }> {
    const { text, keyEnds } = template;
    const { shape, opensLine, follows } = this.sought;
    for (const { groups, index } of this.word.test(text) ? text.matchAll(this.#named) : []) {
      const { name = "", value = "" } = groups ?? {};
      const before = /[^\n]*$/.exec(text.slice(Math.max(0, index - 80), index))?.[0] ?? "";
      const isKey = keyEnds.has(index + name.length) && !/\p{L} ?$/u.test(before);
      // The harness takes "train loss" for another number than "loss", and a later field for another line than a first.
      const qualifier = /(\p{L}+) $/u.exec(before)?.[1]?.toLowerCase();
      if (shape && qualifier && !this.#baselineWords.has(qualifier)) continue;
      if (opensLine && !follows && !isKey && !/["']$/.test(before) && /\p{L}/u.test(before)) continue;
      yield { value: numberIn(template, value), isKey };
    }
  }
}

/** The functions that print or store each variable as a whole, as in `json.dump(results, file)`. */
function sentWhole({ statements, namesAt }: Source): Map<string, string[]> {
  const sent = new Map<string, string[]>();
  const visit = (nodes: Node[], sinks: string[]) => {
    for (const [index, node] of nodes.entries()) {
      const next = nodes[index + 1];
      if (node.kind === "group") visit(node.nodes, sinks);
      else if (node.kind === "name" && (!next || isSign(next, ",", "+")))
        sent.set(node.text, [...new Set([...(sent.get(node.text) ?? []), ...sinks])].slice(0, 10));
    }
  };
  for (const [at, { nodes }] of statements.entries()) {
    const sinks = [...(namesAt[at] ?? [])].filter((name) => PRINTS.test(name) || STORES.test(name));
    if (sinks.length > 0) visit(nodes, sinks.slice(0, 10));
  }
  return sent;
}

const sign = (text: string): Node => ({ kind: "sign", text });

/** The templates of `nodes` and of each bracket in them. */
function* templatesIn(nodes: Node[], opener: string): Generator<Template> {
  if (!LOOKS_UP.test(opener)) yield templateOf(nodes, opener);
  for (const [index, node] of nodes.entries()) {
    const callee = nameOf(nodes[isSign(nodes[index - 1], "!") ? index - 2 : index - 1]);
    // The arguments of `"…".format()` are part of that string's template.
    const isFormat = callee === "format" && nodes[index - 3]?.kind === "string";
    if (node.kind === "group" && !isFormat) yield* templatesIn(node.nodes, node.open === "(" ? callee : node.open);
  }
}

/** A shell has no commas between arguments, and a line of a here-document has no quotes. */
function asCall(nodes: Node[]): Node[] {
  const start = nodes.findIndex((node) => nameOf(node) === "printf");
  if (start >= 0) return nodes.slice(start + 1).flatMap((node) => [node, sign(",")]);
  const isLine = nodes[0]?.kind === "name" && isSign(nodes[1], ":");
  return isLine ? [{ kind: "string", parts: [`${nameOf(nodes[0])}:`] }, sign(","), ...nodes.slice(2)] : nodes;
}

/** The number that a piece of a template prints. Digits or a minus beside a slot are part of it. */
function numberIn({ slots }: Template, text: string): Bare {
  const pieces = text.replace(/[./]+$/, "").split(/\uE000(\d+)\uE001/);
  const values = pieces.flatMap((piece, index): Bare[] => {
    const slot = index % 2 === 1 ? slots[Number(piece)] : undefined;
    if (slot) return [bare(slot.nodes, digitsOf(slot))];
    return piece === "" ? [] : [bare([sign(piece)])];
  });
  return { nodes: values.flatMap(({ nodes }) => nodes), digits: Math.min(...values.map(({ digits }) => digits)) };
}

function digitsOf({ format }: Slot): number {
  const written = /\.(\d+)/.exec(format)?.[1];
  return written !== undefined ? Number(written) : /[diu]$/.test(format) ? 0 : Number.POSITIVE_INFINITY;
}
