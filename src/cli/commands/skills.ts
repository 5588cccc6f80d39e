import { existsSync, lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { InputError } from "../../engine/base/errors.ts";
import { readSkill } from "../../engine/base/system/host.ts";
import { head, plural } from "../../engine/base/text/text.ts";
import { isOwn } from "../../engine/brief/catalogue.ts";
import { checkSkills, describeSkillCheck, MARK, notOurs, type SkillCheck } from "../../engine/brief/check.ts";
import { specMarkdown } from "../../engine/brief/pure/outline.ts";
import { NAME_FIX, SKILL_NAME, SKILLS_FOLDER, scaffold } from "../../engine/brief/pure/skill.ts";
import { treeOnDisk } from "../../engine/checkout/tree.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import type { CommandContext } from "../session/context.ts";
import { EXIT, type Session } from "../session/drive.ts";

/** The prompt is handed over as one argument, which Linux caps at 128 KB. */
const PROMPT_PART_BYTES = 40_000;

export function addSkillCommands(program: Command, { open, openToWrite, exit }: CommandContext): void {
  const skills = program.command("skills").description("the skills that briefs draw on, and the spec index");
  skills
    .command("list", { isDefault: true })
    .description("show the skills")
    .action(async () => list(await open()));
  skills
    .command("new <name>")
    .description("start a skill of the project's own")
    .option("--description <text>", "one line that says when to read it")
    .option("--when <phrases>", "what calls for it, separated by commas")
    .action(async (name: string, options: NewOptions) => create(await openToWrite(), name, options));
  skills
    .command("sync")
    .description("check the skills, and write their index and the spec index")
    .option("--check", "write nothing, and exit 2 if anything is wrong or out of date")
    .action(async ({ check }: { check?: boolean }) =>
      exit(check ? await verify(await open()) : await sync(await openToWrite())),
    );
  skills
    .command("generate")
    .description(
      'print the prompt that has your agent write skills from the spec: claude "$(loopwright skills generate)"',
    )
    .action(async () => generate(await open()));
}

async function checkOnDisk(repo: LocalRepository): Promise<SkillCheck> {
  return checkSkills(await treeOnDisk(repo.dir, repo.host.env), await repo.config("HEAD"));
}

async function list({ repo, terminal }: Session): Promise<void> {
  const check = await checkOnDisk(repo);
  const width = Math.max(0, ...check.skills.map(({ name }) => name.length));
  for (const skill of check.skills)
    terminal.say(`${skill.name.padEnd(width)}  ${isOwn(skill) ? "project" : "pack   "}  ${skill.description}`);
  if (check.skills.length === 0) terminal.say('No skills. Set "skill-pack: drl", or see "loopwright skills --help".');
  for (const problem of describeSkillCheck(check)) terminal.notice(problem);
}

interface NewOptions {
  description?: string;
  when?: string;
}

function create({ repo, terminal }: Session, name: string, { description = "", when = "" }: NewOptions): void {
  if (!SKILL_NAME.test(name)) throw new InputError(`The name is "${name}". ${NAME_FIX}`);
  const path = `${SKILLS_FOLDER}/${name}/SKILL.md`;
  if (existsSync(join(repo.dir, path))) throw new InputError(`${path} exists. Edit it, or choose another name.`);
  const phrases = when.split(",").flatMap((phrase) => phrase.trim() || []);
  write(repo.dir, path, scaffold(name, description, phrases));
  terminal.say(
    `Wrote ${path}. Fill it in, run "loopwright skills sync", and commit: a task uses the skills of the commit that it starts from.`,
  );
}

async function sync({ repo, terminal }: Session): Promise<number> {
  const { skills, spec, stale, problems } = await checkOnDisk(repo);
  for (const [path, text] of stale) {
    // The check sees only what git does, and a person's file here may be ignored.
    const place = join(repo.dir, path);
    if (existsSync(place) && !readFileSync(place, "utf8").includes(MARK)) {
      problems.push(notOurs(path));
      continue;
    }
    write(repo.dir, path, text);
    terminal.say(`Wrote ${path}.`);
  }
  terminal.say(`The indexes have ${plural(skills.length, "skill")} and ${plural(spec.documents.length, "document")}.`);
  for (const problem of problems) terminal.say(problem);
  return problems.length > 0 ? EXIT.badInput : EXIT.ok;
}

async function verify({ repo, terminal }: Session): Promise<number> {
  const problems = describeSkillCheck(await checkOnDisk(repo));
  terminal.say(problems.join("\n") || "Nothing is wrong or out of date.");
  return problems.length > 0 ? EXIT.badInput : EXIT.ok;
}

async function generate({ repo, terminal }: Session): Promise<void> {
  const { skills, spec } = await checkOnDisk(repo);
  if (spec.documents.length === 0)
    throw new InputError(
      "The project has no document to write skills from. Add a README.md or SPEC.md, or list yours under spec in the configuration.",
    );
  const existing = skills.map(({ name, description }) => `- ${name}: ${description}`).join("\n") || "None.";
  const parts = [`# Skills that exist\n\n${existing}`, specMarkdown(spec)].map((part) => head(part, PROMPT_PART_BYTES));
  terminal.say([readSkill("generate-skills"), ...parts].join("\n\n"));
}

function write(root: string, path: string, text: string): void {
  for (let part = path; part !== "."; part = dirname(part)) {
    if (lstatSync(join(root, part), { throwIfNoEntry: false })?.isSymbolicLink())
      throw new InputError(`${part} is a link, which a task does not follow. Put the files themselves there.`);
  }
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), text);
}
