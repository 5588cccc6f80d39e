import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { ROOT } from "../support/project.ts";
import { action, commands, configKeys } from "./sources.ts";

const code = (text: string) => `\`${text}\``;

function table(head: string[], rows: string[][]) {
  const line = (cells: string[]) =>
    `|${cells.map((cell) => (cell ? ` ${cell.replaceAll("|", "\\|")} ` : " ")).join("|")}|\n`;
  return [head, head.map(() => "---"), ...rows].map(line).join("");
}

/** Sections whose keys are those of another. */
const TWINS = /^(reviewer|budget\.(daily|ceiling))\./;
/** Their parents' descriptions show these. */
const SHOWN = /\.(limits|bounds|prices|parameters)\./;

/** The keys below `section`, or without one the top level's. */
export function keysIn(section?: string) {
  return configKeys().filter(({ path }) =>
    section ? path.startsWith(`${section}.`) && !TWINS.test(path) && !SHOWN.test(path) : /^[a-z-]+$/.test(path),
  );
}

/** Whether the manual must have a row for this key. */
export const needsRow = (path: string) => !TWINS.test(path) && !SHOWN.test(path) && path !== "$schema";

function configTable(section?: string) {
  const rows = keysIn(section).map(({ path, node, required }) => {
    const shown = Array.isArray(node.default) ? `[${node.default.join(", ")}]` : String(node.default);
    return [
      code(section ? path.slice(section.length + 1) : path),
      required ? "Required" : "default" in node ? code(shown) : "",
      node.description + (node.enum ? `. One of ${node.enum.map(code).join(", ")}` : ""),
    ];
  });
  return table(["Key", "Default", "Meaning"], rows);
}

/** A flag that several commands have with one meaning is explained once. */
function commandTables() {
  const [program, ...all] = commands().map(({ usage, command }) => {
    const explained = (option) => command.createHelp().optionDescription(option).replace(" (default: [])", "");
    const flags = command.options.map((option) => [code(option.flags), explained(option)]);
    return { name: code(usage.replace("loopwright ", "")), does: command.description(), flags };
  });
  const uses = all.flatMap(({ flags }) => flags.map(String));
  const isShared = (flag: string[]) => uses.filter((use) => use === String(flag)).length > 2;
  const rows = all.flatMap(({ name, does, flags }) => {
    const shared = flags.filter(isShared).map(([flag]) => flag.replace(/ <.*>/, ""));
    return [[name, shared.join(" "), does], ...flags.filter((flag) => !isShared(flag)).map((flag) => ["", ...flag])];
  });
  const shared = new Map(all.flatMap(({ flags }) => flags.filter(isShared)).map((flag) => [String(flag), flag]));
  const everywhere = program.flags.map(([flag, does]) => [flag, `on any command: ${does}`]);
  const common = table(["Shared flag", "Does"], [...everywhere, ...shared.values()]);
  return `${common}\n${table(["Command", "Flags", "Does"], rows)}`;
}

function actionTables() {
  const inputs = Object.entries(action.inputs).map(([name, input]) => [
    code(name),
    input.required ? "Required" : input.default && code(input.default),
    input.description,
  ]);
  const outputs = Object.entries(action.outputs).map(([name, { description }]) => [code(name), description]);
  return `${table(["Input", "Default", "Meaning"], inputs)}\n${table(["Output", "Meaning"], outputs)}`;
}

const TABLES = { config: configTable, commands: commandTables, action: actionTables };
export const GENERATED = /(<!-- generated: (\w+)(?: (\S+))? -->\n)[\s\S]*?(<!-- end -->)/g;

/** A page with each of its marked tables written afresh, and laid out as the formatter wants it. */
export function withTables(page: string) {
  const input = page.replace(GENERATED, (_, begin, name, section, end) => `${begin}\n${TABLES[name](section)}\n${end}`);
  const biome = join(ROOT, "node_modules/.bin/biome");
  return execFileSync(biome, ["format", "--stdin-file-path=page.md"], { cwd: ROOT, input, encoding: "utf8" });
}
