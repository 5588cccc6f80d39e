import picomatch from "picomatch";
import type { Evaluation } from "./schema.ts";

export const RULES_FILE = "NON_NEGOTIABLE_RULES.md";

/** These decide what runs with a token, or what a checkout holds. No glob makes them editable. */
const NEVER_EDITABLE = /^\.github(\/|$)|(^|\/)\.(git|gitattributes|gitmodules|lfsconfig)(\/|$)/i;
/** An agent that could change these would write its own instructions and permissions. */
const AGENTS_OWN =
  /(^|\/)(NON_NEGOTIABLE_RULES\.md|(AGENTS|CLAUDE|GEMINI)(\.\w+)?\.md|\.cursorrules|\.mcp\.json|opencode\.jsonc?)$|(^|\/)\.(claude|claude-plugin|codex|gemini|cursor|opencode|agents|kunlun\w*|flick)(\/|$)/i;

export const isReserved = (path: string): boolean => NEVER_EDITABLE.test(path) || AGENTS_OWN.test(path);

/** The glob that matches this path alone. */
export const globOf = (path: string): string => path.replace(/[*?[\]{}()!]/g, "\\$&");

/** A matcher for `edit`. A folder stands for all that is in it, and `!` takes paths out again. */
export function editableBy(globs: string[]): (path: string) => boolean {
  const matcher = (patterns: string[]) => {
    const bare = patterns.map((pattern) => pattern.replace(/^!?(\.\/)?/, "").replace(/\/$/, "")).filter(Boolean);
    const expanded = bare.flatMap((pattern) => {
      if (pattern === ".") return ["**"];
      return pattern.includes("*") ? [pattern] : [pattern, `${pattern}/**`];
    });
    return picomatch(expanded, { dot: true });
  };
  const included = matcher(globs.filter((glob) => !glob.startsWith("!")));
  const excluded = matcher(globs.filter((glob) => glob.startsWith("!")));
  return (path) => included(path) && !excluded(path) && !isReserved(path);
}

/** What no step may see of the project's own files: the rubric, and the holdout's paths that are relative. */
export function hiddenPaths({ rubric, holdout }: Evaluation): string[] {
  const paths = [...(rubric ? [rubric] : []), ...(holdout?.paths ?? [])].filter((path) => !/^[/~$]/.test(path));
  return paths.map((path) => path.replace(/^(\.\/)+|\/+$/g, ""));
}

export const namedOutright = (edit: string[], path: string): boolean =>
  edit.some((glob) => glob.replace(/^\.\//, "") === path);
