import fc from "fast-check";
import { describe, expect } from "vitest";
import { CappedLog } from "../../src/engine/base/text/capped-log.ts";
import { jsonIn, tooDeepAt } from "../../src/engine/base/text/formats.ts";
import { Secrets } from "../../src/engine/base/text/secrets.ts";
import { readNote, responsesIn, withdrawalsIn } from "../../src/engine/brief/pure/note.ts";
import {
  parseCards,
  parseLayout,
  parseLoads,
  parseUsers,
  visibleCards,
} from "../../src/engine/evaluation/pure/nvidia.ts";
import { readUse } from "../../src/engine/memory/pure/recall/use.ts";
import { readAfter, readFrom } from "../support/reading.ts";
import { finite, hostile, lineEnd, listOf, oneOf, property, sentence, soup, whole } from "./support.ts";

describe("a log", () => {
  const name = oneOf("loss", "val_loss", "eval/return", "top-1", "mAP@0.5");
  const form = oneOf(
    "%n: %v",
    "%n=%v",
    "METRIC step=1 %n=%v",
    '{"step": 1, "%n": %v}',
    "  %n = %v",
    "\x1b[1m%n\x1b[0m: %v",
    "%n: tensor(%v)",
  );
  const report = (line: string, metric: string, value: unknown) =>
    line.replace("%n", metric).replace("%v", String(value));
  const noise = listOf(fc.oneof(sentence, oneOf("train_%n: 7", "%n_std=7", '{"other": {"%n_2": 7}}', "")), 0, 4);
  const read = (metric: string, ...chunks: string[]) => readFrom(chunks, metric).value ?? null;

  property(
    "gives the last value of the exact name, to the last bit, however it arrives",
    fc.tuple(name, listOf(fc.tuple(form, finite, noise), 1, 4), lineEnd),
    ([metric, reports, end]) => {
      const lines = reports.flatMap(([line, value, others]) =>
        [line, ...others].map((it) => report(it, metric, value) + end),
      );
      expect([read(metric, lines.join("")), read(metric, ...lines)]).toEqual([reports.at(-1)[1], reports.at(-1)[1]]);
    },
    500,
  );

  property(
    "gives a later run's value in the baseline's form, whatever else that run prints of the name",
    fc.tuple(
      name,
      form,
      finite,
      listOf(oneOf("50%|█ | 1/2 %n=7\r", "best %n: 7", '{"best": {"%n": 7}}', "%n_2 7"), 0, 4),
    ),
    ([metric, line, value, others]) => {
      const later = [line, ...others].map((it) => `${report(it, metric, value)}\n`);
      expect(readAfter(`${report(line, metric, 1)}\n`, later, metric).value).toBe(value);
    },
  );

  property(
    "gives none, and no earlier one, if the last is not a finite number",
    fc.tuple(name, form, form, finite, oneOf("NaN", "-Infinity", "null", "1e999", '"1,5"', '"3/10"')),
    ([metric, first, second, value, bad]) =>
      expect(read(metric, `${report(first, metric, value)}\n${report(second, metric, bad)}\n`)).toBeNull(),
  );

  property(
    "never gives a number that it does not hold",
    soup([...'0123.,e-+%/ :={}"[]', "loss: ", "loss=", "nan"]),
    (rest) => {
      const value = read("loss", `loss: ${rest}\n`);
      fc.pre(typeof value === "number");
      expect(rest.match(/(?<![\d.])[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]\d[\d.]*/g).map(Number)).toContain(value);
    },
  );

  property("gives the record the last of each other number", listOf(fc.tuple(name, finite), 0, 8), (pairs) =>
    expect(readFrom(pairs.map(([key, value]) => `${key}: ${value}\n`).join(""), "score").others()).toEqual(
      Object.fromEntries(pairs),
    ),
  );

  property(
    "of any length keeps its ends within the cap, and no secret",
    listOf(fc.tuple(sentence, whole(0, 3000)), 0, 8),
    (parts) => {
      const log = new CappedLog(new Secrets(["hunter2-key"]));
      for (const lines of ["first\n", ...parts.map(([text, times]) => `${text} hunter2-key\n`.repeat(times)), "last\n"])
        log.add(lines);
      expect(log.text()).toMatch(/^first\n.*last\n$/s);
      expect([Buffer.byteLength(log.text()) <= 64_000, /hunter2|2-key|\ufffd/.test(log.text())]).toEqual([true, false]);
    },
    30,
  );
});

