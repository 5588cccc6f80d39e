import { cudaNeedIn, isSureToRun } from "../../doctor/pure/cuda.ts";
import { filesOf, scriptsOf } from "./entry.ts";
import { type Survey, textOf } from "./survey.ts";

// What a run is sure to need: time, GPUs and keys.

/** A run with a fixed training time also has to start, compile and evaluate. */
export function timeoutIn(code: string): string | undefined {
  const seconds = Number(/^TIME_BUDGET\w* *= *(\d+) *(#.*)?\r?$/m.exec(code)?.[1]);
  return seconds ? `${Math.ceil(Math.max(2 * seconds, seconds + 300) / 60)}m` : undefined;
}

export function gpusOf(run: string, survey: Survey): number | undefined {
  const files = filesOf(run, survey);
  if (!cudaNeedIn(run, new Map(files.map((path) => [path, textOf([path], survey)])))) return undefined;
  const shellScripts = files.filter((path) => path.endsWith(".sh"));
  return Number(/--nproc[_-]per[_-]node[= ](\d+)/.exec(`${run}\n${textOf(shellScripts, survey)}`)?.[1] ?? 1);
}

/** Most projects have wandb.init behind a switch that is off, and then no run needs the key. */
export function logsToWandb(run: string, survey: Survey): boolean {
  const all = `${run}\n${textOf(filesOf(run, survey), survey)}`;
  return (
    !/WANDB_(MODE|DISABLED)|\bwandb\.init\([^)]*\bmode\s*=/.test(all) &&
    scriptsOf(run, survey).some((path) => isSureToRun(/^(with |[\w.]+ = )?wandb\.init\(/, textOf([path], survey)))
  );
}
