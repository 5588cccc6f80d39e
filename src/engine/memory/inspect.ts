import manifest from "../../../package.json" with { type: "json" };
import { InputError, messageOf } from "../base/errors.ts";
import { type Git, LS_TREE } from "../base/git/git.ts";
import { readSkill } from "../base/system/host.ts";
import { plural } from "../base/text/text.ts";
import { checkSkills, describeSkillCheck } from "../brief/check.ts";
import type { Config } from "../config/schema.ts";
import { shortSha } from "../records/refs.ts";
import { driftAt } from "../setup/installation.ts";
import type { Drift } from "../setup/pure/installed/drift.ts";
import type { TaskState } from "../state/state.ts";
import { OPERATIONS } from "./pure/dream/operations.ts";
import type { Inspection } from "./pure/dream/report.ts";

/** The words that code reads in an agent's answer, by the skill that has to ask for them. */
const EXPECTED: Record<string, string[]> = {
  "capture-memory": ["Used:", "Lesson:"],
  "capability-evolution": [],
  "dream-consolidate": ["operations", ...OPERATIONS],
  "dream-review": ["verdicts"],
};
const DRIFTS: Record<Drift["kind"], string> = {
  behind: "has fallen behind",
  missing: "is missing",
  obsolete: "is no longer used",
};

/** The project as the dream finds it: the default branch, or `HEAD`. */
export interface ProjectHead {
  /** It holds the base commit. */
  git: Git;
  base: TaskState["base"];
  config: Config;
}

/** A broken configuration is something to report, and no reason to leave the memory untended. */
export async function lookAtProject(
  find: () => Promise<ProjectHead>,
): Promise<{ project: ProjectHead | null; skills: Inspection; drift: Inspection }> {
  try {
    const project = await find();
    return { project, skills: await skillsAt(project), drift: await driftIn(project) };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const checked = "Not checked, since the project's settings cannot be read.";
    return { project: null, skills: { checked, problems: [] }, drift: { checked, problems: [error.message] } };
  }
}

async function skillsAt({ git, base, config }: ProjectHead): Promise<Inspection> {
  const problems: string[] = [];
  for (const [name, words] of Object.entries(EXPECTED)) {
    try {
      const text = readSkill(name);
      const lacking = words.filter((word) => !text.includes(word));
      if (lacking.length > 0)
        problems.push(
          `The skill ${name} no longer asks for ${lacking.join(", ")}, which the automation reads. Restore it.`,
        );
    } catch (error) {
      problems.push(messageOf(error));
    }
  }
  const listing = await git.list([...LS_TREE, "-r", "-z", base.sha]);
  const files = listing.flatMap((line) => {
    const [, id, path] = /^100\d+ blob (\w+)\t(.+)$/s.exec(line) ?? [];
    return id && path ? [[path, id] as const] : [];
  });
  const own = await checkSkills({ files: new Map(files), read: (ids) => git.read(ids) }, config);
  return {
    checked: `Checked the memory's ${Object.keys(EXPECTED).length} skills, and ${plural(own.skills.length, "skill")} of the project.`,
    problems: [...problems, ...describeSkillCheck(own)],
  };
}

async function driftIn({ git, base, config }: ProjectHead): Promise<Inspection> {
  const drift = await driftAt(git, base.sha, config);
  if (!drift)
    return {
      checked: 'Not checked: "loopwright init" did not set this repository up, so nothing says what was installed.',
      problems: [],
    };
  return {
    checked: `Compared the workflows, prompts and vendored action at ${shortSha(base.sha)} with what Loopwright ${manifest.version} would write for today's configuration.`,
    problems: drift.map(
      ({ path, kind, edited }) =>
        `${path} ${DRIFTS[kind]}. ${edited ? "It was edited, so bring it up to date by hand." : 'Run "loopwright init --refresh".'}`,
    ),
  };
}
