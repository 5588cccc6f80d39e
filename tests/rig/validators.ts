import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { buildSync } from "esbuild";
import { parse } from "yaml";
import type { Json } from "./http.ts";
import { projectRoot, tools } from "./tools.ts";

/** Workflows and action manifests, by their path in a repository. */
export type Sources = Record<string, string>;

/** Each validator returns its complaints, so an empty list is a pass. */
export const validators = {
  actionlint: (sources: Sources) => inRepository(sources, tools.actionlint, ["-no-color", "-oneline"]),
  zizmor: (sources: Sources) => inRepository(sources, tools.zizmor, ["--offline", "--strict-collection", "-q", "."]),
  workflowParser,
  expressionsInRun,
};

function inRepository(sources: Sources, program: string, args: string[]): string[] {
  const root = mkdtempSync(join(tmpdir(), "loopwright-workflows-"));
  try {
    for (const [path, content] of Object.entries(sources)) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), content);
    }
    // actionlint finds local actions from the repository's root.
    spawnSync("git", ["init", "--quiet"], { cwd: root, env: { PATH: process.env.PATH } });
    const result = spawnSync(program, args, { cwd: root, env: { HOME: root, NO_COLOR: "1" }, encoding: "utf8" });
    if (result.error) throw result.error;
    return result.status === 0 ? [] : [result.stdout + result.stderr];
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}

let parser: Json;

/** GitHub's own parser imports JSON in a way that Node 20 refuses, so it is bundled first. */
function loadParser(): Json {
  const contents = `export * from "@actions/workflow-parser"; export * from "@actions/workflow-parser/actions/index";`;
  const stdin = { contents, resolveDir: join(projectRoot, "tests/rig") };
  const { outputFiles } = buildSync({ stdin, bundle: true, write: false, globalName: "parser", logLevel: "error" });
  return new Function(`${outputFiles[0]?.text}; return parser;`)();
}

async function workflowParser(sources: Sources): Promise<string[]> {
  parser ??= loadParser();
  const complaints: string[] = [];
  for (const [name, content] of Object.entries(sources)) {
    const [read, convert] = name.endsWith("action.yml")
      ? [parser.parseAction, parser.convertActionTemplate]
      : [parser.parseWorkflow, parser.convertWorkflowTemplate];
    const { context, value } = read({ name, content }, new parser.NoOperationTraceWriter());
    if (value) await convert(context, value);
    complaints.push(...context.errors.getErrors().map((error: Error) => error.message));
  }
  return complaints;
}

/** An expression in a script is pasted in before the shell reads it, so its value can become code. */
function expressionsInRun(sources: Sources): string[] {
  return Object.entries(sources).flatMap(([path, content]) => {
    const { jobs = {}, runs } = parse(content);
    const steps: Json[] = [...Object.values<Json>(jobs), runs].flatMap((holder) => holder?.steps ?? []);
    return steps.filter(({ run }) => run?.includes("${{")).map(({ run }) => `${path}: an expression in: ${run}`);
  });
}
