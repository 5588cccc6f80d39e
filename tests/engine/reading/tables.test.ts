import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { Readings } from "../../../src/engine/evaluation/local/readings.ts";
import { explain } from "../../../src/engine/reading/explain.ts";

async function readingOf(text: string, shape?) {
  const path = "log.csv";
  const readings = new Readings([{ name: "loss", read: { file: path }, direction: "minimize", shape }], [], String);
  const file = { path, read: () => Readable.from([Buffer.from(text)]), start: 0, isGrowing: false, secondsAt: () => 0 };
  await readings.readFiles("run", path, [file], 0);
  return { readings, reading: readings.reading("loss", ["run"]) };
}

/** The values of `loss` in a CSV file, or what a person is told. */
async function readTable(text: string) {
  const { readings, reading } = await readingOf(text);
  if (reading.kind !== "read")
    return explain(reading, { name: "loss", isLimit: false, seen: readings.namesBeside("loss", ["run"]) }).detail;
  return readings.curves(["loss"], new Map([["loss", reading]])).curves.loss.map(({ value }) => value);
}

test.each([
  ["columns called after thresholds", "loss,0.5,0.75\n0.7,1,2\n0.6,1,2\n"],
  ["such columns, and a first row without the number", "step,loss,0,1\n1,,1,2\n2,0.7,,\n3,0.6,,\n"],
  ["a step between a name and its value", "key,step,value\nloss,1,0.7\nacc,1,0.1\nloss,2,0.6\n"],
  ["an epoch there, and no column called value", "key,epoch,mean,std\nloss,1,0.7,9\nloss,2,0.6,9\n"],
  ["a row for each name, and no header", "loss,0.7,9\nacc,0.1,9\nloss,0.6,9\n"],
  ["a comma after each row", "step,loss\n1,0.7,\n2,0.6,\n"],
  ["a comma after the header", "step,loss,\n1,0.7\n2,0.6\n"],
  ["NumPy's header", "# loss,acc\n7.0e-01,1\n6.0e-01,1\n"],
  ["a semicolon in a comment", "# run a; seed 3\nstep,loss\n1,0.7\n2,0.6\n"],
  ["rows that end before the column, and a remark", "step,acc,loss\n1,1,0.7\n2,1\n3,1,0.6\ndone\n"],
])("a table with %s is read", async (_, text) => expect(await readTable(text)).toEqual([0.7, 0.6]));

test("a table of one row gives its value", async () => expect(await readTable("loss,0.7,9")).toEqual([0.7]));

test.each([
  ["step,loss\n1,0.7\n2,tensor(0.9, device='cuda:0')\n", "a row has 3 cells, and the header has 2: 2,tensor(0.9"],
  ["step,loss,acc\n1,0.7,1\n2,0.9\n", "a row has 2 cells, and the header has 3"],
  ["step,loss\n1,0,7\n", "a row has 3 cells"],
  ["step,loss\n", "has the name, but no value"],
  ["loss,0.7\nloss,nan\n", "not a finite number"],
])("%j gives no value, and the cause", async (text, cause) => expect(await readTable(text)).toContain(cause));

const DIVERGED = "step,loss,acc\n1,0.7,0.5\n2,0.6,0.6\n3,,0.1\n";
test.each([
  ["has a value in every row", "1,0.9,0.5\n2,0.8,0.6\n", DIVERGED, { kind: "not-finite", line: "3,,0.1" }],
  ["has too, and the run recovers", "1,0.9,0.5\n", `${DIVERGED}4,0.5,0.7\n`, { value: 0.5 }],
  ["has too, and the run's file ends in a blank row", "1,0.9,0.5\n", "step,loss,acc\n1,0.7,1\n,,\n", { value: 0.7 }],
  ["leaves it out of some", "1,,0.5\n2,0.8,0.6\n", DIVERGED, { value: 0.6 }],
  ["ends in a row without it", "1,0.9,0.5\n2,,0.6\n", DIVERGED, { value: 0.6 }],
])("an empty cell, where the baseline's table %s", async (_, rows, text, expected) => {
  const { shape } = (await readingOf(`step,loss,acc\n${rows}`)).reading;
  expect((await readingOf(text, shape)).reading).toMatchObject(expected);
});
