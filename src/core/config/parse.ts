import { closest, distance } from "fastest-levenshtein";
import { type Document, isMap, isNode, isScalar, isSeq, parseDocument, type YAMLError } from "yaml";
import type { z } from "zod";
import { InputError, messageOf } from "../errors.ts";
import { checkSize, LIMITS } from "../limits.ts";
import { head, lineAt } from "../text/cut.ts";
import { decodeText } from "../text/decode.ts";
import { yamlExcess } from "../text/yaml.ts";
import { configJsonSchema } from "./json-schema.ts";
import { type Config, configSchema } from "./schema.ts";
import { misreading, respell } from "./spelling.ts";

export const CONFIG_PATHS = [".github/loopwright.yml", ".github/loopwright.yaml"] as const;
const MAX_PROBLEMS = 10;
/** Finding the place and the fix is slow, and the schema does not report in the order of the lines. */
const MAX_DESCRIBED = 30;

type Path = PropertyKey[];
interface Problem {
  offset: number;
  text: string;
}

/** Parses the one configuration among `files`, which maps each of CONFIG_PATHS that exists to its content. */
export function pickConfig(files: Map<string, Uint8Array>, where: string): Config {
  const [first, second] = files;
  if (!first) {
    throw new InputError(
      `${CONFIG_PATHS[0]} is missing from ${where}. Add it at the repository's root; the smallest one is:\n` +
        "evaluations:\n  default:\n    edit: [train.py]\n    run: python train.py\n    metric: val_loss\n    direction: minimize",
    );
  }
  if (second) throw new InputError(`Both ${first[0]} and ${second[0]} exist. Delete one.`);
  return parseConfig(decodeText(first[1]), first[0]);
}

/** Text that was copied from a web page has no-break spaces. */
const tidied = (source: string): string => source.replace(/\r(?!\n)/g, "\n").replaceAll("\u00a0", " ");

/** The `label` of a file that may be missing or have other faults. */
export function labelIn(bytes: Uint8Array | undefined): string {
  const source = bytes && bytes.length <= LIMITS.configBytes ? tidied(decodeText(bytes)) : "";
  const label = yamlExcess(source) ? undefined : parseDocument(source, { prettyErrors: false }).get("label");
  return configSchema.shape.label.safeParse(label).data ?? configSchema.shape.label.parse(undefined);
}

/** Throws an InputError with a line for each problem: file, line, value and fix. */
export function parseConfig(written: string, file: string = CONFIG_PATHS[0]): Config {
  checkSize(`${file}:1: the file`, written, LIMITS.configBytes, "Move long commands into scripts.");
  const source = tidied(written);
  const excess = yamlExcess(source);
  if (excess) throw new InputError(`${file}:${lineAt(source, excess.offset)}: ${excess.text}`);
  const document = parseDocument(source, { merge: true, prettyErrors: false });
  const refuse = (problems: Problem[]): InputError => {
    const sorted = problems.sort((a, b) => a.offset - b.offset).slice(0, MAX_PROBLEMS);
    const messages = sorted.map(({ offset, text }) => `${file}:${lineAt(source, offset)}: ${text}`);
    return new InputError([...new Set(messages)].join("\n"));
  };

  // Later syntax errors are mostly echoes of the first.
  const syntax = document.errors[0] ?? document.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
  if (syntax) throw refuse([syntaxProblem(syntax, source)]);
  const misread = misreading(document);
  if (misread) throw refuse([misread]);

  let data: unknown;
  try {
    data = document.toJS({ reviver: (_, value) => (value === null ? undefined : value) }) ?? {};
  } catch (error) {
    throw refuse([{ offset: 0, text: `${messageOf(error)}. Write the values out, without aliases.` }]);
  }
  // It would be valid, and have an agent draft an evaluator, but a file with nothing in it is more likely a mishap.
  if (JSON.stringify(data) === "{}")
    throw refuse([{ offset: 0, text: 'the file sets nothing. Delete it and run "loopwright init".' }]);
  const result = parseTolerantly(data);
  if (result.success) return result.data;
  throw refuse(result.error.issues.slice(0, MAX_DESCRIBED).flatMap((issue) => describe(issue, document, data)));
}

