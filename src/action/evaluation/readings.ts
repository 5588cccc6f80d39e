import { laterReport, metricsIn, type Report, reportIn } from "../../core/metrics.ts";
import { stripEscapes } from "../../core/text/inert.ts";

const TAIL_LENGTH = 16_000;
const MAX_OTHER_METRICS = 24;

/** Follows one command's standard output for the last report of each wanted name, in flat memory. */
export class Readings {
  readonly reports = new Map<string, Report>();
  #tail = "";

  constructor(private readonly wanted: string[]) {}

  add(lines: string): void {
    this.#tail = (this.#tail + lines).slice(-TAIL_LENGTH);
    const text = lines.includes("\x1b") ? stripEscapes(lines) : lines;
    for (const name of this.wanted.filter((candidate) => text.includes(candidate))) {
      // Keras redraws its bar with backspaces.
      for (const line of text.split(/[\r\n\b]+/)) {
        const report = line.includes(name) ? reportIn(line, name) : undefined;
        const counted = report && laterReport(this.reports.get(name), report);
        if (counted) this.reports.set(name, counted);
      }
    }
  }

  /** The other numbers near the end of the output. `mask` comes first, since a name could hold a secret. */
  others(mask: (text: string) => string): Record<string, number> {
    const lines = this.#tail.length < TAIL_LENGTH ? this.#tail : this.#tail.replace(/^.*/, "");
    const found = Object.entries(metricsIn(mask(lines), MAX_OTHER_METRICS));
    return Object.fromEntries(found.filter(([name]) => !this.wanted.includes(name)));
  }
}
