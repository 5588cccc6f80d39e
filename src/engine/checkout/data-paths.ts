// The data outside the project that people's own code and commands name. Steps see it without any setting.
import { existsSync, opendirSync, readlinkSync } from "node:fs";
import { dirname, join, normalize, resolve } from "node:path";
import { cumsum } from "d3-array";
import { LIMITS } from "../base/limits.ts";
import { isWithin, trace } from "../base/system/disk.ts";
import { type Environment, findProgram } from "../base/system/process.ts";
import { decodeText } from "../base/text/formats.ts";
import type { Settings } from "../config/settings.ts";
import type { Data, Sandbox } from "../sandbox/sandbox.ts";
import { editablesIn, toolPaths } from "../sandbox/tools.ts";
import { realOf } from "../sandbox/visibility.ts";
import type { Project } from "./project.ts";
import { gathered, localPortsIn, looksSecret, mayBeData, pathsNamedIn } from "./pure/mentions.ts";
import { withoutComments } from "./tree.ts";

const CODE =
  /\.(py|sh|bash|sbatch|slurm|[cm]?[jt]s|[rR]|jl|lua|rb|rs|go|c|cc|cpp|cu|h|java|mk|ya?ml|toml|cfg|ini|gin|jsonnet)$|(^|\/)[^./]+$/;
const SCRIPT = /\.(py|sh|[cm]?[jt]s|rb|jar)$/;
const LISTS = /\.(json|jsonl|txt|lst|list|[ct]sv|ipynb)$/;
/** These describe other machines, or are prose. */
const ELSEWHERE =
  /(^|\/)(\.[^/]+|docs?|deploy\w*|k8s|helm|ansible)\/|(^|\/)(readme|license|notes|todo|dockerfile|(docker-)?compose)[^/]*$/i;
const DOCSTRING = /^[ \t]*""".{0,20000}?"""/gms;
const MOST_BYTES = 20_000_000;
/** How far a shown folder is searched for links and secrets. */
const LEVELS = 3;
const MOST_ENTRIES = 10_000;

/** The paths in the commands of setup and evaluation, and in their variables. */
export function pathsCommanded({ setup, evaluation, drafted }: Settings, env: Environment): string[] {
  const { preconditions, run, score, guards, holdout, vars = {} } = evaluation;
  const values = [...Object.values(vars), ...evaluation.env.map((name) => env[name])];
  // An agent wrote the commands of a drafted evaluator.
  const texts = drafted ? [] : [setup, ...preconditions, run, score, ...guards, holdout?.score, ...values];
  return pathsNamedIn(texts.join("\n"));
}

/** What the agents' own settings name: the folder of a command's program or script, and files in their arguments. */
export function pathsOfAgents({ agent, reviewer }: Settings): string[] {
  return [agent, reviewer].flatMap((it) => {
    const programs = pathsNamedIn(it?.command ?? "").filter((path) => SCRIPT.test(path) || findProgram(path, {}));
    return [...programs, ...programs.map(dirname), ...pathsNamedIn(it?.args.join("\n") ?? "")];
  });
}

/** The absolute paths and the local ports that a commit's code, configuration and links name. */
export async function namedAt(project: Project, commit: string): Promise<{ paths: string[]; ports: number[] }> {
  const listing = await project.git.list(["ls-tree", "-r", "-l", "-z", (await project.snapshot(commit)).folded]);
  const files = listing.flatMap((entry) => {
    const [, mode, id = "", bytes, path = ""] = /^(\d+) blob (\w+) +(\d+)\t(.*)$/s.exec(entry) ?? [];
    const rank = mode === "120000" ? 0 : CODE.test(path) ? 1 : LISTS.test(path) ? 2 : null;
    return mode && rank !== null && !ELSEWHERE.test(path) && Number(bytes) <= LIMITS.sourceBytes
      ? { id, rank, bytes: Number(bytes) }
      : [];
  });
  files.sort((a, b) => a.rank - b.rank);
  const totals = cumsum(files, ({ bytes }) => bytes);
  const chosen = files.filter((_, index) => (totals[index] ?? 0) <= MOST_BYTES);
  const contents = await project.git.read(chosen.map(({ id }) => id));
  const texts = contents.map((content) => (content ? decodeText(content) : ""));
  const isLink = (index: number) => chosen[index]?.rank === 0;
  const code = texts.flatMap((text, index) => (isLink(index) ? [] : withoutComments(text.replace(DOCSTRING, ""))));
  const targets = texts.filter((text, index) => isLink(index) && text.startsWith("/"));
  return { paths: [...targets, ...code.flatMap(pathsNamedIn)], ports: code.flatMap(localPortsIn) };
}

