import { createReadStream } from "node:fs";
import { stripEscapes } from "../../base/text/inert.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import { JUnitReader, TapReader, type TestResult } from "../pure/test-results.ts";
import { WrittenFiles } from "./written-files.ts";

const REPORT_FILES = ["**/*.xml", "/tmp/**/*.xml"];

/** Makes pytest write a report. Its own --junitxml comes later on the command line, and wins. */
export const reportingVariables = (tmp: string) => ({ PYTEST_ADDOPTS: `--junitxml="${tmp}/loopwright-tests.xml"` });

/** The tests that one command reports, as TAP or JUnit XML in its output, or as JUnit XML in files that it writes. */
export class TestReports {
  readonly #tap = new TapReader();
  #printed: JUnitReader | null = null;

  private constructor(private readonly files: WrittenFiles) {}

  /** Call it just before the command. */
  static async watch(checkout: Checkout): Promise<TestReports> {
    return new TestReports(await WrittenFiles.watch(checkout, REPORT_FILES, false));
  }

  add(lines: string): void {
    const plain = stripEscapes(lines);
    this.#tap.add(plain);
    const start = this.#printed ? 0 : plain.search(/^<testsuites?\b/m);
    if (start < 0) return;
    this.#printed ??= new JUnitReader();
    this.#printed.add(plain.slice(start));
  }

  /** One form is enough, since a command that has two lists its tests twice. */
  async tests(): Promise<TestResult[]> {
    const written: TestResult[] = [];
    for (const { location } of await this.files.written()) {
      const report = new JUnitReader();
      for await (const text of createReadStream(location, "utf8")) report.add(text);
      written.push(...report.tests);
    }
    return [written, this.#printed?.tests ?? [], this.#tap.tests].find((tests) => tests.length > 0) ?? [];
  }
}
