import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { GITHUB_TOKEN_NAMES } from "../text/secrets.ts";
import type { Environment } from "./process.ts";

/** The machine that work runs on, as an entry point found it. */
export interface Host {
  env: Environment;
  /** For the record of who took a lease. */
  name: string;
  /** The person's own checkout, for a local task. */
  projectDir: string | null;
  /** Folders that hold credentials or the harness's state. */
  hidden: string[];
  /** Values that no child process may be given, under any name. */
  tokens: string[];
}

/** Where progress goes: a terminal or a job's log. */
export interface Observer {
  phase(name: string): void;
  notice(text: string): void;
  /** A step's capped output, with secrets masked. */
  output(title: string, text: string): void;
}

export const SILENT: Observer = { phase() {}, notice() {}, output() {} };

/** Where the project's files that git does not track are: in the person's checkout, or on a runner in its cache. */
export const untrackedRoot = ({ projectDir }: Host, cacheDir: string): string => projectDir ?? join(cacheDir, "kept");

export const homeOf = (env: Environment): string => env.HOME || homedir();

export const expandHome = (path: string, env: Environment): string =>
  path.replace(/^(~|\$HOME|\$\{HOME\})(?=\/|$)/, () => homeOf(env));

export function cacheRootOf(env: Environment): string {
  return resolve(env.LOOPWRIGHT_CACHE_DIR || join(env.XDG_CACHE_HOME || join(homeOf(env), ".cache"), "loopwright"));
}

export function tokensIn(env: Environment): string[] {
  const isToken = (name: string) => GITHUB_TOKEN_NAMES.test(name) && name.includes("TOKEN");
  return Object.entries(env).flatMap(([name, value]) => (value && isToken(name) ? [value] : []));
}

/** A file that ships with Loopwright, found alike from the sources, the bundle and a vendored action. */
export function shippedPath(...parts: string[]): string {
  let dir = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(dir, "action.yml")) && dir !== dirname(dir)) dir = dirname(dir);
  const path = join(dir, ...parts);
  if (!existsSync(path))
    throw new Error(`${parts.join("/")} is missing. Keep it beside Loopwright's action.yml and dist/.`);
  return path;
}

/** What an entry point hands to the work that it starts. */
export interface Context {
  host: Host;
  observer: Observer;
  signal: AbortSignal;
  /** Times a phase of the lease under way, until what it returns is called. */
  begin?(phase: Phase): (() => void) | undefined;
  /** Counts time in which a run worked elsewhere while nobody followed it. */
  charge?(seconds: number): void;
}

/** `idle` is a wait for a person, who stands in for the agent. */
export type Phase = "setup" | "agent" | "evaluation" | "review" | "waiting" | "harness" | "idle";

/** A shipped skill's text, without its front matter. */
export function readSkill(name: string): string {
  const text = readFileSync(shippedPath("skills", name, "SKILL.md"), "utf8");
  return text.replace(/^---\r?\n[\s\S]*?\n---\r?\n/, "").trim();
}
