import { parseDocument, stringify } from "yaml";
import { z } from "zod";
import { LIMITS } from "../../base/limits.ts";
import { FRONT_MATTER, tidiedYaml, yamlExcess } from "../../base/text/formats.ts";
import { byteLength, formatBytes, lineAt, oneLine, visible } from "../../base/text/text.ts";

/** Under `.github/`, so no agent's change can reach it. */
export const SKILLS_FOLDER = ".github/loopwright/skills";
export const SKILL_NAME = /^(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*$/;
export const NAME_FIX = "Use lower-case letters, digits and hyphens, such as data-traps.";
const PLACEHOLDER = "Replace this text.";

export interface Skill {
  name: string;
  description: string;
  /** Words and phrases that call for it. */
  when: string[];
  /** It fits every round. */
  always: boolean;
  body: string;
  path: string;
}

const DESCRIPTION_FIX = "Add a description: one line that says when to read the skill.";
const WHEN_FIX = "Write when as a list of phrases, such as [nan, loss spike].";
/** Other keys are allowed, since agents' own skills have the same form. */
const frontMatterSchema = z.object(
  {
    name: z.string(NAME_FIX).optional(),
    description: z.string(DESCRIPTION_FIX).trim().min(1, DESCRIPTION_FIX),
    when: z.preprocess(
      (value) => (typeof value === "string" ? value.split(",") : value || []),
      z.array(z.string(WHEN_FIX).trim(), WHEN_FIX),
    ),
    always: z.preprocess((value) => value || "false", z.stringbool("Write always as true or false.")),
  },
  DESCRIPTION_FIX,
);

/** A skill, or why the file at `.../NAME/SKILL.md` is none. */
export function parseSkill(path: string, source: string): Skill | { problem: string } {
  const refuse = (line: number, why: string) => ({ problem: `${path}:${line}: ${why}` });
  const name = path.split("/").at(-2) ?? "";
  if (!SKILL_NAME.test(name)) return refuse(1, `the folder is called "${name}". ${NAME_FIX}`);
  if (byteLength(source) > LIMITS.skillBytes)
    return refuse(1, `it is over ${formatBytes(LIMITS.skillBytes)}. Split it.`);
  const text = visible(source).trimStart();
  const [whole, front = ""] = FRONT_MATTER.exec(tidiedYaml(text)) ?? [];
  if (whole === undefined) return refuse(1, 'it has no front matter. Begin with "---", a description and "---".');

  const excess = yamlExcess(front);
  if (excess) return refuse(1 + lineAt(front, excess.offset), excess.text);
  // Every value is read as text, so that `when: [404, null]` means what it says.
  const document = parseDocument(front, { schema: "failsafe", prettyErrors: false, logLevel: "error" });
  const [error] = document.errors;
  if (error)
    return refuse(1 + lineAt(front, error.pos[0]), 'this is not YAML. Put quotes around a value that holds ": ".');
  let data: unknown;
  try {
    data = document.toJS();
  } catch {
    return refuse(2, 'it has an alias. Put quotes around a value that starts with "*".');
  }
  const parsed = frontMatterSchema.safeParse(data);
  if (!parsed.success) return refuse(2, parsed.error.issues[0]?.message ?? DESCRIPTION_FIX);
  const { name: stated = name, description, when, always } = parsed.data;
  if (stated !== name) return refuse(2, `name is "${stated}", and its folder is "${name}". Make them the same.`);
  const body = text.slice(whole.length).trim();
  if (body === "" || body.startsWith(PLACEHOLDER))
    return refuse(whole.split("\n").length, "its body is not written yet. Write it, or delete the skill.");
  return { name, description: oneLine(description, 300), when: when.filter(Boolean), always, body, path };
}

export function scaffold(name: string, description: string, when: string[]): string {
  const front = stringify({ name, description, when }, { lineWidth: 0 });
  return `---\n${front}---\n\n${PLACEHOLDER} In at most 2,400 bytes, give the first thing to check, the values that matter with their ranges, and each symptom with its cause and remedy.\n`;
}
