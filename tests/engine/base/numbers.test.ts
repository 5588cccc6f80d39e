import fc from "fast-check";
import { expect, test } from "vitest";
import {
  formatGain,
  formatInterval,
  formatPercentChange,
  formatScore,
  formatScores,
  uncertaintyOf,
} from "../../../src/engine/base/text/numbers.ts";

test.each([
  [161.68, 23.702, 299.66, "160 (20 to 300)"],
  [277.13, 235.67, 318.59, "277 (236 to 319)"],
  [0.21012, 0.18996, 0.23028, "0.210 (0.190 to 0.230)"],
  [0.0041, -0.1219, 0.1301, "0.004 (-0.12 to 0.13)"],
  [150.3, 0.31, 300.29, "150 (0.3 to 300)"],
  [1.23456e-9, 1.19111e-9, 1.27801e-9, "1.235e-9 (1.191e-9 to 1.278e-9)"],
  [1234567, 1184567, 1284567, "1235000 (1185000 to 1285000)"],
  [1.23456e30, 1.03456e30, 1.43456e30, "1.23e+30 (1.03e+30 to 1.43e+30)"],
])("a gain of %d, from %d to %d, is %s", (gain, low, high, text) => {
  expect(`${formatGain(gain, uncertaintyOf({ low, high }))} (${formatInterval({ low, high })})`).toBe(text);
});

test.each([
  [205.7123, 61, "206"],
  [9.53, 61, "9.5"],
  [500, 4.2, "500"],
  [0.953217, 0.0021, "0.9532"],
  [1e9 + 0.4567, 0.1, "1000000000.46"],
  [0.1 + 0.2, 0, "0.3"],
  [2.34567891, null, "2.345679"],
  [Number.MAX_VALUE, 1e307, "1.7976931348623157e+308"],
])("a score of %d with noise of %s is %s", (value, noise, text) => {
  expect(formatScore(value, noise)).toBe(text);
});

test("at any scale, rounding moves a number by at most a twentieth of its uncertainty, and never to zero", () => {
  const size = fc.double({ min: 1, max: 10, noNaN: true });
  const figure = fc.tuple(size, size, fc.integer({ min: -200, max: 200 }), fc.integer({ min: -10, max: 5 }));
  fc.assert(
    fc.property(figure, fc.constantFrom(-1, 1), ([a, b, power, apart], sign) => {
      const [value, uncertainty] = [sign * a * 10 ** power, b * 10 ** (power + apart)];
      for (const shown of [formatGain(value, uncertainty), formatScore(value, uncertainty)].map(Number)) {
        expect(Math.abs(shown - value)).toBeLessThanOrEqual(0.0501 * uncertainty);
        expect(Math.sign(shown)).toBe(sign);
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("two scores that differ read differently", () => {
  expect(formatScores(486.35, 486.02, 40)).toEqual(["486.35", "486.02"]);
  expect(formatScores(1.00000002, 1.00000001, 0)).toEqual(["1.00000002", "1.00000001"]);
  expect(formatScores(486.35, 204.48, 40)).toEqual(["486", "204"]);
});

test.each([
  [0.8, 0.4, "-50%"],
  [0.8, 0.0016, "-99.8%"],
  [1, 0.0003, "-99.97%"],
  [0.8, 0, "-100%"],
  [1, 2.5, "+150%"],
])("from %d to %d is %s", (from, to, text) => expect(formatPercentChange(from, to)).toBe(text));
