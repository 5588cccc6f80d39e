import { Readings } from "../../src/engine/evaluation/local/readings.ts";

/** Reads `name` from a command's output: one text, pieces of it, or `{ stdout, stderr }`. */
export function readFrom(output, name = "loss", { read = {}, shape = undefined, direction = "minimize" } = {}) {
  const readings = new Readings([{ name, read, shape, direction }], [], String);
  const streams = typeof output === "string" || Array.isArray(output) ? { stdout: output } : output;
  for (const stream of ["stdout", "stderr"]) {
    const sink = readings.follow({ command: "run", stream });
    for (const [seconds, piece] of [streams[stream] ?? []].flat().entries()) sink.text(piece, seconds);
    sink.end();
  }
  const reading = readings.reading(name, ["run"]);
  const curve = readings.curves([name], new Map([[name, reading]])).curves[name];
  return { ...reading, curve, others: () => readings.others(["run"]) };
}

/** The value, or else the kind of the problem. */
export const outcomeOf = (reading) => reading.value ?? reading.kind;

/** Reads a later run's output in the shape that the baseline's has settled. */
export function readAfter(baseline, later, name = "loss", read = {}) {
  const { shape, kind } = readFrom(baseline, name, { read });
  if (!shape) throw new Error(`The baseline is ${kind}.`);
  return readFrom(later, name, { read, shape });
}
