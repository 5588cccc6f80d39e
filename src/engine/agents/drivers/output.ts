import type { z } from "zod";
import type { FailureKind } from "../../base/errors.ts";
import { jsonIn } from "../../base/text/json.ts";
import type { StepResult } from "../../sandbox/step.ts";
import type { Outcome } from "./driver.ts";

/** A line of a program's event stream, if it is an event that `schema` knows. */
export function eventIn<Schema extends z.ZodType>(line: string, schema: Schema): z.infer<Schema> | undefined {
  const event = line.startsWith("{") ? jsonIn(line) : undefined;
  return event === undefined ? undefined : schema.safeParse(event).data;
}

/** What a provider's refusal means, from its HTTP status where there is one, and otherwise from its words. */
export function failureKindOf(text: string, status?: number | null): FailureKind {
  if (status === 401 || status === 403) return "authentication";
  if (status === 429) return "usage-limit";
  if (status && status >= 500) return "outage";
  if (/\b429\b|usage limit|rate.?limit|too many requests|hit your .*limit|quota/i.test(text)) return "usage-limit";
  if (
    /\b40[13]\b|unauthori[sz]ed|\/login|not logged in|(invalid|incorrect) api key|api key (is invalid|not valid)|not authenticated|credit balance/i.test(
      text,
    )
  )
    return "authentication";
  if (
    /\b5\d\d\b|overloaded|internal server error|unavailable|high demand|unable to connect|connection (error|refused|reset)|ECONN|fetch failed|timed out/i.test(
      text,
    )
  )
    return "outage";
  return "error";
}

/** For a program that says why it failed in plain words, after its events. Null if it did not fail, or said nothing known. */
export function failureInWords({ ending, log }: StepResult): Outcome | null {
  if (ending.kind !== "exited" || ending.code === 0) return null;
  const words = log.split("\n").filter((line) => line.trim() !== "" && !line.startsWith("{"));
  const detail = words.slice(-3).join(" ");
  const failure = failureKindOf(detail);
  return failure === "error" ? null : { kind: "failed", failure, detail };
}

/** A flag with its value, or nothing if the value is not set. */
export const option = (flag: string, value: string | number | null | undefined): string[] =>
  value === null || value === undefined ? [] : [flag, String(value)];
