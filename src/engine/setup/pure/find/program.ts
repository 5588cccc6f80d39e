import { reading } from "../../../base/errors.ts";
import { isList, type Node, nodesOf, parseMarkdown, textOf } from "../../../base/text/markdown.ts";
import { asRendered } from "../../../base/text/rendered.ts";
import { oneLine } from "../../../base/text/text.ts";
import { type Direction, directionOf } from "../../../config/fields.ts";
import { editableBy, globOf } from "../../../config/globs.ts";
import { SOURCE, type Survey } from "./survey.ts";

/** The files in which a project instructs agents. Only program.md describes an experiment. */
export const AGENT_INSTRUCTIONS = ["AGENTS.md", "CLAUDE.md"];
export const INSTRUCTIONS = ["program.md", ...AGENT_INSTRUCTIONS];

/** What instructions in the manner of karpathy/autoresearch's program.md tell an agent. */
export interface Program {
  metric: string | undefined;
  direction: Direction | undefined;
  /** The files that the agent is told to modify. */
  edit: string[];
  /** The files and folders that it is told to leave alone. */
  forbidden: string[];
  /** The items under "What you CANNOT do". */
  rules: string[];
  /** The scripts that its commands start. */
  started: string[];
  /** When a run is to be killed. */
  timeout: string | undefined;
  usesUv: boolean;
}

