import { Readable } from "node:stream";
import fc from "fast-check";
import { PbfWriter } from "pbf";
import { describe, expect, test } from "vitest";
import { LIMITS } from "../../src/engine/base/limits.ts";
import { Readings } from "../../src/engine/evaluation/local/readings.ts";
import { WrittenFiles } from "../../src/engine/evaluation/local/written-files.ts";
import { curvesSchema } from "../../src/engine/reading/series.ts";
import { scratchDir, writeFiles } from "../support/project.ts";
import { finite, inPieces, lineEnd, listOf, oneOf, property, sentence, soup, whole } from "./support.ts";

/** Reads `loss` from a file whose first `start` bytes were there before the run. */
async function readFile(path: string, content: string | Buffer, { size = 16_384, start = 0, isGrowing = false } = {}) {
  const readings = new Readings([{ name: "loss", read: { file: path }, direction: "minimize" }], [], String);
  const read = (from) => Readable.from(inPieces(Buffer.from(content).subarray(from), size));
  await readings.readFiles("run", path, [{ path, read, start, isGrowing, secondsAt: () => 0 }], 0);
  const reading = readings.reading("loss", ["run"]);
  const { curves } = readings.curves(["loss"], new Map([["loss", reading]]));
  // A run is stored as JSON, and one that does not parse again is paid for twice.
  const points = curvesSchema.parse(JSON.parse(JSON.stringify(curves))).loss ?? [];
  return { outcome: reading.value ?? reading.kind, points: points.map(({ step, value }) => [step, value]) };
}

const values = listOf(finite, 1, 8);
const seriesOf = (all: number[], first = 0) => ({
  outcome: all.at(-1),
  points: all.map((value, at) => [first + at, value]),
});

describe("a TensorBoard event file", () => {
  const PATH = "logs/events.out.tfevents.1";
  /** PyTorch writes the first form, and TensorFlow 2 the others. */
  const FORMS = {
    simple: (value, pbf) => pbf.writeFloatField(2, value),
    list: (value, pbf) => pbf.writeMessage(8, () => pbf.writePackedDouble(6, [value])),
    content: (value, pbf) =>
      pbf.writeMessage(8, () => {
        pbf.writeVarintField(1, 2);
        pbf.writeBytesField(4, new Uint8Array(Float64Array.of(value).buffer));
      }),
  };

  function record(event: Uint8Array): Buffer {
    const header = Buffer.alloc(12);
    header.writeUInt32LE(event.length);
    return Buffer.concat([header, event, Buffer.alloc(4)]);
  }

  function scalar(tag: string, value: number, step: number, form = FORMS.list, wallTime = 1.7e9): Buffer {
    const pbf = new PbfWriter();
    pbf.writeDoubleField(1, wallTime);
    pbf.writeVarintField(2, step);
    pbf.writeMessage(5, () =>
      pbf.writeMessage(1, () => {
        pbf.writeStringField(1, tag);
        form(value, pbf);
      }),
    );
    return record(pbf.finish());
  }

  const fileOf = (all: number[], form = FORMS.list) =>
    Buffer.concat(all.flatMap((value, step) => [scalar("loss", value, step, form), scalar("val/loss", 7, step, form)]));

  property(
    "gives one tag's scalars, however it is cut into pieces",
    fc.tuple(values, oneOf(FORMS.list, FORMS.content), whole(1, 100)),
    async ([all, form, size]) => expect(await readFile(PATH, fileOf(all, form), { size })).toEqual(seriesOf(all)),
  );

  property("gives a 32-bit float as the decimal that was written", whole(1, 999_999), async (digits) =>
    expect((await readFile(PATH, fileOf([digits / 1e4], FORMS.simple))).outcome).toBe(digits / 1e4),
  );

  property(
    "that is cut off gives no earlier value as the result",
    fc.tuple(values, whole(1, 30)),
    async ([all, lost]) => expect((await readFile(PATH, fileOf(all).subarray(0, -lost))).outcome).toBe("bad-file"),
  );

  property(
    "that is damaged gives a number or a reason, and a curve that can be stored",
    fc.tuple(values, fc.nat(), fc.oneof(fc.uint8Array({ minLength: 1, maxLength: 9 }), oneOf(Buffer.alloc(9, 255)))),
    async ([all, at, damage]) => {
      const bytes = fileOf(all);
      Buffer.from(damage).copy(bytes, at % bytes.length);
      const { outcome } = await readFile(PATH, bytes);
      if (!Number.isFinite(outcome)) expect(["bad-file", "missing", "not-finite"]).toContain(outcome);
    },
    1000,
  );

  test("whose time is no number is refused", async () =>
    expect((await readFile(PATH, scalar("loss", 1, 0, FORMS.list, Number.NaN))).outcome).toBe("bad-file"));

  test("may hold events past the limit, which are skipped", async () => {
    const image = record(Buffer.alloc(LIMITS.eventRecordBytes + 1, 255));
    const bytes = Buffer.concat([scalar("loss", 2, 0), image, scalar("loss", 1, 1)]);
    expect(await readFile(PATH, bytes)).toEqual(seriesOf([2, 1]));
  });
});

