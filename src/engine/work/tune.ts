import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Driver } from "../agents/drivers/driver.ts";
import { BlockedError } from "../base/errors.ts";
import type { Point, Tune } from "../config/tune-space.ts";
import { rememberedPoint } from "../memory/pure/recall/parameters.ts";
import { NO_USAGE } from "../records/spend.ts";
import { readParameters, writeParameters } from "../search/tune/parameter-file.ts";
import { suggest, type Trial } from "../search/tune/suggest.ts";
import { otherLanes } from "../state/lane.ts";
import { baselineOf, seedFor } from "../state/values.ts";

/** Searches the declared ranges with no language model. All that it knows comes from the ledger and the brief's memory. */
export const tune: Driver = {
  inProcess: true,
  async run({ round: { bench, task, history, recalled }, noteUsage }) {
    noteUsage(NO_USAGE);
    const { agent, evaluation } = bench.settings;
    const { direction } = evaluation;
    if (!agent.tune || !direction) throw new Error("The tune driver needs agent.tune and a metric.");
    const { file, parameters: space } = agent.tune;
    const path = join(bench.workspace.dirs.checkout, file);
    const text = await readFile(path, "utf8");
    const current = pointIn(agent.tune, text);
    const base = await bench.project.snapshot(task.base.sha);
    const [baseText] = await bench.project.git.read([`${base.folded}:${file}`]);

    const trials: Trial[] = [
      {
        point: task.tally.kept === 0 ? current : pointIn(agent.tune, String(baseText)),
        value: baselineOf(task),
      },
      ...history.flatMap(({ parameters, valid, metric }) =>
        parameters ? [{ point: parameters, value: valid ? metric : null }] : [],
      ),
    ];
    const choose = (so: Trial[]) => {
      const remembered = rememberedPoint(recalled, { space, current, tried: so.map(({ point }) => point), history });
      const search = { space, trials: so, direction, seed: seedFor(task.id, "trial", 0) };
      return { remembered, point: remembered?.point ?? suggest(search) };
    };
    // Points in flight count as no better than the baseline, which sends this lane elsewhere. A lane that has not
    // announced its own yet is taken to choose as this one would have in its place.
    const inFlight = [
      ...task.winners.map(({ round }) => round.parameters),
      ...otherLanes(task).flatMap(({ claim, trying }) => (claim?.round ? [trying?.parameters] : [])),
    ];
    for (const announced of inFlight) {
      const point = announced ?? choose(trials).point;
      if (point) trials.push({ point, value: baselineOf(task) });
    }
    const { remembered, point } = choose(trials);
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