/** What steps are shown for the `named` paths, and for the links in `folders`, which they see already. */
export function dataFor(named: string[], sandbox: Sandbox, home: string, folders: string[] = []): Data {
  const writable = sandbox.writable.map(realOf);
  const isWritable = (path: string) => writable.some((folder) => isWithin(path, folder));
  // A candidate could leave a link to anything in a folder that it may write.
  const isWanted = (path: string) =>
    !sandbox.keepsPrivate(path) && !trace(path)?.links.some(({ at }) => isWritable(at)) && sandbox.lacks(path, []);
  const wanted = (paths: string[]) => dataAmong(paths).filter(isWanted).slice(0, LIMITS.dataPaths);
  const listed = (top: string) => ({ top, entries: entriesNearTop(realOf(top), isWritable) });
  const direct = wanted(named).map(listed);
  // A data set is often put together from several disks, by links.
  const links = [...direct, ...folders.map(listed)].flatMap(({ entries }) => entries.filter(({ isLink }) => isLink));
  const linked = wanted(links.map(({ path }) => resolve(dirname(path), readlinkSync(path)))).map(listed);
  const tools = toolPaths({ PATH: direct.flatMap(({ top }) => programFolderOf(top)).join(":") }, home, []);

  const data: Data = { shown: [], covered: [] };
  for (const { top, entries } of [...direct, ...linked]) {
    const secrets = entries.filter(({ path, isLink }) => !isLink && looksSecret(path) && sandbox.lacks(path, []));
    const covered = [...new Set([...data.covered, ...secrets.map(({ path }) => path)])];
    // Each cover is a mount. A folder whose secrets cannot all be covered is not shown.
    if (covered.length > LIMITS.dataPaths) continue;
    data.shown.push(top);
    data.covered = covered;
  }
  return { ...data, shown: [...data.shown, ...wanted([...tools, ...editablesIn(tools)])] };
}

function dataAmong(named: string[]): string[] {
  const paths = gathered([...new Set(named.map((path) => normalize(path).replace(/\/$/, "")))]);
  return paths.filter((path) => existsSync(path) && mayBeData(path) && mayBeData(realOf(path)));
}

/** A program or an activation script that is named by its path needs the rest of its installation, as one on PATH does. */
function programFolderOf(path: string): string[] {
  const prefix = /^(.+)\/(?:bin|condabin|etc\/profile\.d)\/[^/]+$/.exec(path)?.[1];
  return prefix ? [join(prefix, "bin")] : [];
}

function entriesNearTop(top: string, isLeftOut: (folder: string) => boolean): { path: string; isLink: boolean }[] {
  const entries: { path: string; isLink: boolean }[] = [];
  const queue = [{ folder: top, depth: 1 }];
  for (const { folder, depth } of queue) {
    if (entries.length >= MOST_ENTRIES || isLeftOut(folder)) continue;
    try {
      const listing = opendirSync(folder);
      for (let entry = listing.readSync(); entry && entries.length < MOST_ENTRIES; entry = listing.readSync()) {
        const path = join(folder, entry.name);
        entries.push({ path, isLink: entry.isSymbolicLink() });
        if (entry.isDirectory() && depth < LEVELS && !looksSecret(path)) queue.push({ folder: path, depth: depth + 1 });
      }
      listing.closeSync();
    } catch {
      // It is a file, or is closed to this user.
    }
  }
  return entries;
}
