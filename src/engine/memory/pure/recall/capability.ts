import { z } from "zod";
import { jsonIn } from "../../../base/text/formats.ts";
import { oneLine } from "../../../base/text/text.ts";

const text = z.string().catch("");
const catalogueSchema = z.object({
  name: z.string(),
  metadata: z.object({ pluginRoot: text }).catch({ pluginRoot: "" }),
  plugins: z.array(
    z.object({ name: z.string(), description: text, source: z.unknown(), keywords: z.array(z.string()).catch([]) }),
  ),
});
const settingsSchema = z.object({ enabledPlugins: z.record(z.string(), z.unknown()) });

export const CATALOGUE_FILE = ".claude-plugin/marketplace.json";
export const PLUGIN_SETTINGS_FILE = ".claude/settings.json";

export interface Plugin {
  /** `plugin@marketplace`, as settings name it. */
  name: string;
  about: string;
  /** Ends in a slash, or is empty for the root. Null if the plugin lives in another repository. */
  folder: string | null;
}

const parse = <Schema extends z.ZodType>(json: string | undefined, schema: Schema): z.infer<Schema> | undefined =>
  schema.safeParse(jsonIn(json?.replace(/^\uFEFF/, "") ?? "")).data;

/** The plugins of a Claude Code marketplace, or null if `json` is no catalogue. */
export function pluginsIn(json: string | undefined): Plugin[] | null {
  const catalogue = parse(json, catalogueSchema);
  if (!catalogue) return null;
  return catalogue.plugins.map(({ name, description, keywords, source }) => {
    const parts = typeof source === "string" ? `${catalogue.metadata.pluginRoot}/${source}`.split("/") : null;
    return {
      name: oneLine(`${name}@${catalogue.name}`, 100),
      about: oneLine([description, ...keywords].join(" "), 1000),
      folder: parts?.flatMap((part) => (part === "" || part === "." ? [] : `${part}/`)).join("") ?? null,
    };
  });
}

export const enabledIn = (json: string | undefined): string[] =>
  Object.entries(parse(json, settingsSchema)?.enabledPlugins ?? {}).flatMap(([name, on]) =>
    on === true ? oneLine(name, 100) : [],
  );
