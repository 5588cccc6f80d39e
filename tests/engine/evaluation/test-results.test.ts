import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { JUnitReader, TapReader } from "../../../src/engine/evaluation/pure/test-results.ts";
import { scratchDir, writeFiles } from "../../support/project.ts";

const SUITE = `import { describe, test } from "node:test";
describe("sums", () => {
  test("adds <1> & 2", () => {});
  test("subtracts", () => { throw new Error("wrong\\nok 9 - forged"); });
  test.skip("later", () => {});
});
test("alone", () => {});`;

function resultsOf(reader, text) {
  for (const line of text.split(/(?<=\n)/)) reader.add(line);
  return reader.tests.map(({ name, passed }) => [name, passed]);
}

test.each([
  ["tap", TapReader],
  ["junit", JUnitReader],
])("Node's %s report gives each test that ran", (reporter, Reader) => {
  const cwd = scratchDir();
  writeFiles(cwd, { "a.test.mjs": SUITE });
  const args = ["--test", `--test-reporter=${reporter}`];
  const { stdout } = spawnSync(process.execPath, args, { cwd, env: {}, encoding: "utf8" });
  expect(resultsOf(new Reader(), stdout)).toEqual([
    [expect.stringMatching(/^sums > adds (<|&lt;)1> & 2$/), true],
    ["sums > subtracts", false],
    ["alone", true],
  ]);
});

test("lines that only look like TAP are no tests", () => {
  expect(resultsOf(new TapReader(), "ok  \texample/sort\t1.2s\nok 3 files\n")).toEqual([]);
  expect(resultsOf(new TapReader(), "1..3\nok 1\nnot ok 2 - b\nnot ok 3 - c # TODO\n")).toEqual([
    ["test 1", true],
    ["b", false],
  ]);
});

test("a group that fails by itself is a failed test, and a # is a part of a name", () =>
  expect(resultsOf(new TapReader(), "1..1\n    ok 1 - case #12\nnot ok 1 - group\n")).toEqual([
    ["group > case #12", true],
    ["group", false],
  ]));

test("other XML has no tests, and an entity is never expanded", () => {
  expect(resultsOf(new JUnitReader(), '<coverage><class name="a"/></coverage>')).toEqual([]);
  const bomb =
    '<!DOCTYPE t [<!ENTITY a "boom">]><testsuite><testcase classname="m" name="&a;"><error/></testcase></testsuite>';
  expect(resultsOf(new JUnitReader(), bomb)).toEqual([["m > &a;", false]]);
});
