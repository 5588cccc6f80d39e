import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { appendFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { FileEntry, Files } from "../files.ts";

export const OWNER = "owner";

/** A fork shares its objects with the repository, as on GitHub, and its branches are hidden from git's clients. */
export const forkRef = (owner: string, branch: string) => `refs/forks/${owner}/${branch}`;

/** The machine's own git configuration must not shape the server. */
export const GIT_ENV = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };

// Compressing the vendored bundle for each job's checkout would cost more than the rest of the job's git work.
const CONFIG = `
[core]
  compression = 0
  hooksPath = ${JSON.stringify(fileURLToPath(new URL("hooks", import.meta.url)))}
[http]
  receivepack = true
[uploadpack]
  allowFilter = true
  allowAnySHA1InWant = true
[transfer]
  hideRefs = refs/forks/
[receive]
  fsckObjects = true
  autogc = false
  hideRefs = refs/pull/
`;

/** A bare repository with its LFS objects. */
export class Repository {
  readonly fullName: string;
  readonly dir: string;
  readonly lfs = new Map<string, Buffer>();
  /** Patterns such as `refs/heads/loopwright/*` that a ruleset forbids to push. */
  readonly refusedRefs = new Set<string>();

  constructor(
    root: string,
    readonly name: string,
    readonly defaultBranch: string,
    readonly anonymousRead: boolean,
  ) {
    this.fullName = `${OWNER}/${name}`;
    this.dir = join(root, `${this.fullName}.git`);
    mkdirSync(this.dir, { recursive: true });
    this.git("init", "--quiet", "--bare", `--initial-branch=${defaultBranch}`);
    appendFileSync(join(this.dir, "config"), CONFIG);
  }

  /** Standard output without its trailing white space. Throws when git fails. */
  git(...args: string[]): string {
    return this.#run(args).trimEnd();
  }

  /** The commit that a name stands for, if the repository has it. */
  resolve(name: string): string | undefined {
    try {
      return this.git("rev-parse", "--verify", "--quiet", "--end-of-options", `${name}^{commit}`);
    } catch {
      return undefined;
    }
  }

  /** Undefined if the two commits conflict. */
  mergedTree(ours: string, theirs: string): string | undefined {
    try {
      return this.git("merge-tree", "--write-tree", ours, theirs);
    } catch {
      return undefined;
    }
  }

  /** Commits on top of the branch, or of the default branch if the branch is new. Returns the commit. */
  commit(
    author: string,
    files: Files,
    { branch = this.defaultBranch, message = "Update files", fork = false } = {},
  ): string {
    const ref = fork ? forkRef(author, branch) : `refs/heads/${branch}`;
    const parent = this.resolve(ref) ?? this.resolve("HEAD");
    const stream = [
      `commit ${ref}\n`,
      `committer ${author} <${author}@example.invalid> now\n`,
      data(message),
      parent ? `from ${parent}\n` : "",
      ...Object.entries(files).flatMap(([path, entry]) => this.#change(JSON.stringify(path), entry)),
    ];
    this.#run(["fast-import", "--quiet", "--date-format=now"], Buffer.concat(stream.map((part) => Buffer.from(part))));
    return this.git("rev-parse", ref);
  }

  #change(path: string, entry: FileEntry): (string | Buffer)[] {
    if (entry === null) return [`D ${path}\n`];
    if (typeof entry === "string" || Buffer.isBuffer(entry)) return [`M 100644 inline ${path}\n`, data(entry)];
    if ("executable" in entry) return [`M 100755 inline ${path}\n`, data(entry.executable)];
    if ("submodule" in entry) return [`M 160000 ${entry.submodule} ${path}\n`];
    const content = Buffer.from(entry.lfs);
    const oid = createHash("sha256").update(content).digest("hex");
    this.lfs.set(oid, content);
    const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${oid}\nsize ${content.length}\n`;
    return this.#change(path, pointer);
  }

  #run(args: string[], input?: Buffer): string {
    const env = { ...GIT_ENV, GIT_DIR: this.dir };
    return execFileSync("git", args, {
      cwd: this.dir,
      env,
      input,
      encoding: "utf8",
      stdio: "pipe",
      maxBuffer: 2 ** 28,
    });
  }
}

function data(content: string | Buffer): Buffer {
  return Buffer.concat([Buffer.from(`data ${Buffer.byteLength(content)}\n`), Buffer.from(content), Buffer.from("\n")]);
}
