import { SaxesParser } from "saxes";
import { LIMITS } from "../../base/limits.ts";

export interface TestResult {
  name: string;
  passed: boolean;
  message: string;
}

const NAME_LENGTH = 300;
const TAP_POINT = /^(\s*)(not )?ok\b(?: +(\d+))?(?: +-)? *(.*)$/;
const TAP_MARK = /^(?:TAP version \d+|1\.\.\d+)(?:\s|$)/;

/** Collects the tests of a TAP stream. A skipped test has no result, and a group is only a part of its tests' names. */
export class TapReader {
  readonly #tests: (TestResult & { depth: number; skipped: boolean })[] = [];
  #isTap = false;
  #inDetails = false;

  /** `lines` are whole. */
  add(lines: string): void {
    if (!/ok\b|1\.\.|TAP|---|\.\.\./.test(lines)) return;
    for (const line of lines.split(/\r?\n/)) {
      if (/^\s+(---|\.\.\.)$/.test(line)) this.#inDetails = line.endsWith("---");
      else if (/^\S/.test(line)) this.#inDetails = false;
      this.#isTap ||= TAP_MARK.test(line);
      const point = this.#inDetails ? null : TAP_POINT.exec(line.slice(0, 2000));
      if (point && this.#tests.length <= 2 * LIMITS.tests) this.#addPoint(point);
    }
  }

  #addPoint([, indent = "", not, number = "", rest = ""]: RegExpExecArray): void {
    const [title = "", directive = ""] = rest.split(/(?<!\\)#(?=\s*(?:skip|todo|time=))/i);
    const name = (title.trim() || `test ${number}`).slice(0, NAME_LENGTH);
    const depth = indent.length;
    // A group's own line comes after those of its tests.
    const members = this.#tests.slice(this.#tests.findLastIndex((test) => test.depth <= depth) + 1);
    for (const member of members)
      Object.assign(member, { depth, name: `${name} > ${member.name}`.slice(-NAME_LENGTH) });
    const skipped = /^\s*(skip|todo)/i.test(directive);
    // A group can fail by itself, as when its clean-up does.
    if (members.length === 0 || (not && members.every(({ passed }) => passed)))
      this.#tests.push({ name, passed: !not, message: "", depth, skipped });
  }

  get tests(): TestResult[] {
    return this.#isTap ? this.#tests.filter(({ skipped }) => !skipped) : [];
  }
}

/** Collects the tests of a JUnit XML report. Any other XML has none. */
export class JUnitReader {
  readonly tests: TestResult[] = [];
  readonly #parser = new SaxesParser({ fragment: true, position: false, xmlns: false } as const);

  constructor() {
    const suites: string[] = [];
    let test: TestResult | null = null;
    // What a report holds up to a fault still counts.
    this.#parser.on("error", () => {});
    this.#parser.on("opentag", ({ name: tag, attributes: { name = "", classname = "", message = "" } }) => {
      if (tag === "testsuite") suites.push(name);
      if (tag === "testcase") {
        const group = classname && classname !== "test" ? [classname] : suites;
        test = { name: [...group, name].filter(Boolean).join(" > ").slice(-NAME_LENGTH), passed: true, message: "" };
      }
      if (tag === "skipped") test = null;
      if (test && (tag === "failure" || tag === "error"))
        test = { ...test, passed: false, message: message.slice(0, 500) };
    });
    this.#parser.on("closetag", ({ name: tag }) => {
      if (tag === "testsuite") suites.pop();
      if (tag === "testcase" && test && this.tests.length <= LIMITS.tests) this.tests.push(test);
      if (tag === "testcase") test = null;
    });
  }

  add(text: string): void {
    this.#parser.write(text);
  }
}