describe("an agent's note", () => {
  const dress = oneOf(
    "%l: %t",
    "**%l:** %t",
    "- **%l**: %t",
    "## %l: %t",
    "> %l : %t",
    "`%l: %t`",
    "2. **%l:** %t",
    "• %l: %t",
  );
  const line = (form: string, label: string, text: string) => form.replace("%l", label).replace("%t", text);

  property(
    "gives its idea, hypothesis and follow-ups in any dress",
    fc.tuple(dress, fc.oneof(sentence, oneOf("batch 2**19", "n ** 2")), sentence, listOf(sentence, 0, 3), lineEnd),
    ([form, idea, hypothesis, followUps, end]) => {
      const lines = [
        "Done.",
        line(form, "Hypothesis", hypothesis),
        line(form, "Idea", idea),
        ...followUps.map((next) => line(form, "Next", next)),
      ];
      expect(readNote(lines.join(end))).toEqual({ idea, hypothesis, followUps });
    },
  );

  property(
    "gives each piece of guidance its own answer",
    fc.tuple(dress, listOf(fc.option(sentence), 1, 12), lineEnd),
    ([form, answers, end]) => {
      const lines = answers.flatMap((answer, at) => (answer ? line(form, `G${at + 1}`, answer) : []));
      expect(responsesIn(lines.reverse().join(end), answers.length)).toEqual(answers);
    },
  );

  property(
    "withdraws the round that it names, with the reason, in any dress",
    fc.tuple(
      dress,
      oneOf("%n %r", "round %n: %r", "#%n - %r", "Round %n, %r", "%n — %r"),
      whole(1, 9999),
      sentence,
      lineEnd,
    ),
    ([form, order, round, reason, end]) => {
      const said = line(form, "Invalid", order.replace("%n", String(round)).replace("%r", reason));
      const note = [said, "Look for a leak"].join(end);
      expect([withdrawalsIn(note), readNote(note).idea]).toEqual([[{ round, reason }], "Look for a leak"]);
    },
  );

  property("withdraws each of several rounds", fc.tuple(dress, listOf(whole(1, 999), 2, 5)), ([form, rounds]) => {
    const listed = `${rounds.slice(0, -1).join(", ")} and ${rounds.at(-1)}`;
    for (const text of [`${listed} leak`, `rounds ${listed}: leak`])
      expect(withdrawalsIn(line(form, "Invalid", text))).toEqual(rounds.map((round) => ({ round, reason: "leak" })));
  });

  property(
    "withdraws nothing with a line that names no round",
    fc.tuple(
      dress,
      oneOf("none", "%n% of the rows", "%n.5 is too high", "%nk tokens", "see round %n", "%n of the runs crashed"),
      whole(1, 99),
    ),
    ([form, text, number]) => {
      expect(withdrawalsIn(line(form, "Invalid", text.replace("%n", String(number))))).toEqual([]);
    },
  );

  const IDS = ["m-0000000a", "m-0000000b", "m-0000000c"];
  property(
    "gives its lesson, and uses only entries that it was given",
    fc.tuple(dress, fc.subarray(IDS), fc.subarray(IDS), sentence, lineEnd),
    ([form, given, named, lesson, end]) => {
      const note = [line(form, "Used", named.join(", ")), line(form, "Lesson", lesson)].join(end);
      expect(readUse(given, { note, idea: "a", logs: [] })).toEqual({
        used: given.filter((id) => named.includes(id)),
        lessons: [lesson],
      });
    },
  );

  property("of any kind gives an idea of one short line", listOf(hostile, 0, 20), (parts) => {
    const { idea } = readNote(parts.join(""));
    expect([Buffer.byteLength(idea) <= 200, /\p{Cc}/u.test(idea)]).toEqual([true, false]);
  });
});

