import { existsSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { readdir, rename, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import { obstacleSchema } from "../../base/errors.ts";
import { readIfPresent, remove, saveJson } from "../../base/system/disk.ts";
import type { Host } from "../../base/system/host.ts";
import type { Environment } from "../../base/system/process.ts";
import { jsonIn } from "../../base/text/formats.ts";
import type { StepOutcome } from "../../checkout/checkout.ts";
import { Project } from "../../checkout/project.ts";
import { hiddenPaths } from "../../config/globs.ts";
import type { Settings } from "../../config/settings.ts";
import { testbedSchema } from "../../records/measurement.ts";
import { stopSchema } from "../../records/stop.ts";
import { glimpseSchema, type RunSpec, runSchema, type TrialSpec } from "../executor.ts";

/** Where the far side keeps a project, and what it is called in the ledger. */
export interface Site extends Pick<Host, "name" | "projectDir" | "hidden"> {
  cacheDir: string;
  /** The repository with the project's commits and tags. */
  historyDir: string;
}

export interface Order {
  settings: Settings;
  work: { kind: "run"; spec: RunSpec } | { kind: "trial"; spec: TrialSpec };
  /** Whether a scheduler gives the job its devices. Otherwise it takes the machine's lease. */
  isAllocated: boolean;
}

export interface Request extends Order {
  site: Site;
  /** The workspace that is kept for it. */
  slot: string;
}

export const hostAt = ({ name, projectDir, hidden }: Site, env: Environment): Host => ({
  name,
  projectDir,
  hidden,
  env,
  tokens: [],
});

export const projectAt = ({ historyDir, cacheDir, projectDir }: Site, env: Environment, settings: Settings): Project =>
  new Project({ url: historyDir, cacheDir, env, isOffline: true }, projectDir, hiddenPaths(settings.evaluation));

const progressSchema = z.object({
  /** Rises with every write, which a living job makes every few seconds. */
  beat: z.int(),
  node: z.string(),
  testbed: testbedSchema.nullable(),
  phase: z.string(),
  notices: z.array(z.string()),
  /** When it got its devices. */
  begunMs: z.number().nullable(),
  /** The job's time so far that went to other things than the run's commands, such as a checkout or a suspend. */
  overheadSeconds: z.number(),
  /** What a watch is to be shown. */
  shown: glimpseSchema.nullable(),
});
export type Progress = z.infer<typeof progressSchema>;

const outcomeSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("run"), run: runSchema }),
  z.object({ kind: z.literal("trial"), outcome: z.custom<StepOutcome>() }),
  /** It did nothing, since the node has other hardware than was asked for, or with `fault` a broken driver. */
  z.object({ kind: z.literal("unfit"), fault: z.string().nullable() }),
  z.object({ kind: z.literal("blocked"), obstacle: obstacleSchema }),
  z.object({ kind: z.literal("failed"), message: z.string() }),
  /** Something else ended it. `run` is what its commands gave as they were ended, and is no result. */
  z.object({ kind: z.literal("signalled"), run: runSchema.nullable() }),
  z.object({ kind: z.literal("cancelled") }),
]);
export type Outcome = z.infer<typeof outcomeSchema>;

const FILES = {
  request: z.custom<Request>(),
  /** The job's variables, secrets included. The job deletes it as it begins. */
  variables: z.record(z.string(), z.string()),
  /** Written before the job is started. `id` is the scheduler's name for it. */
  job: z.object({ id: z.string().nullable() }),
  progress: progressSchema,
  stop: stopSchema,
  cancel: z.literal(true),
  result: z.object({
    outcome: outcomeSchema,
    outputs: z.array(z.object({ title: z.string(), text: z.string() })),
    endedMs: z.number(),
  }),
};
type Files = typeof FILES;
export type FileOf<Name extends keyof Files> = z.infer<Files[Name]>;
const SCHEMAS: { [Name in keyof Files]: z.ZodType<FileOf<Name>> } = FILES;

export const JOB_LOG = "job.log";
const TAKEN = "taken";
const SEEN = "seen";

/**
 * All that a job and its owner know of each other. They may be on different machines, and either may be gone at any
 * time, so each file has one writer and is replaced in one step.
 */
export class RunFolder {
  constructor(readonly dir: string) {}

  get exists(): boolean {
    return this.#has("request.json");
  }

  /** The lock that a living job holds. It can be trusted only on the job's own machine. */
  get lock(): string {
    return join(this.dir, "alive");
  }

  /** It throws if the file system fails, since a file that is taken for missing could have a job started twice. */
  read<Name extends keyof Files>(name: Name): FileOf<Name> | null {
    const file = join(this.dir, `${name}.json`);
    if (!this.#has(basename(file))) return null;
    // Progress is replaced all the time, which NFS may report to a reader as an error.
    const text = name === "progress" ? readIfPresent(file) : unlessMissing(() => readFileSync(file, "utf8"));
    return SCHEMAS[name].safeParse(jsonIn(text ?? "")).data ?? null;
  }

  write<Name extends keyof Files>(name: Name, value: FileOf<Name>): void {
    // Writing would make a deleted folder again.
    if (name === "request" || this.exists) saveJson(join(this.dir, `${name}.json`), value);
  }

  /** Writes a job's progress without blocking. It need not survive a power cut. */
  async post(progress: Progress): Promise<void> {
    await writeFile(join(this.dir, "progress.new"), JSON.stringify(progress), { mode: 0o600 });
    await rename(join(this.dir, "progress.new"), join(this.dir, "progress.json"));
  }

  /** The names of the files that are there. */
  async written(): Promise<string[]> {
    return (await readdir(this.dir)).map((name) => basename(name, ".json"));
  }

  delete(name: keyof Files): void {
    remove(join(this.dir, `${name}.json`));
  }

  /** True for the first caller alone: the job, or an owner who calls it off. */
  take(): boolean {
    try {
      writeFileSync(join(this.dir, TAKEN), "", { flag: "wx" });
      return true;
    } catch (error) {
      if (["EEXIST", "ENOENT"].includes(Object(error).code)) return false;
      throw error;
    }
  }

  /** Makes it ready for another job, after one that did nothing. */
  clear(): void {
    for (const name of ["job", "progress", "result"] as const) this.delete(name);
    remove(join(this.dir, TAKEN));
  }

  /** When its owner last looked. */
  get seenMs(): number {
    return statSync(join(this.dir, SEEN), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  }

  see(): void {
    const file = join(this.dir, SEEN);
    if (!this.exists) return;
    if (!existsSync(file)) writeFileSync(file, "");
    utimesSync(file, new Date(), new Date());
  }

  /** NFS remembers for up to a minute that a file is missing, but asks its server when a folder is listed. */
  #has(name: string): boolean {
    return unlessMissing(() => readdirSync(this.dir))?.includes(name) ?? false;
  }
}

function unlessMissing<Value>(read: () => Value): Value | null {
  try {
    return read();
  } catch (error) {
    if (Object(error).code === "ENOENT") return null;
    throw error;
  }
}
