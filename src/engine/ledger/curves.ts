import { parse } from "csv-parse/sync";
import type { Curves, Point } from "../reading/series.ts";

/** The curves in one of the ledger's files. A row that was cut short is left out. */
export function curvesIn(csv: Buffer | string | null): Curves {
  const curves = new Map<string, Point[]>();
  const rows: string[][] = csv ? parse(csv, { from: 2, skip_records_with_error: true }) : [];
  for (const [name = "", step, seconds, value] of rows) {
    const points = curves.get(name) ?? [];
    points.push({
      step: step ? Number(step) : undefined,
      seconds: Number(seconds) || 0,
      value: value ? Number(value) : null,
    });
    curves.set(name, points);
  }
  return Object.fromEntries(curves);
}
