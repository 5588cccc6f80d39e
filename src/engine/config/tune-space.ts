import { z } from "zod";

const valueSchema = z.union([z.number(), z.string(), z.boolean()], "Write a string, a number, true or false.");

/** One value for each parameter, by name. */
export const pointSchema = z.record(z.string(), valueSchema);

// No defaults: they would add range keys to a parameter with choices, and the output would not parse again.
const parameterSchema = z
  .strictObject(
    {
      min: z.number("Write min as a number.").optional().describe("The low end of the range"),
      max: z.number("Write max as a number.").optional().describe("The high end of the range"),
      scale: z
        .enum(["linear", "log"], 'Write "linear" or "log".')
        .optional()
        .describe("`log` searches by orders of magnitude"),
      type: z
        .enum(["float", "integer"], 'Write "float" or "integer".')
        .optional()
        .describe("`integer` gives whole numbers"),
      choices: z
        .array(valueSchema, "Write a list, such as [sgd, adam].")
        .min(2, "List at least two choices.")
        .refine((choices) => new Set(choices).size === choices.length, "List each choice once.")
        .optional()
        .describe("The values to choose from, in place of a range"),
    },
    { error: ({ code }) => (code === "invalid_type" ? "Write { min, max } or { choices }." : undefined) },
  )
  .transform(({ choices, ...range }, context) => {
    const refuse = (message: string, ...path: string[]) => {
      context.addIssue({ code: "custom", message, path });
      return z.NEVER;
    };
    if (choices) {
      const [extra] = Object.keys(range);
      return extra ? refuse(`Leave out ${extra}, or leave out choices.`, extra) : { choices };
    }
    const { min, max } = range;
    if (min === undefined && max === undefined) return refuse("Write min and max, or a list of choices.");
    if (min === undefined) return refuse("Add a min.");
    if (max === undefined) return refuse("Add a max.");
    if (max <= min) return refuse(`Write a max above the min of ${min}.`, "max");
    if (!Number.isFinite(max - min)) return refuse("Write a narrower range.", "max");
    if (range.scale === "log" && min <= 0) return refuse("Write a min above 0, or leave out scale: log.", "min");
    for (const key of range.type === "integer" ? (["min", "max"] as const) : []) {
      if (!Number.isSafeInteger(range[key])) return refuse("Write a whole number, or leave out type: integer.", key);
    }
    return { ...range, min, max };
  });

const insideRepository = (path: string) => !path.startsWith("/") && !path.split("/").includes("..");

export const tuneSchema = z.strictObject({
  file: z
    .string("Write the path of the file that holds the parameters, such as params.json.")
    .min(1, "Write the path of the file that holds the parameters, such as params.json.")
    .refine(insideRepository, 'Write a path from the repository\'s root, without "..".')
    .overwrite((path) => path.replace(/^(\.\/)+(?=.)/, ""))
    .describe("The editable file that holds the values: JSON, YAML, or source with `NAME = value` lines"),
  parameters: z
    .record(
      z.string(),
      parameterSchema,
      "Write each parameter with its range, such as learningRate: { min: 0.001, max: 1 }.",
    )
    .refine((parameters) => Object.keys(parameters).length > 0, "Add at least one parameter.")
    .describe("By name: `{ min, max, scale, type }` or `{ choices }`. Dotted names reach nested keys"),
});

export type Tune = z.infer<typeof tuneSchema>;
export type Space = Tune["parameters"];
export type Parameter = Space[string];
export type Point = z.infer<typeof pointSchema>;
export type Value = Point[string];
