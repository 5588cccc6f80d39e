import type { Obstacle } from "../base/errors.ts";
import { listSome } from "../base/text/cut.ts";
import type { TaskState } from "../state/state.ts";
import { spell } from "../state/values.ts";

// A pipeline that is up to date writes nothing at the baseline, and rewrites committed files after any change. The
// harness cannot tell a file of results from one of labels, so a person has to say which they are.

/** Once candidates have been compared, one odd change is no reason to stop the night. */
const MAX_REWRITING_IN_A_ROW = 3;

export function pipelineObstacle(task: TaskState): Obstacle | null {
  const { ladder, tally, settings, issue } = task;
  const { rewriting } = ladder;
  if (!rewriting || rewriting.inARow < (tally.kept + tally.discarded === 0 ? 1 : MAX_REWRITING_IN_A_ROW)) return null;
  const outputs = JSON.stringify([...settings.evaluation.outputs, ...rewriting.paths]).replaceAll('","', '", "');
  const where = issue === null ? "" : " on the default branch";
  return {
    reason: `After a change, the evaluation rewrote ${listSome(rewriting.paths)}. The baseline did not, so that is protected, and the round was rejected.`,
    fix: `If these are results, and not data that the scorer or a guard trusts, add outputs: ${outputs} to the evaluation${where}. Then ${spell(task, "resume")}.`,
  };
}
