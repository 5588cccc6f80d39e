import type { ChildProcess } from "../base/system/process.ts";
import type { Copies } from "./copies.ts";
import type { Port } from "./ports.ts";
import type { Variables } from "./variables.ts";

/** Something that appears in a step's view without being part of the commit. */
export interface Provision {
  /** On the host. */
  source: string;
  /** Relative to the project or to the home folder. */
  path: string;
  writable?: boolean;
}

/** A list names the cards' device files, such as `nvidia3`. */
export type GpuAccess = "none" | "all" | string[];

/** More of the host's paths to show read-only, and what to keep out of sight inside them. */
export interface Data {
  shown: string[];
  covered: string[];
}

export interface Launch {
  role: "setup" | "agent" | "reviewer" | "evaluation" | "holdout";
  /** A home folder that outlasts the step, on the host. */
  home?: string;
  /** The folder of an agent's notebook, on the host. */
  notebook?: string | undefined;
  argv: string[];
  env: Variables;
  gpus?: GpuAccess;
  inProject: Provision[];
  inHome: Provision[];
  data: Data;
  /** Its only ways out, if it has a network of its own. */
  ports: Port[];
}

/** A step whose command is about to begin. */
export interface Started {
  /** All its other processes descend from this one. */
  pid: number;
  /** Those that only prepare the sandbox, and whose time and memory are not the command's. */
  helpers: string[];
  /** Its folders that are held in memory, as the harness reaches them. */
  memoryFolders(): string[];
}

export interface Launched {
  child: ChildProcess;
  /** Null if it could not be started. The command begins when this has resolved. */
  started: Promise<Started | null>;
  /** Asked once, after `killAll`: whether it tried a port of its own loopback on which nothing listened. */
  missedPort(): boolean;
  /** Resolves once the child and all that it started are dead. */
  killAll(): Promise<void>;
}

/** The folders of one place to work, on the host. */
export interface Dirs {
  checkout: string;
  home: string;
  tmp: string;
  /** The project's git objects. */
  objects: string;
  /** The git objects of its earlier commits and its tags. */
  history: string;
  /** Where the copies for `sandbox.copy` are made. */
  copies: string;
}

export interface Visibility {
  /** Whether a step that is also `shown` these does not see this path of the host's, and `sandbox.read` could show it. */
  lacks(path: string, shown: string[]): boolean;
  /** Whether only a person can have a path shown, as in a home folder. */
  keepsPrivate(path: string): boolean;
}

export interface Sandbox extends Visibility {
  kind: "bubblewrap" | "none";
  /** Where steps see the project and its git objects, and their temporary folder. */
  paths: { project: string; objects: string[]; tmp: string };
  /** Where a step sees the home folder that it is given. */
  homeFor(source: string): string;
  notebookFor(source: string): string;
  /** What the configuration and the host add to the project's folder in every step. */
  provisions: Provision[];
  /** The host's folders that only the evaluation may write. */
  writable: string[];
  /** What evaluations write to in place of the person's own files. */
  copies: Copies;
  /** The host's paths that the configuration shows. */
  readable: string[];
  /** Whether each step has a network of its own, and not the machine's. */
  hasOwnNetwork: boolean;
  launch(launch: Launch): Launched;
}
