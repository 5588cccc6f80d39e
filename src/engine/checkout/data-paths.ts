// The data outside the project that people's own code and commands name. Steps see it without any setting.
import { existsSync, opendirSync } from "node:fs";
import { join, normalize } from "node:path";
import { cumsum } from "d3-array";
import { LIMITS } from "../base/limits.ts";
import { trace } from "../base/system/disk.ts";
import type { Environment } from "../base/system/process.ts";
import { decodeText } from "../base/text/formats.ts";
import type { Settings } from "../config/settings.ts";
import type { Project } from "./project.ts";
import { gathered, mayBeData, pathsIn } from "./pure/mentions.ts";
import { withoutComments } from "./tree.ts";

const CODE =
  /\.(py|sh|bash|sbatch|slurm|[cm]?[jt]s|[rR]|jl|lua|rb|rs|go|c|cc|cpp|cu|h|java|mk|ya?ml|toml|cfg|ini|gin|jsonnet)$|(^|\/)[^./]+$/;
const LISTS = /\.(json|jsonl|txt|lst|list|[ct]sv|ipynb)$/;
/** These describe other machines, or are prose. */
const ELSEWHERE =
  /(^|\/)(\.[^/]+|docs?|deploy\w*|k8s|helm|ansible)\/|(^|\/)(readme|license|notes|todo|dockerfile|(docker-)?compose)[^/]*$/i;
const MOST_BYTES = 20_000_000;
const MOST_ENTRIES = 2000;

export function commandsOf({ setup, agent, reviewer, evaluation, drafted }: Settings, env: Environment): string[] {
  const { preconditions, run, score, guards, holdout, vars = {} } = evaluation;
  const passed = (names: string[]) => names.map((name) => env[name]);
  const agents = [agent, reviewer].flatMap((it) => (it ? [it.command, ...it.args, ...passed(it.env)] : []));
  const judging = [setup, ...preconditions, run, score, ...guards, holdout?.score, ...Object.values(vars)];
  // An agent wrote the commands of a drafted evaluator.
  return [...agents, ...(drafted ? [] : [...judging, ...passed(evaluation.env)])].flatMap((text) => text ?? []);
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

/** The links near the top of `folders`, by which a data set is often put together from several disks. */
export function linksIn(folders: string[], isOpenToRuns: (folder: string) => boolean): string[] {
  return folders.flatMap((top) => {
    const links: string[] = [];
    const queue = [{ folder: top, depth: 0 }];
    let seen = 0;
    for (const { folder, depth } of queue) {
      // A candidate could leave a link to anything in a folder that it may write.
      if (seen >= MOST_ENTRIES || isOpenToRuns(trace(folder)?.real ?? folder)) continue;
      try {
        const listing = opendirSync(folder);
        for (let entry = listing.readSync(); entry && seen++ < MOST_ENTRIES; entry = listing.readSync()) {
          if (entry.isSymbolicLink()) links.push(join(folder, entry.name));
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
