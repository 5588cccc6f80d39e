import * as core from "@actions/core";
import type { Observer } from "../engine/base/system/host.ts";
import { logSafe, oneLine } from "../engine/base/text/text.ts";
import { describeCause } from "../engine/records/reasons.ts";
import { resultLine } from "../engine/report/parts/progress.ts";
import { workLine } from "../engine/report/work-line.ts";
import type { TaskState } from "../engine/state/state.ts";
import type { Done } from "../engine/work/worker.ts";

/** Progress in a job's log. Foreign text is made harmless first, since the runner obeys commands that it finds there. */
export const jobLog: Observer = {
  phase: (name) => core.info(`Phase: ${name}`),
  notice: (text) => core.warning(logSafe(text)),
  output(title, text) {
    if (text.trim() === "") return;
    core.startGroup(logSafe(oneLine(title, 120)));
    core.info(logSafe(text).trimEnd());
    core.endGroup();
  },
};

/** Names each piece of work, since one job may do a baseline, a round and the confirmation. */
export const reportStart = (work: string): void => core.info(`Working on ${logSafe(work)}.`);

export function reportDone(done: Done, task: TaskState): void {
  const say = (outcome: string, text: string, write = core.info) => {
    core.setOutput("outcome", outcome);
    write(logSafe(text));
  };
  if (done.kind === "duplicate") say("duplicate", "This lease is spent or belongs to another job. Nothing to do.");
  else if (done.kind === "finished") say("finished", `Finished: ${describeCause(done.cause)}.`);
  else if (done.kind === "fault") say("fault", `No round was spent: ${done.fault.reason}`, core.warning);
  else if (done.kind === "blocked") say("blocked", `${done.obstacle.reason} ${done.obstacle.fix}`, core.setFailed);
  else if (done.record.type === "round")
    say(done.record.verdict, `Round ${done.record.number}: ${done.record.verdict}. ${done.record.reason}`);
  else if (done.record.type === "won")
    say("waiting", `Round ${done.record.round.number} won, and waits to be measured on the newer incumbent.`);
  else if (task.status === "blocked") say("blocked", task.stop?.reason ?? "", core.setFailed);
  else if (done.record.type === "baseline") say("baseline", resultLine(task));
  else say("measured", workLine(task, done.record));
}
