import { type Document, isPair, parseDocument, visit } from "yaml";
import type { z } from "zod";
import { InputError, messageOf } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { decodeText, tidiedYaml, yamlExcess } from "../../base/text/formats.ts";
import { checkSize, lineAt } from "../../base/text/text.ts";
import { type Config, configSchema } from "../schema.ts";
import { describe, MAX_PROBLEMS, markSections, type Problem, syntaxProblem, valueAt } from "./explain.ts";
import { misreading, respell } from "./spelling.ts";

export const CONFIG_PATHS = [".github/loopwright.yml", ".github/loopwright.yaml"] as const;
/** Finding the place and the fix is slow, and the schema does not report in the order of the lines. */
const MAX_DESCRIBED = 30;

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

/** The `label` of a file that may be missing or have other faults. */
export function labelIn(bytes: Uint8Array | undefined): string {
  const source = bytes && bytes.length <= LIMITS.configBytes ? tidiedYaml(decodeText(bytes)) : "";
  const label = yamlExcess(source) ? undefined : parseDocument(source, { prettyErrors: false }).get("label");
  return configSchema.shape.label.safeParse(label).data ?? configSchema.shape.label.parse(undefined);
}

export class ConfigError extends InputError {
  constructor(readonly problems: string[]) {
    super(problems.join("\n"));
  }
}

/** Throws an InputError with a line for each problem: file, line, value and fix. */
export function parseConfig(written: string, file: string = CONFIG_PATHS[0]): Config {
  checkSize(`${file}:1: the file`, written, LIMITS.configBytes, "Move long commands into scripts.");
  const source = tidiedYaml(written);
  const excess = yamlExcess(source);
  if (excess) throw new InputError(`${file}:${lineAt(source, excess.offset)}: ${excess.text}`);
  const document = parseDocument(source, { merge: true, prettyErrors: false });
  const refuse = (problems: Problem[]): InputError => {
    const sorted = problems.sort((a, b) => a.offset - b.offset).slice(0, MAX_PROBLEMS);
    const messages = sorted.map(({ offset, text }) => `${file}:${lineAt(source, offset)}: ${text}`);
    return new ConfigError([...new Set(messages)]);
  };

  // Later syntax errors are mostly echoes of the first.
  const syntax = document.errors[0] ?? document.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
  if (syntax) throw refuse([syntaxProblem(syntax, source)]);
  const misread = misreading(document);
  if (misread) throw refuse([misread]);

  keepAsTyped(document);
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

const VARIABLE = /^evaluations\..+\.vars\.\w+$/;
const TEXTS = /^((agent|reviewer|executor)\.args|executor\.hosts?|tracking\.experiment|evaluations\..+\.read\.key)$/;

/** These values are text, and YAML would make 007 into 7, 3.10 into 3.1 and True into true. A variable may be empty. */
function keepAsTyped(document: Document): void {
  visit(document, {
    Scalar(role, node, ancestors) {
      if (role === "key" || typeof node.value === "string") return;
      const place = ancestors.flatMap((it) => (isPair(it) ? String(it.key) : [])).join(".");
      if (VARIABLE.test(place) || (node.value !== null && TEXTS.test(place))) node.value = node.source;
    },
  });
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
  const result = configSchema.safeParse(data, { error: markSections });
  for (const issue of result.error?.issues ?? []) {
    const meant = respelling(issue);
    if (meant && "fix" in meant) Object.assign(issue, { message: meant.fix });
  }
  return result;
}