function syntaxProblem(error: YAMLError, source: string): Problem {
  const [offset] = error.pos;
  const line = source.slice(source.lastIndexOf("\n", offset - 1) + 1).split(/\r?\n/, 1)[0] ?? "";
  const fixes: Partial<Record<YAMLError["code"], string>> = {
    TAB_AS_INDENT: "Indent with spaces.",
    DUPLICATE_KEY: "Keep one of the two.",
    MULTIPLE_DOCS: "Remove the --- between them.",
  };
  const fix =
    fixes[error.code] ?? 'Check the indentation and brackets, and quote values that hold ": " or start with a symbol.';
  if (line.startsWith("```")) return { offset, text: "a Markdown fence is not YAML. Remove the ``` lines." };
  const cause = error.message.split(/[;\n]/)[0];
  return { offset, text: `${JSON.stringify(head(line.trim(), 80))} is not valid YAML (${cause}). ${fix}` };
}

/** Puts right, in `data`, each refused text whose meaning is plain, such as "Minimise" or "$20". */
function parseTolerantly(data: unknown): ReturnType<typeof configSchema.safeParse> {
  const respelling = (issue: z.core.$ZodIssue) => {
    const value = valueAt(data, issue.path);
    return typeof value === "string" ? respell(issue, value) : undefined;
  };
  for (const issue of configSchema.safeParse(data).error?.issues ?? []) {
    const meant = respelling(issue);
    if (meant && "value" in meant)
      Object(valueAt(data, issue.path.slice(0, -1)))[issue.path.at(-1) ?? ""] = meant.value;
  }
  const result = configSchema.safeParse(data);
  for (const issue of result.error?.issues ?? []) {
    const meant = respelling(issue);
    if (meant && "fix" in meant) Object.assign(issue, { message: meant.fix });
  }
  return result;
}

const valueAt = (data: unknown, path: Path): unknown =>
  path.reduce<unknown>((parent, key) => (typeof parent === "object" ? Object(parent)[key] : undefined), data);

function describe(issue: z.core.$ZodIssue, document: Document, data: unknown): Problem[] {
  if (issue.code === "unrecognized_keys") {
    return issue.keys.slice(0, MAX_PROBLEMS).map((key) => ({
      offset: offsetOf(document, [...issue.path, key]),
      text: `${head(nameOf([...issue.path, key]), 200)} is not a known key. ${suggestKey(key, issue.path)}`,
    }));
  }
  const value = valueAt(data, issue.path);
  const shown =
    value === undefined ? "missing" : typeof value === "number" ? String(value) : head(JSON.stringify(value), 80);
  const isSection = issue.code === "invalid_type" && issue.expected === "object" && issue.message.startsWith("Invalid");
  // A whole section is no value to show.
  if (issue.code === "custom" && typeof value === "object" && !Array.isArray(value)) {
    return [{ offset: offsetOf(document, issue.path), text: `${nameOf(issue.path)} is incomplete. ${issue.message}` }];
  }
  const fix = isSection ? `Write keys under it: ${keysAt(issue.path).join(", ")}.` : issue.message;
  return [{ offset: offsetOf(document, issue.path), text: `${nameOf(issue.path)} is ${shown}. ${fix}` }];
}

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
  const home = [["evaluations", "<name>"], [], ["agent"], ["budget"], ["sandbox"]].find((path) =>
    keysAt(path).includes(key),
  );
  if (home) return `Move it ${home.length > 0 ? `under ${nameOf(home)}` : "to the top level"}.`;
  return `The nearest is "${nearest}"; the keys here are ${known.join(", ")}.`;
}
