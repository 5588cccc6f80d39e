import fc from "fast-check";
import { expect } from "vitest";
import { durationMs, formatSeconds } from "../../src/engine/base/duration.ts";
import { attempt, InputError } from "../../src/engine/base/errors.ts";
import { parseAmount, UNITS } from "../../src/engine/config/amount.ts";
import { directionOf } from "../../src/engine/config/fields.ts";
import { readExpiry } from "../../src/engine/memory/pure/entries/expiry.ts";
import { describeBudget } from "../../src/engine/report/parts/progress.ts";
import { changedBudget } from "../../src/engine/task/steering/budget.ts";
import { oneOf, property, soup, whole } from "./support.ts";

const PIECES = [..."0159.,_ -+$kmhe/", "000", "rounds", "hours", "min", "usd", "tokens", " and ", "constructor", "９"];

property(
  "a time is the sum of its parts",
  fc.tuple(whole(0, 99), whole(0, 99), whole(1, 99), oneOf("%h%m%s", "% hours % min % sec", "%HR %Mins %s")),
  ([hours, minutes, seconds, form]) => {
    const parts = [hours, minutes, seconds];
    expect(durationMs(form.replace(/%/g, () => String(parts.shift())))).toBe(
      ((hours * 60 + minutes) * 60 + seconds) * 1000,
    );
  },
);

property(
  "a time that is shown reads back, but for its rounding",
  fc.double({ min: 0.1, max: 1e6, noNaN: true }),
  (seconds) =>
    expect(Math.abs(durationMs(formatSeconds(seconds)) / 1000 - seconds)).toBeLessThanOrEqual(
      seconds < 3599 ? 0.5 : 60,
    ),
);

property(
  "a time with a sign, a comma or a bare number is none",
  fc.tuple(oneOf("-%m", "1,%m", "%", "1h %", "%e3s", "%m!"), whole(1, 99)),
  ([form, count]) => expect(durationMs(form.replace("%", String(count)))).toBeNaN(),
);

const spelt = fc
  .tuple(
    whole(1, 99_999_999),
    oneOf("", ",", "_", " ", "'", "\u202f"),
    oneOf(
      ["rounds", "% rounds"],
      ["usd", "$%"],
      ["usd", "% USD"],
      ["usd", "US$ %"],
      ["tokens", "% Tokens"],
      ["hours", "%h"],
    ),
  )
  .map(([value, group, [unit, form]]) => ({
    unit,
    value,
    text: form.replace("%", value.toLocaleString("en").replaceAll(",", group)),
  }));

property(
  "an amount is read however its thousands are grouped, and only as its own unit",
  spelt,
  ({ unit, value, text }) => {
    expect(parseAmount(text)).toEqual({ kind: "amount", unit, value });
    expect(UNITS.filter((wanted) => parseAmount(text, wanted).kind === "amount")).toEqual([unit]);
  },
);

property(
  "a decimal comma is never guessed at",
  fc.tuple(whole(0, 999), whole(0, 99), oneOf(...UNITS)),
  ([first, second, unit]) =>
    expect(parseAmount(`${first},${second}`, unit)).toEqual({
      kind: "unclear",
      fix: expect.stringContaining(`${first}.${second}`),
    }),
);

property(
  "any text is a usable amount, or gets a fix",
  fc.tuple(soup(PIECES, 5), oneOf(...UNITS)),
  ([text, unit]) => {
    const result = parseAmount(text, unit);
    if (result.kind === "unclear") return expect(result.fix).toContain("Write");
    expect(text).not.toMatch(/-|\/|constructor/);
    expect(result.value > 0 && result.value < Infinity).toBe(true);
    if (unit === "rounds" || unit === "tokens") expect(Number.isSafeInteger(result.value)).toBe(true);
  },
  2000,
);

const cents = whole(1, 1e6).map((count) => count / 100);
const budget = fc.record(
  { rounds: whole(1, 1e5), hours: cents, usd: cents, tokens: whole(1, 1e9) },
  { requiredKeys: ["rounds", "hours"] },
);

property("a budget as a reply shows it sets that budget", budget, (wanted) =>
  expect(changedBudget({ rounds: 1, hours: 1 }, describeBudget(wanted))).toEqual({ ...wanted }),
);

property(
  "a plus adds to one total",
  fc.tuple(budget, whole(1, 999), oneOf("+% rounds", "% more rounds", "rounds=+%")),
  ([before, more, form]) =>
    expect(changedBudget(before, form.replace("%", String(more)))).toEqual({ ...before, rounds: before.rounds + more }),
);

property(
  "any budget command changes a total to a usable one, or is refused",
  soup(PIECES, 6),
  (text) => {
    const changed = attempt(() => changedBudget({ rounds: 3, hours: 2 }, text));
    if (changed instanceof InputError) return expect(changed.message).toContain("Write");
    expect(text).toMatch(/\p{Nd}/u);
    expect(Object.values(changed).filter((total) => !(total > 0 && total <= 1e12))).toEqual([]);
  },
  2000,
);

property(
  "a direction does not depend on case or spacing",
  fc.tuple(fc.mixedCase(oneOf("lower is better", "minimise", "higher is better", "max")), oneOf(" ", "_", "-", "  ")),
  ([text, gap]) =>
    expect(directionOf(` ${text.replaceAll(" ", gap)}`)).toBe(/^(l|mi)/i.test(text) ? "minimize" : "maximize"),
);

property(
  "an entry's end is the day that it names, if the calendar has that day",
  fc.tuple(whole(2020, 2040), whole(0, 11), whole(1, 31), whole(0, 3)),
  ([year, month, day, form]) => {
    const date = new Date(Date.UTC(year, month, day));
    const name = new Date(Date.UTC(year, month)).toLocaleString("en", { month: "long", timeZone: "UTC" });
    const written = [
      `${year}-${month + 1}-${day}`,
      `${year}/${month + 1}/${day}`,
      `${day} ${name} ${year}`,
      `${name} ${day}, ${year}`,
    ][form];
    const { until, problem } = readExpiry(`Use one GPU until ${written}.`, "2020-01-01");
    expect(until).toEqual(date.getUTCDate() === day ? { day: date.toISOString().slice(0, 10) } : null);
    expect(problem === undefined).toBe(until !== null);
  },
);
