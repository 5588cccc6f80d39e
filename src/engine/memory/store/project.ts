import { InputError } from "../../base/errors.ts";
import type { Git } from "../../base/git/git.ts";
import type { Config } from "../../config/schema.ts";
import type { TaskState } from "../../state/state.ts";
import type { Inspection } from "../pure/dream/report.ts";

/** The project as the dream finds it: the default branch, or `HEAD`. */
export interface Setting {
  /** It holds the base commit. */
  git: Git;
  base: TaskState["base"];
  config: Config;
}

export interface Inspections {
  skills: Inspection;
  drift: Inspection;
}

/** Whoever hosts the dream knows which skills and templates it was shipped with. */
export type Inspect = (setting: Setting) => Promise<Inspections>;

/** A broken configuration is something to report, and no reason to leave the memory untended. */
export async function lookAtProject(
  find: () => Promise<Setting>,
  inspect: Inspect,
): Promise<Inspections & { setting: Setting | null }> {
  try {
    const setting = await find();
    return { setting, ...(await inspect(setting)) };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const checked = "Not checked, since the project's settings cannot be read.";
    return { setting: null, skills: { checked, problems: [] }, drift: { checked, problems: [error.message] } };
  }
}