property(
  "JSON is read as JSON.parse reads it, up to the depth limit",
  fc.tuple(fc.jsonValue({ maxDepth: 3, stringUnit: oneOf(...'[{}]"\\/*a') }), whole(94, 102)),
  ([value, levels]) => {
    const depthOf = (it) => (it && typeof it === "object" ? 1 + Math.max(0, ...Object.values(it).map(depthOf)) : 0);
    const text = "[".repeat(levels) + JSON.stringify(value) + "]".repeat(levels);
    const fits = levels + depthOf(value) <= 100;
    expect(jsonIn(text)).toEqual(fits ? JSON.parse(text) : undefined);
    expect(tooDeepAt(`// [[\n/* {" */${text}`) === undefined).toBe(fits);
  },
);

describe("nvidia-smi's output", () => {
  const count = fc.option(whole(0, 200_000));
  const cards = listOf(
    fc.record({
      uuid: fc.uuid().map((id) => `GPU-${id}`),
      model: oneOf("NVIDIA H100 80GB HBM3", "Tesla T4, rev 2"),
      totalMib: count,
      freeMib: count,
      busyPercent: count,
    }),
    0,
    8,
  ).map((all) => all.map((card, index) => ({ ...card, index, uuid: `${card.uuid}${index}`, driver: "550.54.15" })));
  const row = (...cells) => cells.map((cell) => cell ?? "[N/A]").join(", ");

  property(
    "gives every card, and a complaint among the rows as the fault",
    fc.tuple(cards, oneOf(null, "Unable to determine the device handle"), fc.nat(8), lineEnd),
    ([all, fault, at, end]) => {
      const rows = all.map((it) =>
        row(it.index, it.uuid, it.driver, it.totalMib, it.freeMib, it.busyPercent, it.model),
      );
      expect(parseCards(rows.toSpliced(at, 0, fault ?? "WARNING: infoROM is corrupted").join(end), false)).toEqual({
        cards: all,
        fault,
      });
    },
  );

  property(
    "gives each card's load and device file",
    fc.tuple(cards, lineEnd),
    ([all, end]) => {
      expect(parseLoads(all.map((it) => row(it.uuid, it.freeMib, it.busyPercent, it.totalMib)).join(end))).toEqual(
        all.map(({ uuid, freeMib, busyPercent, totalMib }) => ({ uuid, usedMib: freeMib, busyPercent, totalMib })),
      );
      const report = all.map(
        ({ uuid, index }) => `GPU 0${index}:00.0\n    GPU UUID : ${uuid}\n    Minor Number : ${7 - index}\n`,
      );
      expect([...parseLayout(report.join("\n").replaceAll("\n", end)).files]).toEqual(
        all.map(({ uuid, index }) => [uuid, `nvidia${7 - index}`]),
      );
    },
    50,
  );

  property(
    "names a card's users, and nothing of their command lines",
    listOf(fc.tuple(whole(1, 4e6), count, sentence), 0, 4),
    (users) =>
      expect(
        parseUsers(
          users.map(([pid, used, words]) => row("GPU-a", pid, used, `/opt/bin/python --key /${words}, a`)).join("\n"),
        ),
      ).toEqual(users.map(([pid, usedMib]) => ({ uuid: "GPU-a", pid, usedMib, program: "python" }))),
  );

  property(
    "CUDA_VISIBLE_DEVICES picks cards by index or UUID, up to an unknown one",
    cards.chain((all) => fc.tuple(fc.constant(all), fc.shuffledSubarray(all), oneOf("index", "uuid"))),
    ([all, chosen, key]) => {
      const setting = [...chosen.map((card) => card[key]), "-1", "0"].join(", ");
      expect(visibleCards({ cards: all, fault: null }, setting).map(({ card }) => card)).toEqual(chosen);
    },
  );
});
