import { isWithin } from "../base/system/disk.ts";
import { byteLength, inline } from "../base/text/text.ts";
import { type Tree, textsIn } from "../checkout/tree.ts";
import { hiddenPaths } from "../config/globs.ts";
import type { Config } from "../config/schema.ts";
import { isOwn, readCatalogue } from "./catalogue.ts";
import { type SpecIndex, specData, specMarkdown } from "./pure/outline.ts";
import { BODY_BYTES, SKILLS_FOLDER, type Skill } from "./pure/skill.ts";
import { buildSpecIndex } from "./spec.ts";

const SKILLS_INDEX = `${SKILLS_FOLDER}/INDEX.md`;
const SPEC_INDEX = ".github/loopwright/spec-index";
/** A file without this is a person's, and is never overwritten. */
export const MARK = "Written by loopwright skills sync.";

export const notOurs = (path: string): string =>
  `${path}:1: Loopwright did not write this, and keeps an index here. Move it away.`;

export interface SkillCheck {
  skills: Skill[];
  spec: SpecIndex;
  /** What a person has to correct, each with its place and the fix. */
  problems: string[];
  /** The text that each index should have, for those that lack it. */
  stale: Map<string, string>;
  /** Whether the project keeps the indexes at all. Rounds need none, since they build their own. */
  indexed: boolean;
}

/** Whether a tree's skills can be used, their pointers lead somewhere, and the indexes are true. It changes nothing. */
export async function checkSkills(
  whole: Tree,
  config: Pick<Config, "skill-pack" | "spec" | "evaluations">,
): Promise<SkillCheck> {
  // Hidden files are left out, since the indexes are committed where an agent can read them.
  const hidden = Object.values(config.evaluations).flatMap(hiddenPaths);
  const files = new Map([...whole.files].filter(([path]) => !hidden.some((sealed) => isWithin(path, sealed))));
  const tree: Tree = { files, read: (ids) => whole.read(ids) };
  const { skills, problems } = await readCatalogue(tree, config["skill-pack"]);
  const spec = await buildSpecIndex(tree, config.spec);
  for (const skill of skills.filter(isOwn)) problems.push(...(await problemsOf(skill, tree)));

  const wanted = new Map([
    [SKILLS_INDEX, `<!-- ${MARK} -->\n${skillsIndex(skills)}`],
    [`${SPEC_INDEX}.md`, `<!-- ${MARK} -->\n${specMarkdown(spec)}`],
    [`${SPEC_INDEX}.json`, `${JSON.stringify({ comment: MARK, ...specData(spec) }, null, 1)}\n`],
  ]);
  const current = await textsIn(tree, [...wanted.keys()]);
  const stale = new Map<string, string>();
  for (const [path, text] of wanted) {
    if (files.has(path) && !current.get(path)?.includes(MARK)) problems.push(notOurs(path));
    else if (current.get(path) !== text) stale.set(path, text);
  }
  return { skills, spec, problems, stale, indexed: current.size > 0 || skills.some(isOwn) };
}

/** All that is wrong, in sentences. Empty if the skills and their indexes are true. */
export const describeSkillCheck = ({ problems, stale, indexed }: SkillCheck): string[] => [
  ...problems,
  ...(indexed ? [...stale.keys()] : []).map((path) => `${path} is out of date. Run loopwright skills sync.`),
];

async function problemsOf({ path, body, always }: Skill, tree: Tree): Promise<string[]> {
  const pointers = [...body.matchAll(/`((?:[\w.-]+\/)*[\w.-]+\.[a-z]\w*):(?:\d+-)?(\d+)`/gi)]
    // An address such as `example.com:8080` looks like a pointer, so only what is likely to be a file counts.
    .filter(
      ([, file = ""]) =>
        tree.files.has(file) || file.includes("/") || /\.(py|md|rst|txt|tex|ya?ml|json|toml|[cm]?[jt]s|sh)$/.test(file),
    );
  const texts = await textsIn(
    tree,
    pointers.map(([, file = ""]) => file),
  );
  const problems = pointers.flatMap(([pointer, file = "", line]) => {
    const lines = texts.get(file)?.trimEnd().split("\n").length;
    if (lines !== undefined && Number(line) <= lines) return [];
    return `${path}: it points to ${pointer}, ${lines === undefined ? "which an agent cannot see" : `which ends at line ${lines}`}. Correct the pointer.`;
  });
  if (always && byteLength(body) > BODY_BYTES)
    problems.push(`${path}: it is for every brief, and has ${byteLength(body)} bytes. Shorten it to ${BODY_BYTES}.`);
  return problems;
}

function skillsIndex(skills: Skill[]): string {
  const lines = skills.map(
    (skill) =>
      `- ${isOwn(skill) ? `[${skill.name}](${skill.name}/SKILL.md)` : `${skill.name} (from the pack)`}: ${inline(skill.description)}`,
  );
  return `# Skills\n\n${lines.join("\n") || "None yet. Add one with `loopwright skills new NAME`."}\n`;
}
