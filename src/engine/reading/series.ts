import { median } from "d3-array";
import { z } from "zod";
import { LIMITS } from "../base/limits.ts";
import type { Direction } from "../config/fields.ts";
import type { Read } from "../config/numbers.ts";
import { factorBetween, NO_UNIT, scaled, type Unit, valueIn } from "./formats/amount.ts";
import { type Form, type Report, stepsAnnouncedIn } from "./formats/report.ts";

const pointSchema = z.object({
  /** Missing where the output counts none. */
  step: z.number().optional(),
  /** On a curve's last point: how many steps the run has, if its line says so. */
  of: z.number().optional(),
  /** Since the command started. */
  seconds: z.number(),
  /** Null where it was not a finite number. */
  value: z.number().nullable(),
});
export type Point = z.infer<typeof pointSchema>;

/** By name. */
export const curvesSchema = z.record(z.string(), z.array(pointSchema));
export type Curves = z.infer<typeof curvesSchema>;

/** By a curve's name: which of the series with that name it is drawn from. */
export type Origins = Map<string, string>;

/** Evenly spaced points of a series of any length, with the first and the last. Each is a value that was reported. */
class Curve {
  #kept: Point[] = [];
  #last: Point | null = null;
  #count = 0;
  #stride = 1;

  add(point: Point, standsFor = 1): void {
    // A progress bar draws the same point many times.
    if (point.step !== undefined && point.step === this.#last?.step && point.value === this.#last.value) return;
    this.#last = point;
    this.#count += standsFor;
    if (this.#count > this.#kept.length * this.#stride) this.#kept.push(point);
    if (this.#kept.length < LIMITS.curvePoints) return;
    this.#kept = this.#kept.filter((_, index) => index % 2 === 0);
    this.#stride *= 2;
  }

  get points(): Point[] {
    return this.#last && this.#last !== this.#kept.at(-1) ? [...this.#kept, this.#last] : this.#kept;
  }
}

const MAX_FORMS = 64;

/** The reports of one form. Its values are in the unit that it began with. */
export class Series {
  count = 0;
  unit: Unit | null = null;
  #values: number[] = [];
  #curve = new Curve();

  /** `first` and `latest` count the lines, objects and tables that have had a report. */
  constructor(
    public last: Report,
    readonly first: number,
    public latest: number,
    private readonly read: Read,
  ) {}

  get form(): Form {
    return this.last.form;
  }

  add(report: Report, position: number, seconds: number): void {
    this.last = report;
    this.latest = position;
    this.count++;
    const { value: amount, step } = report;
    let value = Number.NaN;
    if (amount.kind === "amount") {
      const factor = this.unit && factorBetween(amount.unit, this.unit);
      // A progress bar turns it/s into s/it, and what came before is then no part of the same series.
      if (this.unit && factor === null) [this.#values, this.#curve] = [[], new Curve()];
      if (factor === null) this.unit = amount.unit;
      value = scaled(amount.value, factor ?? 1);
    }
    this.#curve.add(
      { ...(step !== undefined && { step }), seconds, value: Number.isNaN(value) ? null : value },
      report.standsFor,
    );
    const { take = "last", window = LIMITS.seriesValues } = this.read;
    if (take === "last") return;
    this.#values.push(value);
    if (this.#values.length > 2 * window) this.#values = this.#values.slice(-window - 1);
  }

  /** The best, the mean or the median, in `unit`. NaN if it rests on what is no number, null if on too many values. */
  summary(direction: Direction | undefined): number | null {
    const { take, window } = this.read;
    if (window === undefined && this.#values.length > LIMITS.seriesValues) return null;
    const values = this.#values.slice(-(window ?? LIMITS.seriesValues));
    const finite = values.filter((value) => !Number.isNaN(value));
    if (finite.length === 0 || (take !== "best" && finite.length < values.length)) return Number.NaN;
    if (take === "best") return finite.reduce((a, b) => (direction === "maximize" ? Math.max(a, b) : Math.min(a, b)));
    const middle = take === "mean" ? finite.reduce((sum, value) => sum + value / finite.length, 0) : median(finite);
    return Number(middle?.toPrecision(14));
  }

  curveIn(unit: Unit | null): Point[] {
    const factor = factorBetween(this.unit ?? NO_UNIT, unit ?? this.unit ?? NO_UNIT) ?? 1;
    const of = stepsAnnouncedIn(this.last);
    return this.#curve.points.map((point, index, { length }) => ({
      ...point,
      ...(of !== undefined && index === length - 1 && { of }),
      value: point.value && scaled(point.value, factor),
    }));
  }
}

/** All that one stream or file has said of one name. */
export class Tally {
  readonly #series = new Map<string, Series>();
  #position = 0;
  /** The latest line that holds the name and gives it no value. */
  mention: string | null = null;

  /** `kept` says which form must stay, however many others there are. */
  constructor(
    private readonly read: Read,
    private readonly kept: (form: Form) => boolean,
  ) {}

  /** Oldest first, by their latest reports. */
  get series(): Series[] {
    return [...this.#series.values()];
  }

  add(together: Report[], seconds: number): void {
    const position = ++this.#position;
    for (const report of together) {
      const key = JSON.stringify(report.form);
      const series = this.#series.get(key) ?? new Series(report, position, position, this.read);
      this.#series.delete(key);
      this.#series.set(key, series);
      const { value } = report;
      if (value.kind !== "list" || this.read.take === undefined) series.add(report, position, seconds);
      else
        for (const [step, item] of value.items.entries())
          series.add({ ...report, value: valueIn(item, this.read.decimal), step }, position, seconds);
      if (this.#series.size > MAX_FORMS) this.#forgetOldest();
    }
  }

  #forgetOldest(): void {
    const [key] = [...this.#series].find(([, { form }]) => !this.kept(form)) ?? [];
    if (key !== undefined) this.#series.delete(key);
  }
}
