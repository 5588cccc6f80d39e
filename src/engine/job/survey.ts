import { basename } from "node:path";
import { listSome } from "../base/text/text.ts";
import type { Checkout } from "../checkout/checkout.ts";
import { filesLoadedBy, seedReadersIn, textOf, treeAt } from "../checkout/tree.ts";
import { namedOutright } from "../config/globs.ts";
import { isMeasured } from "../config/numbers.ts";
import { protectionOf } from "../policy/footprint.ts";
import type { Footprint } from "../records/measurement.ts";
import { adviceOn } from "../report/advice.ts";

// What the harness reads out of a commit that people wrote, before and after it has run.

/** A committed program that the run builds again is no result, and make leaves it alone while it is up to date. */
const BUILT = /\.(o|a|so|exe|out|jar|class|wasm|[cm]?js|pyc?)$/;

/** Which files judge the work, and which read the seed. `opened` are editable beside those that `edit` names. */
export async function survey(
  { settings, project, context }: Checkout,
  commit: string,
  opened: string[] = [],
): Promise<Omit<Footprint, "outputs">> {
  const evaluation = { ...settings.evaluation, edit: [...settings.evaluation.edit, ...opened] };
  const snapshot = await project.snapshot(commit);
  const tree = await treeAt(project, commit);
  const outright = (path: string) => namedOutright(evaluation.edit, path);
  const scorers = [evaluation.score, evaluation.holdout?.score].join("\n");
  const loaded = {
    scorer: await filesLoadedBy(tree, scorers, outright),
    run: await filesLoadedBy(tree, evaluation.run),
  };
  const protection = protectionOf(evaluation, loaded, (path) => snapshot.files.has(path));
  for (const advice of adviceOn(settings, [...snapshot.files.keys()])) context.observer.notice(advice);
  if (protection.shielded.length > 0) {
    context.observer.notice(
      `${listSome(protection.shielded)} judge the work, so they stay protected. To open one, name it outright in edit.`,
    );
  }
  return { commit, ...protection, shapes: {}, seedReaders: await seedReadersIn(project.git, snapshot, evaluation) };
}

/** The committed files that the baseline wrote again, and that its metric seems to be taken from. */
export async function resultFiles(
  { project, settings }: Checkout,
  commit: string,
  outputs: string[],
): Promise<string[]> {
  const { run = "", score, metric } = settings.evaluation;
  const tree = await treeAt(project, commit);
  const rewritten = outputs.filter((path) => tree.files.has(path) && /\.\w+$/.test(path) && !BUILT.test(path));
  if (rewritten.length === 0 || metric === undefined || isMeasured(metric)) return [];
  // Training code names every file that it saves. Only a shell script or a scorer names one to report from it.
  const loaded = await filesLoadedBy(tree, score ?? run);
  const code = await textOf(tree, score ? loaded : loaded.filter((path) => path.endsWith("sh")));
  const named = rewritten.filter((path) => `${score ?? run}\n${code}`.includes(basename(path)));
  return named.length > 0 || !score ? named : rewritten.filter((path) => !/\.(png|svg|pdf|md|lock|log)$/.test(path));
}
