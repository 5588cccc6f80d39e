import { isUtf8 } from "node:buffer";
import { LS_TREE } from "../../base/git/git.ts";
import { hashOf } from "../../base/text/hash.ts";
import { listSome, oneLine } from "../../base/text/text.ts";
import type { Project, Snapshot } from "../../checkout/project.ts";
import type { Point } from "../../config/tune-space.ts";
import { mayEdit } from "../../job/candidate.ts";
import type { Job } from "../../job/job.ts";
import type { SweepRequest } from "../../records/sweep.ts";
import type { Subject } from "../../search/sweep.ts";
import { readParameters, splitSettings, writeParameters } from "../../search/tune/parameter-file.ts";

/** A commit whose values can be set. It needs no checkout, since runs go on in the checkouts meanwhile. */
export interface Tunable {
  subject: Subject;
  treeWith(values: Point): Promise<string>;
}

/** `commit` as a sweep's subject, or what keeps it from being one. */
export async function tunableOf(
  { task, checkout, executor }: Job,
  base: Snapshot,
  commit: string,
  request: SweepRequest,
): Promise<Tunable | { problem: string }> {
  const { project } = checkout;
  const { evaluation } = task.settings;
  const { file, parameters } = request;
  const name = oneLine(file, 200);
  if (!evaluation.metric || !task.branch.incumbent)
    return { problem: "There is no score to tune. Leave the line out." };
  if (!mayEdit(checkout, task, base, file))
    return { problem: `${name} is not editable. Name a file among ${listSome(evaluation.edit)}.` };
  const id = (await project.snapshot(commit)).files.get(file);
  const [entry = ""] = id ? await project.git.list([...LS_TREE, "-z", commit, "--", `:(literal)${file}`]) : [];
  const [mode = ""] = entry.split(" ");
  const [bytes] = id && mode.startsWith("100") ? await project.git.read([id]) : [];
  if (!bytes) return { problem: `${name} is not a committed file. Give its path from the repository's root.` };
  if (!isUtf8(bytes)) return { problem: `${name} is not UTF-8. Move the parameters to a file that is.` };

  const text = String(bytes);
  const read = readParameters(file, text, parameters);
  if (!read.ok) return read;
  // A value that the file cannot hold is found now, and not after hours of runs.
  for (const [key, parameter] of Object.entries(parameters)) {
    for (const value of parameter.choices ?? [parameter.min, parameter.max]) {
      const written = writeParameters(file, text, { [key]: value });
      if (!written.ok) return written;
    }
  }

  const treeOf = (content: string) => treeWithFile(project, commit, { mode, path: file }, content);
  const { settings, rest } = splitSettings(file, text);
  const { metric, run, score, read: reading, vars, limits, bounds, guards, timeout } = evaluation;
  const conditions = [
    await treeOf(rest),
    task.branch.incumbent && (await executor.testbedFor(base.commit, task.branch.incumbent.testbed)),
    task.search.belief.shifts,
    [metric, run, score, reading, vars, limits, bounds, guards, timeout],
  ];
  return {
    subject: {
      request,
      conditions: hashOf(JSON.stringify(conditions)),
      settings: { ...settings, ...read.point },
      isIncumbent: commit === task.branch.head,
    },
    async treeWith(values) {
      const written = writeParameters(file, text, values);
      if (!written.ok) throw new Error(written.problem);
      return treeOf(written.text);
    },
  };
}

function treeWithFile(project: Project, commit: string, file: { mode: string; path: string }, content: string) {
  const { git } = project;
  return project.inIndex(commit, null, async (options) => {
    const blob = await git.text(["hash-object", "-w", "--no-filters", "--stdin"], { input: content });
    await git.text(["update-index", "--cacheinfo", file.mode, blob, file.path], options);
    return git.text(["write-tree"], options);
  });
}
