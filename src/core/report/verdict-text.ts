import type { RecordOf } from "../records.ts";
import { listSome } from "../text/cut.ts";

/** A round's verdict, as its report and its check run name it. */
export function verdictText({ number, verdict, requeued, combined }: RecordOf<"round">): string {
  const others = verdict === "kept" ? (combined?.rounds.filter((round) => round !== number) ?? []) : [];
  if (requeued) return "requeued";
  return others.length > 0 ? `kept with round ${listSome(others.map(String))}` : verdict;
}
