import { existsSync } from "node:fs";
import { join } from "node:path";
import { BlockedError } from "../../base/errors.ts";
import { emptyFolder, isWithin, remove } from "../../base/system/disk.ts";
import { untrackedRoot } from "../../base/system/host.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import { factorBetween, scaled } from "../../reading/formats/amount.ts";
import { describeDenied } from "../../records/denied.ts";
import { succeeded } from "../../sandbox/step.ts";
import type { RunSpec } from "../executor.ts";
import { type Command, runCommand } from "./command.ts";
import { Integrity } from "./integrity.ts";
import { Readings } from "./readings.ts";

/** Checks the holdout at the start of a task, since it is first scored only when the budget is spent. */
export async function checkHoldout(checkout: Checkout, commit: string): Promise<void> {
  const { holdout } = checkout.settings.evaluation;
  const prepared = holdout && (await checkout.prepare(commit));
  if (!holdout || !prepared || prepared.failure) return;
  const { files, concealed } = prepared.snapshot;
  const { git, hidden } = checkout.project;
  const links = (await git.list(["ls-tree", "-r", "-z", concealed.in]))
    .filter((entry) => entry.startsWith("120000"))
    .map((entry) => entry.slice(entry.indexOf("\t") + 1));
  const link = links.find((path) => hidden.some((sealed) => isWithin(path, sealed) || isWithin(sealed, path)));
  if (link)
    throw new BlockedError({
      reason: `${link} is a link, and hiding it would leave its target in view.`,
      fix: "Name the target in holdout.paths.",
    });

  const exists = (path: string) =>
    files.has(path) ||
    concealed.paths.some((file) => isWithin(file, path)) ||
    checkout.provides(path) ||
    existsSync(join(untrackedRoot(checkout.context.host, checkout.slot.cacheDir), path));
  const script = /(?:^|\s)(?:\.\/)?(\w[\w./-]*\.(?:py|sh|[cm]?js))(?=\s|$)/.exec(holdout.score)?.[1];
  const missing = [...hidden, ...(script && !/\bcd /.test(holdout.score) ? [script] : [])].find(
    (path) => !exists(path),
  );
  if (missing)
    throw new BlockedError({
      reason: `The holdout names ${missing}, which does not exist.`,
      fix: "Correct the path, or commit the file.",
    });
}

/** Scores what the evaluation of `commit` has just written, with the holdout in view. Null if there is no holdout. */
export async function scoreHoldout(
  checkout: Checkout,
  { commit, footprint }: RunSpec,
  { env, ...access }: Pick<Command, "env" | "devices" | "signal">,
): Promise<{ value: number | null; log: string } | null> {
  const { holdout, metric, read, direction } = checkout.settings.evaluation;
  if (!holdout || !metric) return null;
  const { project, context, slot } = checkout;
  const snapshot = await project.snapshot(commit);
  const folder = join(slot.dir, "holdout");
  emptyFolder(folder);
  await project.writeConcealed(snapshot, folder);
  const roots = [folder, untrackedRoot(checkout.context.host, checkout.slot.cacheDir)];
  const extra = project.hidden.flatMap(
    (path) => roots.map((root) => ({ source: join(root, path), path })).find(({ source }) => existsSync(source)) ?? [],
  );

  context.observer.phase("holdout");
  await new Integrity(checkout, snapshot, footprint).beforeScore();
  // The holdout's scorer is a program of its own, so it need not print as the evaluation does.
  const configured = read && { name: "as configured", read: { key: read.pattern ? undefined : metric, ...read } };
  const ways = [...(configured ? [configured] : []), { name: metric, read: {} }];
  const readings = new Readings(
    ways.map((way) => ({ ...way, direction })),
    [],
    (text) => checkout.secrets.mask(text),
  );
  const result = await runCommand(checkout, {
    kind: "holdout",
    text: holdout.score,
    env: { ...env, ...checkout.variables },
    followers: [readings],
    readings,
    holdout: extra,
    ...access,
  }).finally(() => remove(folder));
  const reading = ways
    .map(({ name }) => readings.reading(name, ["holdout"], true))
    .find(({ kind }) => kind !== "missing" && kind !== "no-file");
  const log = `[holdout] ${holdout.score}\n${result.log}${describeDenied(result.denied)}`;
  if (!succeeded(result) || reading?.kind !== "read") return { value: null, log };
  const { unit } = reading.shape;
  return { value: scaled(reading.value, factorBetween(unit, footprint?.shapes?.[metric]?.unit ?? unit) ?? 1), log };
}
