import type { z } from "zod";
import type { FailureKind } from "../../core/records.ts";

/** A line of a program's event stream, if it is an event that `schema` knows. */
export function eventIn<Schema extends z.ZodType>(line: string, schema: Schema): z.infer<Schema> | undefined {
  try {
    return line.startsWith("{") ? schema.safeParse(JSON.parse(line)).data : undefined;
  } catch {
    return undefined;
  }
}

/** What a provider's refusal means, from its HTTP status where there is one, and otherwise from its words. */
export function failureKindOf(text: string, status?: number | null): FailureKind {
  if (status === 401 || status === 403) return "authentication";
  if (status === 429) return "usage-limit";
  if (status && status >= 500) return "outage";
  if (/\b429\b|usage limit|rate.?limit|hit your .*limit|quota/i.test(text)) return "usage-limit";
  if (/\b40[13]\b|unauthori[sz]ed|\/login|not logged in|(invalid|incorrect) api key|credit balance/i.test(text))
    return "authentication";
  if (
    /\b5\d\d\b|overloaded|high demand|unable to connect|connection (error|refused|reset)|ECONN|fetch failed|timed out/i.test(
      text,
    )
  )
    return "outage";
  return "error";
}
