import { z } from "zod";
import { UNITS } from "../amount.ts";
import { configSchema } from "../schema.ts";

export const SCHEMA_PATH = ".github/loopwright.schema.json";

type Node = z.core.JSONSchema.BaseSchema;

/**
 * The configuration's JSON Schema, for editors. It has the keys, types and defaults. Rules that span keys are the
 * parser's alone. Draft 7 is the newest that every YAML editor reads.
 */
export function configJsonSchema(): Node {
  const { $schema, ...schema } = z.toJSONSchema(configSchema, {
    target: "draft-7",
    io: "input",
    override({ zodSchema, jsonSchema: node, path }) {
      // zod gives no default for a value that it transforms, as it does each list.
      if (zodSchema instanceof z.ZodDefault && isStated(zodSchema.def.defaultValue))
        node.default = zodSchema.def.defaultValue;
      else delete node.default;
      if (node.maximum === Number.MAX_SAFE_INTEGER) delete node.maximum;
      // A lone string stands for a list of one, and a budget may be "2 hours" or "$20".
      const key = path.at(-1);
      const isAmount = path.includes("budget") && UNITS.some((unit) => unit === key);
      if (typeof node.type === "string" && (node.type === "array" ? key !== "choices" : isAmount))
        Object.assign(node, { type: [node.type, "string"] });
    },
  });
  return { $schema, title: "Loopwright's configuration", ...schema };
}

export const schemaText = (): string => `${JSON.stringify(configJsonSchema(), null, 2)}\n`;

const isStated = (value: unknown): boolean => typeof value !== "object" || Object.keys(value ?? {}).length > 0;
