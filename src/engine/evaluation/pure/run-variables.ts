/** What a run's code belongs to. It says nothing of why the code is run, since that code could then tell a claim's run. */
export interface Lineage {
  task: string;
  /** The round that made the code. The baseline is 0. */
  round: number;
}

interface Named {
  commit: string;
  seed: number;
  /** Missing outside a task. */
  lineage?: Lineage | undefined;
}

const NO_TASK = "none";

export const groupOf = (task: string): string => `task-${task}`;

/** `unique` is random, since a count or a time would tell how far the task has come. */
export const runIdOf = (lineage: Lineage | undefined, unique: string): string =>
  lineage ? `${groupOf(lineage.task)}-round-${lineage.round}-${unique}` : `run-${unique}`;

/** What each command of the run `id` gets. The project's own variables go on top. */
export function runVariables({ commit, seed, lineage }: Named, id: string): Record<string, string> {
  return {
    LOOPWRIGHT_SEED: String(seed),
    LOOPWRIGHT_TASK: lineage?.task ?? NO_TASK,
    LOOPWRIGHT_RUN: id,
    LOOPWRIGHT_COMMIT: commit,
    ...(lineage && trackerVariables(lineage, id)),
  };
}

/** Both libraries let a script's own arguments win. No run's id is set, since a script may start several. */
function trackerVariables({ task, round }: Lineage, id: string): Record<string, string> {
  return {
    WANDB_NAME: id,
    WANDB_RUN_GROUP: groupOf(task),
    WANDB_JOB_TYPE: `round-${round}`,
    MLFLOW_RUN_CONTEXT: JSON.stringify({
      "mlflow.runName": id,
      "loopwright.task": task,
      "loopwright.round": String(round),
      "loopwright.run": id,
    }),
  };
}
