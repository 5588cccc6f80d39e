import { type Command, forEachChild, type Pipeline, parse, type SyntaxNode, type Word } from "unbash";
import { globOf } from "../../config/globs.ts";

// An evaluation's commands run in sh, where only the last command of a pipe can fail it. Not every sh has pipefail,
// and pipefail would fail a harmless `yes | head -1`. So each earlier command notes its own failure in a file.

/** Each note is a command's place in the pipe and its exit code, or its place and "cut". */
const PRELUDE = `loopwright_tmp=\${TMPDIR:-/tmp}; loopwright_verdict() { ${[
  'set -- "$1" $(cat "$loopwright_notes")',
  'rm -f "$loopwright_notes"',
  '[ "$1" = 0 ] || exit "$1"',
  "shift",
  // biome-ignore lint/suspicious/noTemplateCurlyInString: the shell expands these
  'for note; do case " $* " in *" ${note%:*}:cut "*) ;; *) exit "${note#*:}";; esac; done',
].join("; ")}; }; `;

/** If the next command stops reading, this one gets a second to end. A failure after that comes from the cut pipe. */
const watchedStage = (text: string, place: number): string =>
  `( trap 'code=$?; [ $code = 0 ] || echo ${place}:$code >>"$loopwright_notes"' EXIT; ( ${text} ) ) | ` +
  `{ cat 2>/dev/null || timeout 1 cat >/dev/null 2>&1 || echo ${place}:cut >>"$loopwright_notes"; }`;
/** A nonzero exit of these programs is no failure: it means that grep found nothing, or that yes was cut off. */
const UNWATCHED = /^([ef]?grep|rg|yes)$/;

const nameOf = (node: SyntaxNode | undefined): string => (node?.type === "Command" ? (node.name?.value ?? "") : "");

/** Whether the pipe is a question about what was printed, as with `! a | b` or `a | grep -q x`. */
function isQuestion({ prefixes, commands }: Pipeline): boolean {
  const last = commands.at(-1);
  const isQuiet =
    last?.type === "Command" && last.args.some(({ text }) => /^(-[a-zA-Z]*q|--quiet|--silent)/.test(text));
  return prefixes.some(({ type }) => type === "Negation") || (isQuiet && UNWATCHED.test(nameOf(last)));
}

/** `command`, so that a pipe fails if any of its commands does, and `&>` redirects as it does in bash. */
export function strictShell(command: string): string {
  if (!/\||&>/.test(command)) return command;
  const script = parse(command);
  if (script.errors?.length) return command;

  const written = (node: SyntaxNode): string => {
    const source = command.slice(node.pos, node.end);
    if (node.type === "Word" || node.type === "Assignment" || node.type === "HereDoc") return source;
    if (node.type === "Redirect" && node.operator.startsWith("&>")) return ` ${source.slice(1)} 2>&1`;
    const spansHereDoc = source.includes("<<") && source.includes("\n");
    if (node.type === "Pipeline" && node.commands.length > 1 && !isQuestion(node) && !spansHereDoc)
      return watched(node);
    let [text, at] = ["", node.pos];
    forEachChild(node, (child) => {
      const isCondition = "clause" in node && node.clause === child;
      if (isCondition || child.pos < at || child.end > node.end) return;
      text += command.slice(at, child.pos) + written(child);
      at = child.end;
    });
    return text + command.slice(at, node.end);
  };
  const watched = ({ pos, commands, operators }: Pipeline): string => {
    const stages = commands.map((stage, index) => {
      // To sh, "time" is a program that starts the first command.
      const own = (index === 0 ? command.slice(pos, stage.pos) : "") + written(stage);
      const restored = own.includes("$?") ? `{ (exit $loopwright_before) && :; ${own}; }` : own;
      const text = operators[index] === "|&" ? `{ ${restored}; } 2>&1` : restored;
      return index === operators.length || UNWATCHED.test(nameOf(stage)) ? text : watchedStage(text, index);
    });
    const start = 'loopwright_before=$?; loopwright_notes=$(mktemp "$loopwright_tmp/pipe.XXXXXX")';
    return `( ${start}; ${stages.join(" | ")}; loopwright_verdict $? )`;
  };
  const strict = command.slice(0, script.pos) + written(script) + command.slice(script.end);
  return strict.includes("loopwright_verdict") ? PRELUDE + strict : strict;
}

/** The files that a command sends output to, as globs from the folder that it starts in, or from / or ~. */
export function redirectsOf(command: string): string[] {
  if (!/>|\btee\b/.test(command)) return [];
  const found = new Set<string>();
  let folder = "";
  const placed = (word: Word): string => {
    const glob = wordGlob(word).replace(/^\.\//, "");
    return /^[/~]/.test(glob) ? glob : folder + glob;
  };
  const filesIn = ({ args }: Command) => args.flatMap((arg) => (arg.type === "Word" && arg.text[0] !== "-" ? arg : []));
  const visit = (node: SyntaxNode): void => {
    const outer = folder;
    const [first] = node.type === "Command" ? filesIn(node) : [];
    if (nameOf(node) === "cd" && first) folder = `${placed(first).replace(/\/$/, "")}/`;
    if (node.type === "Command" && nameOf(node) === "tee") for (const file of filesIn(node)) found.add(placed(file));
    if (node.type === "Redirect" && /^&?>[>|]?$/.test(node.operator) && node.target) found.add(placed(node.target));
    if (node.type !== "Word") forEachChild(node, visit);
    if (node.type === "Subshell") folder = outer;
  };
  visit(parse(command));
  return [...found].filter((glob) => !glob.startsWith("/dev/"));
}

/** A part that only the shell can expand becomes `*`, since it may be anything. */
function wordGlob(node: SyntaxNode): string {
  if ((node.type === "Word" || node.type === "DoubleQuoted") && node.parts) return node.parts.map(wordGlob).join("");
  if ("value" in node && typeof node.value === "string") return globOf(node.value);
  const name = "text" in node ? node.text.replace(/[${}]/g, "") : "";
  return { HOME: "~", TMPDIR: "/tmp", PWD: "." }[name] ?? "*";
}
