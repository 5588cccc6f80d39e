import { expect, it } from "vitest";
import { tuneSchema } from "../../../../src/engine/config/tune-space.ts";

const issuesOf = (input: unknown) =>
  tuneSchema.safeParse(input).error?.issues.map(({ path, message }) => `${path.join(".")}: ${message}`);

it("parses its own output to the same value", () => {
  const tune = {
    file: "params.json",
    parameters: {
      rate: { min: 0.001, max: 1, scale: "log" },
      hidden: { min: 4, max: 64, type: "integer" },
      kind: { choices: ["sgd", 1, true] },
    },
  };
  expect(tuneSchema.parse(JSON.parse(JSON.stringify(tuneSchema.parse(tune))))).toStrictEqual(tune);
});

it.each([
  [{}, ": Write min and max, or a list of choices."],
  [{ min: 1 }, ": Add a max."],
  [{ min: 1, max: 1 }, ".max: Write a max above the min of 1."],
  [{ min: "low", max: 1 }, ".min: Write min as a number."],
  [{ min: 0, max: Infinity }, ".max: Write max as a number."],
  [{ min: 0, max: 1, scale: "log" }, ".min: Write a min above 0, or leave out scale: log."],
  [{ min: 1, max: 2.5, type: "integer" }, ".max: Write a whole number, or leave out type: integer."],
  [{ choices: ["a"] }, ".choices: List at least two choices."],
  [{ choices: ["a", "a"] }, ".choices: List each choice once."],
  [{ choices: ["a", null] }, ".choices.1: Write a string, a number, true or false."],
  [{ choices: [1, 2], scale: "log" }, ".scale: Leave out scale, or leave out choices."],
  [{ min: 0, max: 1, step: 1 }, ': Unrecognized key: "step"'],
])("refuses %j with one fix", (x, issue) => {
  expect(issuesOf({ file: "p.json", parameters: { x } })).toEqual([`parameters.x${issue}`]);
});

it("refuses a file outside the repository, and no parameters", () => {
  expect(issuesOf({ file: "../p.json", parameters: {} })).toEqual([
    'file: Write a path from the repository\'s root, without "..".',
    "parameters: Add at least one parameter.",
  ]);
});
