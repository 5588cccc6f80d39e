import { readFileSync } from "node:fs";
import { join } from "node:path";
import { LIMITS } from "../base/limits.ts";
import { entriesOf } from "../base/system/disk.ts";
import { shippedPath } from "../base/system/host.ts";
import { type Tree, textsIn } from "../checkout/tree.ts";
import type { Settings } from "../config/settings.ts";
import { parseSkill, SKILLS_FOLDER, type Skill } from "./pure/skill.ts";

export interface Catalogue {
  /** The project's own first. One of those replaces the pack's skill of the same name. */
  skills: Skill[];
  /** Files that were meant as skills and are left out, each with its place and the fix. */
  problems: string[];
}

export const isOwn = ({ path }: Skill): boolean => path.startsWith(`${SKILLS_FOLDER}/`);

export async function readCatalogue(tree: Tree, pack: Settings["skillPack"]): Promise<Catalogue> {
  const inFolder = [...tree.files.keys()].filter((path) => path.startsWith(`${SKILLS_FOLDER}/`));
  const nameOf = (path: string) => path.slice(SKILLS_FOLDER.length + 1);
  const paths = inFolder.filter((path) => /^[^/]+\/SKILL\.md$/.test(nameOf(path)));
  const misplaced = inFolder.filter(
    (path) => /^(?!INDEX|README)[^/]+\.md$|\/skill\.md$/i.test(nameOf(path)) && !paths.includes(path),
  );
  const allowed = paths.slice(0, LIMITS.skills);
  const texts = await textsIn(tree, allowed);
  const parsed = [...texts, ...packTexts(pack)].map(([path, text]) => parseSkill(path, text));
  const skills = parsed.filter((entry) => "body" in entry);
  return {
    skills: skills.filter((skill) => skills.find(({ name }) => name === skill.name) === skill),
    problems: [
      ...parsed.flatMap((entry) => ("problem" in entry ? [entry.problem] : [])),
      ...allowed
        .filter((path) => !texts.has(path))
        .map((path) => `${path}:1: it is a link, or too large. Put the text itself there.`),
      ...misplaced.map((path) => `${path}:1: this is not read. Move it to ${SKILLS_FOLDER}/NAME/SKILL.md.`),
      ...(paths.length > LIMITS.skills
        ? [`${SKILLS_FOLDER} has ${paths.length} skills, and only ${LIMITS.skills} are read. Merge some.`]
        : []),
    ],
  };
}

function packTexts(pack: Settings["skillPack"]): [string, string][] {
  if (pack === "custom") return [];
  const folder = shippedPath("skills", "packs", pack);
  const names = entriesOf(folder)
    .filter((name) => !name.startsWith("."))
    .sort();
  return names.map((name) => [
    `skills/packs/${pack}/${name}/SKILL.md`,
    readFileSync(join(folder, name, "SKILL.md"), "utf8"),
  ]);
}
