import { isMap, isScalar, isSeq, parseDocument } from "yaml";
import { InputError } from "../../base/errors.ts";
import { yamlExcess } from "../../base/text/formats.ts";
import { isCode, isList, type Node, nodesOf, parseMarkdown, textOf } from "../../base/text/markdown.ts";
import { parseAmount } from "../amount.ts";
import { directionOf } from "../fields.ts";

const NAMES = {
  evaluation: /^evaluation$/,
  metric: /^metric$/,
  direction: /^direction$/,
  rounds: /^(max(imum)? )?rounds$/,
  hours: /^(max(imum)? )?hours$|^time limit$/,
  usd: /^(max(imum)? )?(usd|dollars)$|^(max cost|cost limit)$/,
  tokens: /^tokens$|^token limit$/,
  budget: /^budget$/,
};
type FieldName = keyof typeof NAMES;

export interface Field {
  name: FieldName;
  value: string;
  /** It was said in a sentence, so a field that names the same thing outranks it. */
  inPassing?: boolean;
}

const NO_VALUE = /^(|no response|none|null|~|n\/a|default|unlimited|no limit|[-–—])$/i;
const NUMBER = /\d|^(one|two|three|four|five|six|seven|eight|nine|ten|twelve|twenty|fifty|hundred|thousand|half)$/i;
const AROUND_A_NUMBER = /^(an?|or|to|and|about|at|most|up|(hour|minute|day|round|dollar|token)s?)$/i;
const SETS_A_LIMIT =
  /\$ ?\d|^(\d|(no|not|never|don['’]t|do not|at most|up to|under|below|less|max\w*|only|keep|stay|stop)\b.*\d)/is;
const LINE = /^\s*(?:[-*+•] \s*)?([a-z][a-z _-]{1,20}?)\s*[:=：]\s*(.*)$/is;
const TABLE_ROW = /^\s*\|([^|]+)\|([^|]+)\|\s*$/;
const AMOUNT = String.raw`\$ ?\d+(?:[.,]\d+)*k?|\d+(?:[.,]\d+)* ?(?:dollars?|usd|hours?|minutes?|rounds?)`;
/** Matches only sentences that clearly limit the task. "Stop after" or "per" may also be about a training run. */
const STATED_LIMIT = new RegExp(
  String.raw`(?:^|[.!,;] | and )(?:please )?(?:spend (?:at most|no more than|up to)|(?:do not|don['’]t|never) spend more than|(?:the |my |our )?budget is|(?<=^|[.!] |please )stop after) (${AMOUNT})(?=[.!,;]?$|[.!,;] | and (?!\d))`,
  "gim",
);

function nameOf(written: string): FieldName | undefined {
  const name = written
    .replace(/[\s_:-]+/g, " ")
    .trim()
    .toLowerCase();
  return (Object.keys(NAMES) as FieldName[]).find((key) => NAMES[key].test(name));
}

/**
 * Whether the words after a limit's name say what it means, and set nothing. After a key as code spells it, such as
 * `max_hours`, they may well hold a number. After a plain name, a number is taken for an attempt to set the limit.
 */
function isExplanation(name: FieldName, value: string, isKey: boolean): boolean {
  if (name === "evaluation" || name === "metric") return false;
  const words = value.replace(/\s*\(.*\)$/s, "").split(/\s+/);
  if (name === "direction") return isKey && !directionOf(words[0] ?? "");
  if (parseAmount(words.join(" "), name === "budget" ? undefined : name).kind === "amount") return false;
  if (SETS_A_LIMIT.test(value)) return false;
  const prose = words.filter((word) => !NUMBER.test(word) && !AROUND_A_NUMBER.test(word));
  return words.some((word) => NUMBER.test(word)) ? isKey && prose.length > 1 : prose.length > (isKey ? 0 : 2);
}

/** `code` is what the text around it has in backticks. */
function fieldOf(written: string, text: string, code: string[] = []): Field[] {
  const name = nameOf(written);
  const value = text.replace(/\s#.*/, "").replace(/^[\s"'“‘`]+|(?<![\s"'”’`.,;])[\s"'”’`.,;]+$/g, "");
  const isKey = written.includes("_") || code.includes(written.trim());
  return name && !NO_VALUE.test(value) && !isExplanation(name, value, isKey) ? [{ name, value }] : [];
}

const pairIn = (line: string): string[] => (LINE.exec(line) ?? TABLE_ROW.exec(line) ?? []).slice(1);

function lineFields(text: string, code: string[] = []): Field[] {
  return text.split("\n").flatMap((line) => {
    const [name = "", value = ""] = pairIn(line);
    return fieldOf(name, value, code);
  });
}

/** Prose without the spaces at the ends of its lines, or code as it is. */
const linesOf = (block: Node): string =>
  isCode(block) ? textOf(block) : textOf(block).replace(/.+/g, (line) => line.trim());

/** Only the top level and `budget` count, since a pasted training configuration has keys of its own. */
function yamlFields(source: string): Field[] {
  const excess = yamlExcess(source);
  // Skipping the block could drop a budget that it sets.
  if (excess) throw new InputError(`A YAML block cannot be read: ${excess.text}`);
  // In a flow mapping, YAML would part 1,000 at its comma.
  const { contents, errors } = parseDocument(source.replace(/(?<=\d),(?=\d)/g, "，"), {
    schema: "failsafe",
    uniqueKeys: false,
    prettyErrors: false,
  });
  if (errors.length > 0 || isSeq(contents)) return lineFields(source);
  const fieldsOf = (map: unknown): Field[] =>
    (isMap(map) ? map.items : []).flatMap(({ key, value }) => {
      if (isScalar(value)) return fieldOf(String(key), String(value).replaceAll("，", ","));
      return nameOf(String(key)) === "budget" ? fieldsOf(value) : [];
    });
  return isMap(contents) ? fieldsOf(contents) : lineFields(source);
}

/** A block without the YAML label may be a pasted log, so it counts only if it holds nothing else. */
function isSettings({ info, content }: Node): boolean {
  if (/^ya?ml(\s|$)/i.test(info.trim())) return true;
  return content.split("\n").every((line) => line.trim() === "" || nameOf(pairIn(line)[0] ?? ""));
}

/** The amounts in the list or the lines below a heading or a label that says "Budget". */
function budgetsBelow(lines: string[]): Field[] {
  const isAmount = (line: string) => /^\W{0,4}\d/.test(line) && parseAmount(line).kind === "amount";
  let isBelow = false;
  return lines.flatMap((line) => {
    const [field] = fieldOf("budget", line);
    if (isBelow && field?.value.split(/[,;]\s+|(?<!\s)\s+and\s+/).every(isAmount)) return [field];
    // A line such as "rounds: 3" is read elsewhere, and the list may go on after it.
    isBelow = nameOf(line) === "budget" || (isBelow && lineFields(line).length > 0);
    return [];
  });
}

/** What an issue sets, in its form's fields, in `name: value` lines, in a table or in a YAML block. Quotes set nothing. */
export function fieldsIn(markdown: string): Field[] {
  const blocks = nodesOf(parseMarkdown(markdown), (node) => isList(node) || node.type === "list_item_open").filter(
    (node) => isCode(node) || node.type === "heading_open" || node.type === "paragraph_open",
  );
  const prose = blocks.map((block) => (isCode(block) ? "" : linesOf(block))).join("\n");
  const stated = [...prose.matchAll(STATED_LIMIT)].map(
    ([, value = ""]): Field => ({ name: "budget", value, inPassing: true }),
  );
  const fields = blocks.flatMap((block, index) => {
    const text = linesOf(block);
    // A line of dashes below `name: value` makes a heading of it.
    if (block.type === "heading_open") return block.markup.startsWith("#") ? [] : lineFields(text);
    const code = nodesOf([block]).flatMap((node) => (node.type === "code_inline" ? node.content : []));
    const named = !isCode(block) ? lineFields(text, code) : isSettings(block) ? yamlFields(text) : [];
    const before = blocks[index - 1];
    if (named.length > 0 || before?.type !== "heading_open" || text.trim().includes("\n")) return named;
    // Free text has headings such as "Evaluation" too, with sentences below them.
    return text.trim().split(/\s+/).length > 6 ? [] : fieldOf(textOf(before), text);
  });
  return [...fields, ...budgetsBelow(prose.split("\n")), ...stated];
}
