import { byteLength, oneLine } from "../../base/text/text.ts";
import { termsOf } from "../../base/text/words.ts";
import { NOTES_FOLDER } from "../../records/refs.ts";
import type { Skill } from "./skill.ts";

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
