import { lstatSync } from "node:fs";
import { basename, join } from "node:path";
import { patchCommand } from "../../base/git/git.ts";
import { emptyFolder, remove } from "../../base/system/disk.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import type { Snapshot } from "../../checkout/project.ts";
import { editableBy } from "../../config/globs.ts";
import { shadowsModule } from "../../policy/footprint.ts";
import { isCode, isLockFile, isPlanted, outputMatcher } from "../../policy/scope.ts";
import type { Footprint } from "../../records/measurement.ts";

const MAX_OUTPUTS = 200;

/**
 * Evaluated code runs before the scorer and the guards, in their folder, and must not get to change what they do.
 * `footprint` is null for a commit that people wrote, which may write what it likes.
 */
export class Integrity {
  readonly #checkedOutMs: number;

  constructor(
    private readonly checkout: Checkout,
    private readonly snapshot: Snapshot,
    private readonly footprint: Footprint | null,
  ) {
    this.#checkedOutMs = checkout.workspace.checkedOutMs;
  }

  /** Undoes what a command did beyond writing its outputs. Returns the protected files that it changed, and the code that it left. */
  async afterCommand(): Promise<{ touched: string[]; planted: string[] }> {
    const { footprint, checkout } = this;
    const { workspace, settings } = checkout;
    emptyFolder(workspace.dirs.home);
    workspace.writeScratchGit();
    if (footprint === null) return { touched: [], planted: [] };

    const editable = editableBy(settings.evaluation.edit);
    const isOutput = outputMatcher(settings.evaluation, footprint.outputs);
    const { changes, strays } = await checkout.differences();
    const topmost = new Set(strays.map(({ path }) => path));
    const planted = changes
      .filter((change) => change.status === "added" && isPlanted(change, topmost.has(change.path), isOutput))
      .map(({ path }) => path);
    for (const path of planted) remove(join(workspace.dirs.checkout, path));

    const changed = changes.filter(({ path, status }) => status !== "added" && !isOutput(path)).map(({ path }) => path);
    // A pipeline that was up to date at the baseline rewrites its lock file only for a candidate.
    const touched = changed.filter(
      (path) => !isLockFile(path) && (!editable(path) || footprint.shielded.includes(path)),
    );
    // The later checks are of the commit, not of what the run made of it.
    if (touched.length === 0) await workspace.restore(changed);
    return { touched, planted: planted.filter((path) => !path.includes("__pycache__/")) };
  }

  /** Returns `touched` if the project's own commands seem to write them: none is code, and the agent's diff names none. */
  async rewrittenByProject(touched: string[]): Promise<string[]> {
    const { footprint, checkout, snapshot } = this;
    if (!footprint || touched.some((path) => isCode(path) || footprint.shielded.includes(path))) return [];
    const { project, secrets } = checkout;
    await project.snapshot(footprint.commit);
    const patch = await project.git.text(patchCommand(footprint.commit, snapshot.commit, "--unified=0"));
    const added = patch.split("\n").filter((line) => line.startsWith("+"));
    const paths = touched.slice(0, MAX_OUTPUTS);
    const isNamed = paths.some((path) => added.some((line) => line.includes(basename(path))));
    return isNamed ? [] : paths.map((path) => secrets.mask(path));
  }

  /** Takes away the modules that agents have added beside the scorer. `afterCommand` puts them back. */
  async beforeScore(): Promise<void> {
    const { footprint, checkout } = this;
    if (!footprint || footprint.sealed.length === 0) return;
    const original = await checkout.project.snapshot(footprint.commit);
    for (const path of this.snapshot.files.keys()) {
      if (!original.files.has(path) && shadowsModule(path, footprint))
        remove(join(checkout.workspace.dirs.checkout, path));
    }
  }

  /** The person's files that the baseline saved over, if this run saved none. The score is then of their own model. */
  unsaved(): string[] {
    const { settings, sandbox } = this.checkout;
    const savedOver = sandbox.copies.savedOver();
    const due = settings.evaluation.score ? (this.footprint?.outputs.filter((name) => savedOver.has(name)) ?? []) : [];
    return due.some((name) => savedOver.get(name)) ? [] : due;
  }

  /** What the commands have written. A file that got the same bytes again counts, since a candidate's will differ. */
  async outputs(): Promise<string[]> {
    const { changes, strays } = await this.checkout.differences();
    const writtenMs = (path: string) =>
      lstatSync(join(this.checkout.workspace.dirs.checkout, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    const gone = changes.filter(({ status }) => status !== "added").map(({ path }) => path);
    const rewritten = [...this.snapshot.files.keys()].filter(
      (path) => gone.includes(path) || writtenMs(path) > this.#checkedOutMs,
    );
    const made = strays.map(({ path, type }) => (type === "folder" ? `${path}/` : path));
    const saved = [...this.checkout.sandbox.copies.savedOver()].flatMap(([name, isSaved]) => (isSaved ? [name] : []));
    return [...rewritten, ...made, ...saved].slice(0, MAX_OUTPUTS).map((path) => this.checkout.secrets.mask(path));
  }
}
