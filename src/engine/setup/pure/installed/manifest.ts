import { z } from "zod";
import { InputError, messageOf } from "../../../base/errors.ts";
import { answersSchema, suggestionSchema } from "./answers.ts";

export const MANIFEST_PATH = ".github/loopwright.lock.json";
export const ACTION_FOLDER = ".github/actions/loopwright";

export const HOSTINGS = ["workflow", "app", "none"] as const;
export const PLUGINS = ["cc", "codex", "both", "none"] as const;
export const PUBLISHED_ACTION = /^(\w[\w-]*\/[\w.-]+)(?:\/\w[\w.-]*)*@(\w[\w./-]*)$/;

/** The only paths that a manifest may list, since `uninstall` deletes them and anyone who can commit can edit it. */
const OUR_PLACES =
  /^(\.gitignore|AGENTS\.md|NON_NEGOTIABLE_RULES\.md|\.(github|claude|agents)(\/(?!\.\.?(\/|$))[^/]+)+)$/;

/** What `init` was told, as far as the configuration does not hold it. */
const choicesSchema = z.object({
  hosting: z.enum(HOSTINGS),
  /** A published action. Null for the vendored one. */
  action: z.string().regex(PUBLISHED_ACTION).nullable(),
  plugin: z.enum(PLUGINS),
  objective: z.string(),
  /** This project's own lines for the block in .gitignore, and the usual ones that would hide something it needs. */
  ignore: z.object({ add: z.array(z.string()), omit: z.array(z.string()) }),
});

const manifestSchema = z.object({
  format: z.literal(1),
  version: z.string(),
  choices: choicesSchema,
  /** What was said, while the configuration is incomplete or unproved. Another `init` adds its flags to these. */
  unfinished: z.object({ said: answersSchema.partial(), suggestion: suggestionSchema.optional() }).optional(),
  /** The digest of each file as it was written. For .gitignore and AGENTS.md, of the marked block alone. */
  files: z.record(z.string().regex(OUR_PLACES), z.string()),
});

export type Choices = z.infer<typeof choicesSchema>;
export type Manifest = z.infer<typeof manifestSchema>;

/** With nothing to keep up to date there is nothing to tell other clones, so the manifest stays out of the project. */
export const isLocalOnly = ({ hosting, plugin }: Choices): boolean => hosting === "none" && plugin === "none";

export function parseManifest(text: string): Manifest {
  try {
    return manifestSchema.parse(JSON.parse(text.replace(/^\uFEFF/, "")));
  } catch (error) {
    const cause = error instanceof z.ZodError ? `at ${error.issues[0]?.path.join(".")}` : messageOf(error);
    throw new InputError(
      `${MANIFEST_PATH} is damaged, or from a newer Loopwright (${cause}). Restore it from git, or delete it and run "loopwright init".`,
    );
  }
}

export function manifestText(manifest: Manifest): string {
  const files = Object.fromEntries(Object.entries(manifest.files).sort(([a], [b]) => (a < b ? -1 : 1)));
  return `${JSON.stringify({ ...manifest, files }, null, 2)}\n`;
}