describe("a result file", () => {
  const quoted = (text: string) => `"${text.replaceAll('"', '""')}"`;
  const table = (separator: string) => ({
    header: ["step", "remark", "loss", "val_loss"].join(separator),
    row: (step, remark, loss) => [step, quoted(remark), loss, 7].join(separator),
  });
  const format = oneOf(
    { path: "log.csv", ...table(",") },
    { path: "log.csv", ...table(";") },
    { path: "log.tsv", ...table("\t") },
    { path: "log.jsonl", header: "", row: (step, remark, loss) => JSON.stringify({ step, remark, loss, val_loss: 7 }) },
  );
  const remark = fc.oneof(sentence, soup([...',;"\t\n a']));
  const file = fc
    .record({ format, all: values, remark, end: lineEnd, mark: oneOf("", "\ufeff") })
    .map(({ format: { path, header, row }, all, remark, end, mark }) => ({
      path,
      all,
      lines: [mark + header, ...all.map((value, step) => row(step, remark, value))].map((line) => line + end),
    }));

  property("gives its column or key, whatever the others hold", file, async ({ path, all, lines }) =>
    expect(await readFile(path, lines.join(""))).toEqual(seriesOf(all)),
  );

  property(
    "gives only the rows that this run has added",
    fc.tuple(file, fc.nat()),
    async ([{ path, all, lines }, n]) => {
      const old = n % all.length;
      const start = Buffer.byteLength(lines.slice(0, 1 + old).join(""));
      expect(await readFile(path, lines.join(""), { start })).toEqual(seriesOf(all.slice(old), old));
    },
  );

  property(
    "that is still being written gives no half of a row",
    fc.tuple(file, whole(1, 3)),
    async ([{ path, all, lines }, lost]) => {
      const { points } = await readFile(path, lines.join("").trimEnd().slice(0, -lost), { isGrowing: true });
      expect(points).toEqual(seriesOf(all.slice(0, -1)).points);
    },
  );

  test("is one of the newest, where a glob matches more than the limit", async () => {
    const dirs = { checkout: scratchDir() };
    const checkout = { workspace: { dirs }, sandbox: { copies: { list: [] } }, refreshCopies: async () => {} };
    const files = await WrittenFiles.watch(checkout, ["*.json"]);
    const names = Array.from({ length: LIMITS.resultFiles + 1 }, (_, at) => `${1000 + at}.json`);
    writeFiles(dirs.checkout, Object.fromEntries(names.map((name) => [name, "{}"])));
    const read = (await files.written()).map(({ path }) => path);
    expect([read.length, read.includes(names.at(-1))]).toEqual([LIMITS.resultFiles, true]);
  });
});
