// The data outside the project that people's own code and commands name. Steps see it without any setting.
import { existsSync, opendirSync, readlinkSync } from "node:fs";
import { dirname, join, normalize, resolve } from "node:path";
import { cumsum } from "d3-array";
import { LIMITS } from "../base/limits.ts";
import { trace } from "../base/system/disk.ts";
import { type Environment, findProgram } from "../base/system/process.ts";
import { decodeText } from "../base/text/formats.ts";
import type { Settings } from "../config/settings.ts";
import type { Project } from "./project.ts";
import { gathered, mayBeData, pathsIn } from "./pure/mentions.ts";
import { withoutComments } from "./tree.ts";

const CODE =
  /\.(py|sh|bash|sbatch|slurm|[cm]?[jt]s|[rR]|jl|lua|rb|rs|go|c|cc|cpp|cu|h|java|mk|ya?ml|toml|cfg|ini|gin|jsonnet)$|(^|\/)[^./]+$/;
const SCRIPT = /\.(py|sh|[cm]?[jt]s|rb|jar)$/;
const LISTS = /\.(json|jsonl|txt|lst|list|[ct]sv|ipynb)$/;
/** These describe other machines, or are prose. */
const ELSEWHERE =
  /(^|\/)(\.[^/]+|docs?|deploy\w*|k8s|helm|ansible)\/|(^|\/)(readme|license|notes|todo|dockerfile|(docker-)?compose)[^/]*$/i;
const MOST_BYTES = 20_000_000;
const MOST_ENTRIES = 2000;

/** The paths in the commands of setup and evaluation, and in their variables. */
export function pathsCommanded({ setup, evaluation, drafted }: Settings, env: Environment): string[] {
  const { preconditions, run, score, guards, holdout, vars = {} } = evaluation;
  const values = [...Object.values(vars), ...evaluation.env.map((name) => env[name])];
  // An agent wrote the commands of a drafted evaluator.
  const texts = drafted ? [] : [setup, ...preconditions, run, score, ...guards, holdout?.score, ...values];
  return pathsIn(texts.join("\n"));
}

/** What the agents' own settings name: the folder of a command's program or script, and files in their arguments. */
export function pathsOfAgents({ agent, reviewer }: Settings): string[] {
  return [agent, reviewer].flatMap((it) => {
    const programs = pathsIn(it?.command ?? "").filter((path) => SCRIPT.test(path) || findProgram(path, {}));
    return [...programs, ...programs.map(dirname), ...pathsIn(it?.args.join("\n") ?? "")];
  });
}

/** The absolute paths that a commit's code, configuration and links name. */
export async function pathsNamedAt(project: Project, commit: string): Promise<string[]> {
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
  return contents.flatMap((content, index) => {
    const text = content ? decodeText(content) : "";
    return chosen[index]?.rank === 0 ? (text.startsWith("/") ? [text] : []) : pathsIn(withoutComments(text));
  });
}

/** Those of `named` that are data on this machine. */
export function dataAmong(named: string[]): string[] {
  const isData = (path: string) => mayBeData(path) && mayBeData(trace(path)?.real ?? "/");
  const present = gathered([...new Set(named.map((path) => normalize(path).replace(/\/$/, "")))]).filter(existsSync);
  return present.filter(isData).slice(0, LIMITS.dataPaths);
}

/** Where the links near the top of `folders` lead. A data set is often put together from several disks in that way. */
export function linkedFrom(folders: string[], isOpenToRuns: (folder: string) => boolean): string[] {
  return folders.flatMap((top) => {
    const links: string[] = [];
    const queue = [{ folder: top, depth: 0 }];
    let seen = 0;
    for (const { folder, depth } of queue) {
      const real = trace(folder)?.real ?? folder;
      // A candidate could leave a link to anything in a folder that it may write.
      if (seen >= MOST_ENTRIES || isOpenToRuns(real)) continue;
      try {
        const listing = opendirSync(folder);
        for (let entry = listing.readSync(); entry && seen++ < MOST_ENTRIES; entry = listing.readSync()) {
          if (entry.isSymbolicLink()) links.push(resolve(real, readlinkSync(join(folder, entry.name))));
          else if (entry.isDirectory() && depth < 2) queue.push({ folder: join(folder, entry.name), depth: depth + 1 });
        }
        listing.closeSync();
      } catch {
        // It is a file, or is closed to this user.
      }
    }
    return links;
  });
}
