import { greatest, least } from "d3-array";
import { z } from "zod";
import type { Curves, Origins, Point } from "../reading/series.ts";

const MAX_SKETCHES = 4;
const MAX_POINTS = 32;

const placeSchema = z.object({ step: z.number().optional() });
const extremeSchema = placeSchema.extend({ value: z.number() }).optional();

/** Enough of a curve to set it against another. It is small, since the state holds the incumbent's. */
export const sketchSchema = z.object({
  name: z.string(),
  /** Every `stride`th of the curve's `count` points, and its last. Null is not a finite number. */
  values: z.array(z.number().nullable()),
  stride: z.int(),
  count: z.int(),
  /** Missing unless every point has a step, and they rise. */
  steps: z.array(z.number()).optional(),
  /** How many steps the run said that it had. */
  of: z.number().optional(),
  /** When each of `values` came, since the command started. */
  seconds: z.array(z.number()).optional(),
  /** Tells the lines that it was drawn from, among all that have its name. */
  origin: z.string().optional(),
  lowest: extremeSchema,
  highest: extremeSchema,
  /** The first point that was not finite. */
  broke: placeSchema.optional(),
});

export type Sketch = z.infer<typeof sketchSchema>;

/** The number of each of a sketch's values among all that the run reported, from 1. */
export const reportNumbersOf = ({ values, stride, count }: Sketch): number[] =>
  values.map((_, index) => Math.min(index * stride + 1, count));

export const hasRisingSteps = (points: Point[]): boolean =>
  points.every(({ step }, index) => step !== undefined && step > (points[index - 1]?.step ?? -Infinity));

function sketchOf(name: string, points: Point[], origin: string | undefined): Sketch {
  // With a power of two, runs of different lengths that report alike have steps in common.
  const stride = 2 ** Math.max(0, Math.ceil(Math.log2((points.length - 1) / MAX_POINTS)));
  const kept = points.filter((_, index) => index % stride === 0 || index === points.length - 1);
  const finite = points.flatMap(({ step, value }) => (value === null ? [] : { step, value }));
  const broken = points.find(({ value }) => value === null);
  return {
    name,
    values: kept.map(({ value }) => value),
    stride,
    count: points.length,
    steps: hasRisingSteps(points) ? kept.flatMap(({ step }) => step ?? []) : undefined,
    of: points.at(-1)?.of,
    seconds: kept.map(({ seconds }) => Number(seconds.toPrecision(4))),
    origin,
    lowest: least(finite, ({ value }) => value),
    highest: greatest(finite, ({ value }) => value),
    broke: broken && { step: broken.step },
  };
}

/** Of the first few curves that have more than one point. Undefined if there is none. */
export function sketchesOf(curves: Curves, origins: Origins = new Map()): Sketch[] | undefined {
  const drawn = Object.entries(curves).filter(([, points]) => points.length > 1);
  return drawn.length > 0
    ? drawn.slice(0, MAX_SKETCHES).map(([name, points]) => sketchOf(name, points, origins.get(name)))
    : undefined;
}
