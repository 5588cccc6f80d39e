import { existsSync, lstatSync, readFileSync, realpathSync, statSync } from "node:fs";
import { mkdir, mkdtemp, rm, rmdir, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { InputError } from "../../base/errors.ts";
import { Git, type Remote, remoteAt } from "../../base/git/git.ts";
import { LIMITS } from "../../base/limits.ts";
import { isWithin, replaceFile } from "../../base/system/disk.ts";
import { cacheRootOf, expandHome, type Host, homeOf } from "../../base/system/host.ts";
import type { Environment } from "../../base/system/process.ts";
import { LocalRepository, localHost, NoRepositoryError } from "../../local/repository.ts";
import { AGENT_INSTRUCTIONS } from "../pure/find/program.ts";
import { SOURCE, type Survey } from "../pure/find/survey.ts";
import { hiddenByBlock, TOOL_FOLDERS } from "../pure/installed/gitignore.ts";
import type { Choices } from "../pure/installed/manifest.ts";
import { isShared, marked, withOurPart } from "../pure/installed/marked-block.ts";
import { FolderCommit } from "./folder-commit.ts";

const OTHER_TEXTS =
  /(^|\/)((program|AGENTS|CLAUDE)\.md|pyproject\.toml|(h?params|config\w*|conf(igs?)?\/.+)\.(json|ya?ml|toml))$/;
const NOT_THE_PROJECT = /^\.(github|claude|agents|codex)\//;
const UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Past this many untracked files, most are data, so only the sources among them are copied. */
const MOST_NEW_FILES = 5000;

/** The person's project, which need not be a repository yet. Its methods take paths from the repository's root. */
export class Folder {
  readonly #git: Git;
  readonly gitDir: string;
  readonly host: Host;
  readonly remote: Remote;

  private constructor(
    readonly dir: string,
    /** Where in `dir` the project is. Empty if it is all of it. */
    readonly subfolder: string,
    readonly repo: LocalRepository | null,
    env: Environment,
  ) {
    this.#git = new Git(null, env);
    this.gitDir = repo?.git.dir ?? join(dir, ".git");
    this.host = repo?.host ?? localHost(dir, this.gitDir, env);
    this.remote = repo?.remote ?? remoteAt(this.gitDir, cacheRootOf(env), env);
  }

  static async open(projectDir: string, env: Environment): Promise<Folder> {
    const repo = await LocalRepository.open(projectDir, env).catch((error: unknown) => {
      if (error instanceof NoRepositoryError) return null;
      throw error;
    });
    repo?.requireOutsideRound();
    const dir = realpathSync(projectDir);
    const folder = new Folder(repo?.dir ?? dir, relative(repo?.dir ?? dir, dir), repo, env);
    const isForeign =
      folder.subfolder !== "" &&
      (isWithin(resolve(homeOf(env)), folder.dir) || (await folder.ignoredOf([folder.subfolder])).length > 0);
    if (isForeign) {
      throw new InputError(
        `${dir} is inside the repository ${folder.dir}, which ignores it or holds your home folder. Run "git init" here to make this folder a project of its own.`,
      );
    }
    if (!repo && isWithin(resolve(homeOf(env)), dir))
      throw new InputError(`${dir} holds your home folder, and is no project. Run this in one, or pass --project-dir.`);
    return folder;
  }

  async adopt(): Promise<void> {
    const branch = await this.#git.text(["config", "--default=main", "init.defaultBranch"], { cwd: this.dir });
    await this.#git.text(["init", "--quiet", `--initial-branch=${branch}`], { cwd: this.dir });
  }

  async survey(): Promise<Survey> {
    // Until the person agrees, a folder gets no .git, so git looks at it from a scratch one.
    const scratch = this.repo ? null : await mkdtemp(join(tmpdir(), "loopwright-init-"));
    try {
      if (scratch) await this.#git.text(["init", "--quiet", "--bare", "--template=", scratch]);
      const env = scratch ? { GIT_DIR: scratch, GIT_WORK_TREE: this.dir } : undefined;
      const list = (...args: string[]) => this.#git.list(["ls-files", "-z", ...args], { cwd: this.dir, env });
      const others = ["--others", "--exclude-standard"];
      const tracked = new Set(await list("--cached"));
      const untracked = await list(...others, ...TOOL_FOLDERS.map((folder) => `--exclude=${folder}`));
      const files = [...tracked, ...untracked].flatMap((path) => {
        const stats = NOT_THE_PROJECT.test(path)
          ? undefined
          : lstatSync(join(this.dir, path), { throwIfNoEntry: false });
        return stats ? [{ path, bytes: stats.size, tracked: tracked.has(path) }] : [];
      });
      const wanted = files
        .filter(({ path }) => (SOURCE.test(path) || OTHER_TEXTS.test(path)) && !path.includes("/site-packages/"))
        .filter(
          ({ path }) => this.subfolder === "" || isWithin(path, this.subfolder) || AGENT_INSTRUCTIONS.includes(path),
        )
        .sort((a, b) => a.path.split("/").length - b.path.split("/").length);
      const small = wanted.filter(({ bytes }) => bytes <= LIMITS.sourceBytes).map(({ path }) => path);
      const chosen = new Set(small.slice(0, LIMITS.sources));
      const unread = wanted.map(({ path }) => path).filter((path) => !chosen.has(path));
      const ignored = await list(...others, "--ignored", "--directory");
      const exists = (path: string) => existsSync(expandHome(path, this.host.env));
      return { files, ignored, texts: this.read(chosen).texts, unread, exists };
    } finally {
      if (scratch) await rm(scratch, { recursive: true, force: true });
    }
  }

  /** The project as it would be committed now, without what our block in .gitignore covers. */
  async commit({ files }: Survey, ignore: Choices["ignore"]): Promise<FolderCommit> {
    const tracked = new Set(files.flatMap(({ path, tracked }) => (tracked ? [path] : [])));
    const isHidden = hiddenByBlock(ignore);
    const fresh = files
      .filter(({ path, tracked }) => !tracked && !isHidden(path) && !path.endsWith("/"))
      .map(({ path }) => path);
    const changed = ((await this.repo?.uncommitted()) ?? []).filter(
      (path) => tracked.has(path) || !lstatSync(join(this.dir, path), { throwIfNoEntry: false }),
    );
    const head = await this.repo?.inWorkTree(["rev-parse", "--verify", "--quiet", "HEAD^{commit}"]);
    return FolderCommit.of(this.dir, this.remote, head || null, [
      ...changed,
      ...(fresh.length > MOST_NEW_FILES ? fresh.filter((path) => SOURCE.test(path)) : fresh),
    ]);
  }

  /** Hides files from `git add` in this clone alone. */
  async excludeLocally(lines: string): Promise<void> {
    await mkdir(join(this.gitDir, "info"), { recursive: true });
    const file = join(this.gitDir, "info/exclude");
    const before = existsSync(file) ? readFileSync(file, "utf8") : undefined;
    await writeFile(file, withOurPart(".gitignore", before, marked(".gitignore", lines)) ?? "");
  }

  /** The text of each path that exists. `unsafe` has those that cannot be rewritten without harm. */
  read(paths: Iterable<string>): { texts: Map<string, string>; unsafe: string[] } {
    const texts = new Map<string, string>();
    const unsafe: string[] = [];
    for (const path of paths) {
      try {
        const place = this.#placeOf(path);
        if (existsSync(place)) texts.set(path, UTF8.decode(readFileSync(place)));
      } catch {
        unsafe.push(path);
      }
    }
    return { texts, unsafe };
  }

  async write(path: string, text: string | null): Promise<void> {
    const place = this.#placeOf(path);
    if (text === null && place === join(this.dir, path)) return this.#remove(place);
    replaceFile(place, text ?? "");
  }

  /** The file that a write to `path` changes. */
  realNameOf(path: string): string {
    return relative(this.dir, this.#placeOf(path));
  }

  /** Those of `paths` that `git add` would pass over. */
  ignoredOf(paths: string[]): Promise<string[]> {
    return this.#git.list(["check-ignore", "-z", "--stdin"], { cwd: this.dir, input: paths.join("\0"), accept: [1] });
  }

  /** Where `path` is on disk. A link is refused, except an AGENTS.md that points to another file of the project. */
  #placeOf(path: string): string {
    const place = join(this.dir, path);
    let existing = place;
    while (!lstatSync(existing, { throwIfNoEntry: false })) existing = dirname(existing);
    const real = realpathSync(existing);
    if (real === existing && (existing === place || statSync(existing).isDirectory())) return place;
    if (isShared(path) && path.endsWith(".md") && real.endsWith(".md") && isWithin(real, this.dir)) return real;
    throw new Error(`${path} is behind a link.`);
  }

  async #remove(place: string): Promise<void> {
    await rm(place, { force: true });
    // rmdir fails on a folder that is not empty, so only emptied folders go.
    for (let folder = dirname(place); folder !== this.dir; folder = dirname(folder))
      await rmdir(folder).catch(() => {});
  }
}
