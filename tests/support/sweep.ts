import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { makeProject, scratchDir } from "./project.ts";

export const SETTINGS = "A=0.9\nB=0.9\nIDLE=0.5\n";
export const RANGE = { min: 0, max: 1 };

/** A shell command that prints a note. */
export const say = (...lines: string[]) => `cat <<'NOTE'\n${lines.join("\n")}\nNOTE`;
export const sweepLine = (parameters: object, runs: number, file = "settings.sh") =>
  `Sweep: ${JSON.stringify({ file, parameters, runs })}`;

/**
 * A project whose loss is least at A=0.3 and B=0.6, and which logs each run and each call of its agent outside the
 * checkout. `before` is a part of the evaluation. It and the agent may use $LOG.
 */
export function makeTunable({ agent, before = "", evaluation = {}, files = {}, ...config }) {
  const log = scratchDir();
  const project = makeProject({
    agent: `LOG=${log}; echo $LOOPWRIGHT_ROLE >> $LOG/calls; cat > $LOG/brief-$LOOPWRIGHT_ROUND-$LOOPWRIGHT_ROLE\n${agent}`,
    evaluation: { edit: ["settings.sh", "model.sh"], ...evaluation },
    files: {
      "settings.sh": SETTINGS,
      "model.sh": "OFFSET=1\n",
      "eval.sh": `set -e; LOG=${log}; . ./settings.sh; . ./model.sh
echo "$A $B $IDLE $LOOPWRIGHT_SEED" >> $LOG/runs
${before}
awk "BEGIN { print \\"loss:\\", $OFFSET + 10 * ($A - 0.3) ^ 2 + 3 * ($B - 0.6) ^ 2 }"\n`,
      ...files,
    },
    ...config,
  });
  const read = (name: string) => (existsSync(join(log, name)) ? readFileSync(join(log, name), "utf8") : "");
  const lines = (name: string) => read(name).split("\n").filter(Boolean);
  return {
    ...project,
    log,
    lines,
    brief: (round: number, role = "propose") => read(`brief-${round}-${role}`),
    record: (round: number) => JSON.parse(project.ledger(`run-sets/run-${String(round).padStart(3, "0")}/record.json`)),
    onBranch: (path: string) => project.git("show", `loopwright/task-local-1:${path}`),
  };
}
