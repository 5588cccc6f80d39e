import { isMeasured, MEASURED, type Measured, type MeasuredName } from "../../config/numbers.ts";
import type { Evaluation } from "../../config/schema.ts";
import { explain } from "../../reading/explain.ts";
import type { Reading, Wanted } from "../../reading/reader.ts";
import type { Curves, Origins } from "../../reading/series.ts";
import {
  checkRange,
  type Finding,
  type Footprint,
  type Measurement,
  type PlannedCheck,
} from "../../records/measurement.ts";
import { sketchesOf } from "../../records/sketch.ts";
import type { Run } from "../executor.ts";
import { Readings } from "./readings.ts";

const REPORTING = ["run", "score"];

/** The metric and the limited numbers of one run: where they are read, and whether they pass. */
export class NumberChecks {
  readonly readings: Readings;
  measured: Measured = {};
  readonly #names: string[];
  readonly #printed: string[];
  readonly #drawn: string[];

  /** `shapes` is undefined for a task whose baseline recorded none. Its runs are read in the likeliest way. */
  constructor(
    private readonly evaluation: Evaluation,
    private readonly shapes: Footprint["shapes"],
    private readonly baseline: Measurement | null,
    mask: (text: string) => string,
  ) {
    const { metric, read = {}, direction, limits, curves } = evaluation;
    this.#names = [...new Set([...(metric ? [metric] : []), ...Object.keys(limits)])];
    this.#printed = this.#names.filter((name) => !isMeasured(name));
    this.#drawn = [...(metric ? [metric] : []), ...curves];
    const wanted = this.#printed.map((name): Wanted => {
      const shape = shapes && Object.hasOwn(shapes, name) ? shapes[name] : undefined;
      if (name === metric) return { name, read, direction, shape };
      const limit = limits[name];
      return { name, read: limit?.read ?? {}, direction: limit?.max === undefined ? "maximize" : "minimize", shape };
    });
    // A curve may be printed though the result is in a file, or be in that file.
    const { file, decimal } = read;
    const drawn = [...curves, ...(metric && (file || read.pattern) ? [metric] : [])].flatMap((name) => [
      { name, read: { decimal } },
      ...(file && name !== metric && !read.pattern ? [{ name, read: { file, decimal } }] : []),
    ]);
    this.readings = new Readings(wanted, drawn, mask);
  }

  /** The numbers that the harness has to measure itself, such as time and memory. */
  get wantsMeasured(): MeasuredName[] {
    return MEASURED.filter((name) => this.#names.includes(name));
  }

  check({ kind, name }: PlannedCheck): Finding {
    const { limits, bounds } = this.evaluation;
    const range = (kind === "limit" ? limits[name] : kind === "bound" ? bounds : undefined) ?? {};
    const inRange = (value: number) => checkRange(name, value, range, this.baseline?.metrics[name]);
    if (isMeasured(name)) {
      const value = this.measured[name];
      return value === undefined ? notMeasured(name) : inRange(value);
    }
    const reading = this.#reading(name);
    if (reading.kind === "read") return inRange(reading.value);
    const seen = this.readings.namesBeside(name, this.#commandsFor(name));
    const explanation = explain(reading, { name, isLimit: kind === "limit", seen });
    const hasDiverged = reading.kind === "not-finite" || reading.kind === "error";
    return { status: "failed", ...explanation, ...(hasDiverged && { diverged: true }) };
  }

  /** The curves of a command that is still running. `ofFiles` has read what it has written so far. */
  curvesSoFar(ofFiles: Readings, only: Origins): Curves {
    const [printed, written] = [this.readings, ofFiles].map((it) => it.curves(this.#drawn, new Map(), only).curves);
    return Object.fromEntries(
      [...Object.entries(printed ?? {}), ...Object.entries(written ?? {})].sort(([, a], [, b]) => a.length - b.length),
    );
  }

  /** `only` is for a run that was cut short, which may not have come to the series that a whole run would show. */
  numbers(only?: Origins): Pick<Measurement, "metrics" | "readings" | "sketches"> & Pick<Run, "curves" | "shapes"> {
    const all = new Map(this.#printed.map((name) => [name, this.#reading(name)]));
    const read = [...all].flatMap(([name, reading]) => (reading.kind === "read" ? [{ name, ...reading }] : []));
    const measured = this.wantsMeasured.flatMap((name) => {
      const value = this.measured[name];
      return value === undefined ? [] : [[name, value] as const];
    });
    const others = Object.entries(this.readings.others(REPORTING)).filter(([name]) => !isMeasured(name));
    const { curves, origins } = this.readings.curves(this.#drawn, all, only);
    return {
      metrics: Object.fromEntries([...others, ...read.map(({ name, value }) => [name, value]), ...measured]),
      readings: Object.fromEntries(read.map(({ name, value, line }) => [name, { value, line }])),
      shapes: Object.fromEntries(read.map(({ name, shape }) => [name, shape])),
      curves,
      sketches: sketchesOf(curves, origins),
    };
  }

  /** With a scorer, what the editable code says of the metric does not count. */
  #commandsFor(name: string): string[] {
    return name === this.evaluation.metric && this.evaluation.score ? ["score"] : REPORTING;
  }

  #reading(name: string): Reading {
    return this.readings.reading(name, this.#commandsFor(name), this.shapes === undefined);
  }
}

function notMeasured(name: MeasuredName): Finding {
  const why =
    name === "measured.gpu_memory_mb"
      ? "the run had no NVIDIA GPU, or ended before the first reading"
      : "the run ended before the first reading";
  return {
    status: "failed",
    detail: `could not be measured: ${why}`,
    fix: `Remove ${name}, or use a number that the run prints.`,
  };
}
