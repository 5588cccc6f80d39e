import { z } from "zod";
import { formatSeconds } from "../base/duration.ts";
import { formatReading } from "../base/text/numbers.ts";

/** The curve that showed it, and how far that had come. `seconds` are since the command started. */
const placeSchema = z.object({ curve: z.string(), step: z.number().optional(), seconds: z.number() });

/** Why a run is not worth finishing. */
export const stopSchema = z.discriminatedUnion("code", [
  /** The place is that of the first value, of those in a row, that was not finite. */
  placeSchema.extend({ code: z.literal("diverged") }),
  z.object({
    code: z.literal("too-slow"),
    limit: z.enum(["timeout", "measured.seconds"]),
    limitSeconds: z.number(),
    seconds: z.number(),
    /** The least that it would have taken. Missing if it had reached the limit. */
    neededSeconds: z.number().optional(),
  }),
  placeSchema.extend({
    code: z.literal("hopeless"),
    /** How much of the run was done, from 0 to 1. */
    share: z.number(),
    /** The best of its latest values, and the incumbent's value as far into its own run. */
    value: z.number(),
    incumbent: z.number(),
  }),
]);

export type Stop = z.infer<typeof stopSchema>;

export const STOP_CODES = stopSchema.options.map(({ shape }) => shape.code.value);

const placeOf = ({ step, seconds }: z.infer<typeof placeSchema>): string =>
  step === undefined ? formatSeconds(seconds) : `step ${step}`;

/** Goes on from "The run". */
export function describeStop(stop: Stop): string {
  switch (stop.code) {
    case "diverged":
      return `diverged: ${stop.curve} was not a finite number from ${placeOf(stop)} on`;
    case "too-slow": {
      const limit = `${stop.limit === "timeout" ? "timeout" : "limit on measured.seconds"} of ${formatSeconds(stop.limitSeconds)}`;
      return stop.neededSeconds === undefined
        ? `was still going at its ${limit}`
        : `would have passed its ${limit}: after ${formatSeconds(stop.seconds)}, its pace pointed to ${formatSeconds(stop.neededSeconds)} or more`;
    }
    case "hopeless":
      return `looked hopeless: ${stop.curve} was ${formatReading(stop.value)} at ${placeOf(stop)}, ${Math.round(100 * stop.share)}% of the way, where the incumbent had ${formatReading(stop.incumbent)}`;
  }
}
