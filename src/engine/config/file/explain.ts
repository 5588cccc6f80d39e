import { closest, distance } from "fastest-levenshtein";
import { type Document, isMap, isNode, isScalar, isSeq, type YAMLError } from "yaml";
import type { z } from "zod";
import { head } from "../../base/text/text.ts";
import { SECRET_SETTING } from "../fields.ts";
import { configJsonSchema } from "./json-schema.ts";

// What YAML or the schema refused, as a place, the value and the fix.

export const MAX_PROBLEMS = 10;

/** Stands for the list of a section's keys, which is slow to find and so is made only for the problems that are shown. */
const NOT_A_SECTION = "not-a-section";

/** Zod asks this for the message of an issue that the schema has none for. */
export const markSections: z.core.$ZodErrorMap = (issue) =>
  issue.code === "invalid_type" && issue.expected === "object" ? NOT_A_SECTION : undefined;

type Path = PropertyKey[];
export interface Problem {
  offset: number;
  text: string;
}

export function syntaxProblem(error: YAMLError, source: string): Problem {
  const [offset] = error.pos;
  const line = source.slice(source.lastIndexOf("\n", offset - 1) + 1).split(/\r?\n/, 1)[0] ?? "";
  const fixes: Partial<Record<YAMLError["code"], string>> = {
    TAB_AS_INDENT: "Indent with spaces.",
    BAD_DQ_ESCAPE: "Put the value in single quotes, in which a backslash is itself.",
    DUPLICATE_KEY: "Merge the two, or keep one.",
    MULTIPLE_DOCS: "Remove the --- between them.",
  };
  const fix =
    fixes[error.code] ?? 'Check the indentation and brackets, and quote values that hold ": " or start with a symbol.';
  if (line.startsWith("```")) return { offset, text: "a Markdown fence is not YAML. Remove the ``` lines." };
  const cause = error.message.split(/[;\n]/)[0];
  return { offset, text: `${JSON.stringify(head(line.trim(), 80))} is not valid YAML (${cause}). ${fix}` };
}

export const valueAt = (data: unknown, path: Path): unknown =>
  path.reduce<unknown>((parent, key) => (typeof parent === "object" ? Object(parent)[key] : undefined), data);

export function describe(issue: z.core.$ZodIssue, document: Document, data: unknown): Problem[] {
  if (issue.code === "unrecognized_keys") {
    return issue.keys.slice(0, MAX_PROBLEMS).map((key) => ({
      offset: offsetOf(document, [...issue.path, key]),
      text: `${head(nameOf([...issue.path, key]), 200)} is not a known key. ${suggestKey(key, issue.path)}`,
    }));
  }
  // Text in the place of a list is read as a list, whose entries the file does not have.
  const parent = issue.path.slice(0, -1);
  if (typeof issue.path.at(-1) === "number" && typeof valueAt(data, parent) === "string")
    return describe({ ...issue, path: parent }, document, data);
  const value = valueAt(data, issue.path);
  const shown =
    value === undefined ? "missing" : typeof value === "number" ? String(value) : head(JSON.stringify(value), 80);
  // A whole section is too long to quote, so only its name is given.
  if (issue.code === "custom" && typeof value === "object" && !Array.isArray(value)) {
    return [{ offset: offsetOf(document, issue.path), text: `${nameOf(issue.path)} is incomplete. ${issue.message}` }];
  }
  const fix =
    issue.message === NOT_A_SECTION ? `Write keys under it: ${keysAt(issue.path).join(", ")}.` : issue.message;
  const name = nameOf(issue.path);
  const state = mayHoldSecret(name, JSON.stringify(value ?? "")) ? "may hold a secret" : `is ${shown}`;
  return [{ offset: offsetOf(document, issue.path), text: `${name} ${state}. ${fix}` }];
}

/** A problem is shown on the issue and in the job's log, where a secret would outlast its removal from the file. */
const mayHoldSecret = (name: string, json: string): boolean =>
  (name.startsWith("tracking") && /[@?]/.test(json)) || SECRET_SETTING.test(`${name}=${json}`);

function nameOf(path: Path): string {
  const name = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
  return name.slice(1) || "the configuration";
}

/** Where the deepest part of `path` that the file has begins. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    const pair = isMap(node)
      ? node.items.find((item) => isScalar(item.key) && String(item.key.value) === key)
      : undefined;
    const item = isSeq(node) && typeof key === "number" ? node.items[key] : undefined;
    const place = pair?.key ?? item;
    if (!isNode(place)) break;
    offset = place.range?.[0] ?? offset;
    node = pair ? pair.value : item;
  }
  return offset;
}

function keysAt(path: Path): string[] {
  let schema: z.core.JSONSchema._JSONSchema | undefined = configJsonSchema();
  for (const key of path) {
    schema = typeof schema === "object" ? (schema.properties?.[String(key)] ?? schema.additionalProperties) : undefined;
  }
  if (typeof schema !== "object") return [];
  const names = typeof schema.propertyNames === "object" ? schema.propertyNames.enum : undefined;
  return names?.map(String) ?? Object.keys(schema.properties ?? {}).filter((key) => key !== "$schema");
}

function suggestKey(key: string, section: Path): string {
  const known = keysAt(section);
  const nearest = closest(key.toLowerCase(), known);
  if (distance(key.toLowerCase(), nearest) <= Math.max(2, key.length / 3)) return `Did you mean "${nearest}"?`;
  if (String(section) === "executor" && /^(partition|account|qos|constraint|mem|time|gres|cpus-per-task)$/.test(key))
    return `Write it as an option of sbatch: "args: [--${key}=...]".`;
  const home = [["evaluations", "<name>"], ["sandbox"], [], ["agent"], ["budget"]].find((path) =>
    keysAt(path).includes(key),
  );
  if (home) return `Move it ${home.length > 0 ? `under ${nameOf(home)}` : "to the top level"}.`;
  return `The nearest is "${nearest}"; the keys here are ${known.join(", ")}.`;
}
