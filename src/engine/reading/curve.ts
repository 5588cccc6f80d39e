import { z } from "zod";
import { LIMITS } from "../base/limits.ts";

const pointSchema = z.object({
  /** Missing where the output counts none. */
  step: z.number().optional(),
  /** Since the command started. */
  seconds: z.number(),
  /** Null where it was not a finite number. */
  value: z.number().nullable(),
});
export type Point = z.infer<typeof pointSchema>;

/** By name. */
export const curvesSchema = z.record(z.string(), z.array(pointSchema));
export type Curves = z.infer<typeof curvesSchema>;

/** Evenly spaced points of a series of any length, with the first and the last. Each is a value that was reported. */
export class Curve {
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
