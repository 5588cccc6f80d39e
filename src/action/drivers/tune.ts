import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { BlockedError } from "../../core/errors.ts";
import { rememberedPoint } from "../../core/memory/parameters.ts";
import { baselineOf, seedFor } from "../../core/search/values.ts";
import { NO_USAGE } from "../../core/spend.ts";
import { readParameters, writeParameters } from "../../core/tune/parameter-file.ts";
import type { Point, Tune } from "../../core/tune/space.ts";
import { suggest } from "../../core/tune/suggest.ts";
import type { Driver } from "./driver.ts";

/** Searches the declared ranges with no language model. All that it knows comes from the ledger and the brief's memory. */
export const tune: Driver = {
  inProcess: true,
  async run({ round: { bench, task, history }, prompt, noteUsage }) {
    noteUsage(NO_USAGE);
    const { agent, evaluation } = bench.settings;
    if (!agent.tune || !evaluation.direction) throw new Error("The tune driver needs agent.tune and a metric.");
    const { file, parameters: space } = agent.tune;
    const path = join(bench.workspace.dirs.checkout, file);
    const text = await readFile(path, "utf8");
    const current = pointIn(agent.tune, text);
    const base = await bench.project.snapshot(task.base.sha);
    const [baseText] = await bench.project.git.read([`${base.folded}:${file}`]);

    const trials = [
      {
        point: task.tally.kept === 0 ? current : pointIn(agent.tune, String(baseText)),
        value: baselineOf(task),
      },
      ...history.flatMap(({ parameters, valid, metric }) =>
        parameters ? [{ point: parameters, value: valid ? metric : null }] : [],
      ),
    ];
    const remembered = rememberedPoint(prompt, { space, current, tried: trials.map(({ point }) => point), history });
    const point =
      remembered?.point ??
      suggest({ space, trials, direction: evaluation.direction, seed: seedFor(task.id, "trial", 0) });
    if (!point) return { kind: "exhausted", reason: "every combination has been tried" };

    const written = writeParameters(file, text, point);
    if (!written.ok) throw unreadable(written.problem);
    await writeFile(path, written.text);
    const changed = Object.entries(point).filter(([name, value]) => value !== current[name]);
    const note = `Set ${changed.map(([name, value]) => `${name}=${value}`).join(", ")}`;
    return { kind: "finished", note: remembered ? `${note}\nUsed: ${remembered.id}` : note, parameters: point };
  },
};

const unreadable = (problem: string): BlockedError =>
  new BlockedError({ reason: problem, fix: "Correct the file on the experiment branch, then resume." });

function pointIn({ file, parameters }: Tune, text: string): Point {
  const result = readParameters(file, text, parameters);
  if (!result.ok) throw unreadable(result.problem);
  return result.point;
}
