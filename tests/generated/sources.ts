import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { parse } from "yaml";
import { createProgram } from "../../src/cli/program.ts";
import { configJsonSchema } from "../../src/engine/config/file/json-schema.ts";
import { ROOT } from "../support/project.ts";

/** What a failure in this folder says. */
export const STALE = "If the change is meant, run `npm run generate`";

export const action = parse(readFileSync(join(ROOT, "action.yml"), "utf8"));

/** Every command that help lists, the program first, each with its words and arguments. */
export function commands(command: Command = createProgram({}, new AbortController().signal, () => {}), above = "") {
  const name = `${above} ${command.name()}`.trim();
  const operands = command.registeredArguments.map((operand) => {
    const text = operand.name() + (operand.variadic ? "..." : "");
    return operand.required ? `<${text}>` : `[${text}]`;
  });
  const below = command
    .createHelp()
    .visibleCommands(command)
    .filter((child) => child.name() !== "help");
  return [{ usage: [name, ...operands].join(" "), command }, ...below.flatMap((child) => commands(child, name))];
}

/** Every key of the configuration, as a dotted path with its part of the JSON Schema. */
export function configKeys(node = configJsonSchema(), above = "") {
  const own = Object.entries(node.properties ?? {}).flatMap(([key, child]) => [
    { path: above + key, node: child, required: node.required?.includes(key) },
    ...configKeys(child, `${above}${key}.`),
  ]);
  return node.additionalProperties ? configKeys(node.additionalProperties, `${above}<name>.`) : own;
}