const CHANGE = "(?:modify|edit|change|touch|alter|make (?:any )?(?:changes|edits) to)";
const CHANGED = "(?:modified|edited|changed|touched|altered)";
const NEVER = "(?:never|do not|don['’]t|(?:must|may|should|can) ?not|can['’]t|not allowed to|forbidden to)";
const FORBIDS = new RegExp(`\\b${NEVER} (?:\\w+ or )?${CHANGE}\\b(?: or \\w+)?`, "i");
const IS_FORBIDDEN = new RegExp(`\\b${NEVER} be ${CHANGED}|\\b(?:read.only|off.limits|forbidden)\\b`, "i");
const ALLOWS = new RegExp(
  `^(?:you (?:may|can|should|will) )?(?:only )?${CHANGE}\\b|\\b(?:may|can) only ${CHANGE}`,
  "i",
);
const IS_ALLOWED = new RegExp(
  `\\b(?:files? (?:that )?you (?:may |can )?${CHANGE}|only (?:editable file|file to ${CHANGE}))`,
  "i",
);
const BANS_A_LIST = new RegExp(
  `\\b(?:${NEVER} ${CHANGE}(?: (?:any of|these|the following|files?))*|(?:read.only|protected|off.limits)(?: files)?):?$`,
  "i",
);
const EXCEPT = /\b(?:except|but|other than|besides|outside)\b/i;
const CLAUSE_END = new RegExp(`[.;!]\\s+|,? (?:but|and) (?=${NEVER} |only )|, (?=${NEVER} |only )`, "i");
const NAME = /(?<![\w./*-])(?:[\w*.-]+\/)*(?:[\w*-]+(?:\.[A-Za-z]\w*)+|[\w-]+\/(?![\w*]))/g;
/** File names with only joining words between them. A name after the first other word is not the verb's object. */
const NAME_LIST = new RegExp(
  `^(?:${NAME.source}|[\\s,:]|\\([^()]*\\)|\\b(?:(?:\\w+ )?(?:code|logic|harness|script|module)|or|and|nor|only|the|files?|any(?:thing)?|in|under)\\b)*`,
  "i",
);

const namesIn = (text: string): string[] => text.match(NAME) ?? [];
const objectsIn = (text: string): string[] => namesIn(NAME_LIST.exec(text)?.[0].replace(/\([^()]*\)/g, "") ?? "");

/** The files that one paragraph or item says may, and may not, be changed. */
function permissionsIn(paragraph: string): Pick<Program, "edit" | "forbidden"> {
  const edit: string[] = [];
  const forbidden: string[] = [];
  for (const clause of paragraph.split(CLAUSE_END)) {
    const named = namesIn(clause).length > 0;
    const subjects = objectsIn(named ? clause : paragraph);
    const [, afterBan] = clause.split(FORBIDS);
    const [, afterLeave] = clause.split(ALLOWS);
    if (afterBan !== undefined) {
      const [banned = "", excepted = ""] = afterBan.split(EXCEPT);
      // "`prepare.py`: the data. Do not modify."
      forbidden.push(...(/^( (it|this|them|these))?\W*$/.test(banned) ? subjects : objectsIn(banned)));
      edit.push(...objectsIn(excepted));
    } else if (afterLeave !== undefined) edit.push(...objectsIn(afterLeave));
    else if (IS_ALLOWED.test(clause)) edit.push(...(subjects.length > 0 ? subjects : namesIn(clause)));
    else if (IS_FORBIDDEN.test(clause)) forbidden.push(...subjects);
  }
  return { edit, forbidden };
}

export function readProgram(source: string): Program {
  const text = asRendered(source);
  const blocks = parseMarkdown(text);
  const itemsAfter = (heading: RegExp) =>
    blocks.flatMap((node, at) => (isList(node) && heading.test(textOf(blocks[at - 1])) && node.children) || []);
  const leadingNames = (item: Node) => objectsIn(textOf(item).replace(new RegExp(`^${CHANGE}\\b`, "i"), ""));
  const allowed = itemsAfter(/what you (can|may) (do|modify|edit)/i);
  const banned = itemsAfter(/what you (cannot|can't|must not|may not)/i);
  const inBanned = new Set(nodesOf(banned));
  const stated = nodesOf(blocks)
    .filter((node) => node.type === "paragraph_open" && !inBanned.has(node))
    .map((node) => permissionsIn(oneLine(textOf(node), 2000)));
  const lines = text.split("\n");
  const rules = banned.map(({ map }) => ruleOf(lines.slice(...(map ?? [])).join("\n")));
  const forbidden = [
    ...stated.flatMap((said) => said.forbidden),
    ...itemsAfter(BANS_A_LIST).flatMap(leadingNames),
    ...banned.flatMap((item) => [...leadingNames(item), ...permissionsIn(oneLine(textOf(item), 2000)).forbidden]),
  ];
  const edit = [...allowed.flatMap(leadingNames), ...stated.flatMap((said) => said.edit)];

  const [, extreme = "", named] =
    /\bgoal\b.{0,500}?\b(lowest|highest|m(?:in|ax)imi[sz]e) (?:the )?`?([\w/@-]+)/i.exec(text) ?? [];
  const minutes = /\bexceeds (\d+) minutes/i.exec(text)?.[1];
  return {
    metric: named ?? /grep ["']\^([\w/@-]+):/.exec(text)?.[1],
    direction: directionOf(extreme),
    edit: [...new Set(edit)].filter((path) => !forbidden.includes(path)),
    forbidden: [...new Set(forbidden)],
    rules,
    started: text.match(/(?<=\b(?:uv run|python3?|node|bash) )[\w./-]+\.\w+/g) ?? [],
    timeout: minutes && `${minutes}m`,
    usesUv: /\buv run\b/.test(text),
  };
}

function ruleOf(written: string): string {
  const item = oneLine(written.replace(/^\s*\S+\s+/, ""), 600);
  if (/^(do not|don't|never)\b/i.test(item)) return item;
  return `Do not ${item.startsWith("`") ? "change " : ""}${item.replace(/^./, (letter) => letter.toLowerCase())}`;
}

/** program.md, with what the other instructions forbid. A name without its folder means any file of that name. */
export function instructionsOf(survey: Survey): Program {
  const read = (path: string) => reading(path, () => readProgram(survey.texts.get(path) ?? ""));
  const program = read("program.md");
  const paths = survey.files.map(({ path }) => path);
  const placed = (name: string) =>
    paths.some(editableBy([name])) ? [name] : paths.filter((path) => path.endsWith(`/${name}`)).map(globOf);
  const existing = program.edit.flatMap(placed);
  return {
    ...program,
    edit: existing.length > 0 ? existing : program.edit.filter((path) => SOURCE.test(path)),
    forbidden: INSTRUCTIONS.flatMap((path) => read(path).forbidden).flatMap(placed),
  };
}
