import { parseDocument, stringify } from "yaml";
import { z } from "zod";
import { LIMITS } from "../../base/limits.ts";
import { FRONT_MATTER, tidiedYaml, yamlExcess } from "../../base/text/formats.ts";
import { byteLength, formatBytes, lineAt, oneLine, visible } from "../../base/text/text.ts";
import { termsOf } from "../../base/text/words.ts";
import { NOTES_FOLDER } from "../../records/refs.ts";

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

export const SKILL_BYTES = 4000;
/** The room that is kept for one skill's body, however many skills there are to list. */
export const BODY_BYTES = 2600;

/** What a round is about: texts, each with how much it counts. */
export type Focus = { text: string; weight: number }[];

const spaced = (text: string): string => ` ${termsOf(text).join(" ")} `;

/** The skills that the focus calls for, best first. Those that fit equally take turns, by `round`. */
export function fitting(skills: Skill[], focus: Focus, round: number): Skill[] {
  // Read both ways, since "learningRate" is two words and "NaN" is one.
  const texts = focus.map(({ text, weight }) => ({ text: spaced(text) + spaced(text.toLowerCase()), weight }));
  const scoreOf = ({ name, description, when, always }: Skill): number => {
    if (always) return Number.MAX_SAFE_INTEGER;
    const phrases = [...new Set([name, ...when].map((phrase) => spaced(phrase.toLowerCase())))].filter(
      (phrase) => phrase.trim() !== "",
    );
    const words = when.length > 0 ? [] : [...new Set(termsOf(description))].filter((word) => word.length > 3);
    return texts.reduce((sum, { text, weight }) => {
      // One word in common with a description is chance.
      const shared = words.filter((word) => text.includes(` ${word} `)).length;
      const hits = phrases.filter((phrase) => text.includes(phrase)).length + Math.floor(shared / 2);
      // The square root keeps a long text with many hits from outranking a short one that counts for more.
      return sum + weight * Math.sqrt(hits);
    }, 0);
  };
  const scored = skills.map((skill) => ({ skill, score: scoreOf(skill) })).filter(({ score }) => score > 0);
  return [...new Set(scored.map(({ score }) => score))]
    .sort((a, b) => b - a)
    .flatMap((level) => {
      const tied = scored.filter(({ score }) => score === level).map(({ skill }) => skill);
      const first = round % tied.length;
      return [...tied.slice(first), ...tied.slice(0, first)];
    });
}

/** For the brief: whole bodies of the skills that fit, while there is room, and a line for each other skill. */
export function skillsText(skills: Skill[], fit: Skill[], maxBytes = SKILL_BYTES): string {
  if (skills.length === 0) return "";
  const opening = `Read one when it applies, at ${NOTES_FOLDER}/skills/NAME.md.`;
  const lineOf = ({ name, description }: Skill) => `- ${name}: ${oneLine(description, 130)}`;
  const bodyOf = ({ name, body }: Skill) => `### ${name}\n\n${body}`;
  const more = `- More are listed in ${NOTES_FOLDER}/skills.md.`;
  const listRoom = maxBytes - BODY_BYTES - 100;

  const included: Skill[] = [];
  const others = () => [...new Set([...fit, ...skills])].filter((skill) => !included.includes(skill));
  const sizeOf = (texts: string[]) => texts.reduce((sum, text) => sum + byteLength(text) + 2, 0);
  for (const skill of fit) {
    const unread = others().filter((other) => other !== skill);
    const list = Math.min(listRoom, sizeOf([opening, more, ...unread.map(lineOf)]));
    if (list + sizeOf([...included, skill].map(bodyOf)) <= maxBytes) included.push(skill);
  }
  const bodies = included.map(bodyOf);
  const lines: string[] = [];
  for (const skill of others()) {
    if (sizeOf([opening, more, ...bodies, ...lines, lineOf(skill)]) > maxBytes) {
      lines.push(more);
      break;
    }
    lines.push(lineOf(skill));
  }
  return [opening, lines.join("\n"), ...bodies].filter(Boolean).join("\n\n");
}

/** Every skill in full, for the agent to read. */
export function skillNotes(skills: Skill[]): Record<string, string> {
  if (skills.length === 0) return {};
  return Object.fromEntries([
    ["skills.md", skills.map(({ name, description }) => `- ${name}: ${description}\n`).join("")],
    ...skills.map(({ name, description, body }) => [`skills/${name}.md`, `# ${name}\n\n${description}\n\n${body}\n`]),
  ]);
}
