import { z } from "zod";
import { spendSchema } from "./budget.ts";

export const sha = z.string().regex(/^[0-9a-f]{40,64}$/);
export const time = z.iso.datetime();

export const record = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  z.object({ type: z.literal(type), at: time, ...shape });

/** What every record that ends a lease has. */
export const leased = { lease: z.string(), spend: spendSchema };

/** Where the files of a record's runs are, so that a reader need not fold all earlier records to find them. */
export const filed = { folder: z.string().optional() };
