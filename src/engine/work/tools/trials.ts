import { tail } from "../../base/text/cut.ts";
import { readEdits } from "../../checkout/edits.ts";
import type { Snapshot } from "../../checkout/project.ts";
import { scopeOf } from "../../job/candidate.ts";
import type { Job } from "../../job/job.ts";
import type { Journal, TrialRecord } from "../../job/journal.ts";
import { describeEnding } from "../../sandbox/step.ts";
import { roundOf } from "../../state/lane.ts";
import { seedFor } from "../../state/values.ts";

const OUTPUT_BYTES = 8000;

/** Short runs that an agent asks for. */
export class Trials {
  readonly #closing = new AbortController();
  #current: Promise<unknown> | null = null;

  constructor(
    private readonly job: Job,
    private readonly journal: Journal,
    private readonly base: Snapshot,
  ) {}

  get running(): boolean {
    return this.#current !== null;
  }

  async run(wanted: string | undefined): Promise<Record<string, unknown>> {
    const { agent, evaluation } = this.job.task.settings;
    const used = this.journal.entry.trials.length;
    if (this.running) throw new Error("A trial is running. Wait for its result.");
    if (used >= agent.trials)
      throw new Error(
        `This round has had its ${agent.trials} trial runs. Finish, and the harness will evaluate your work.`,
      );
    const steps = evaluation.run || evaluation.score ? [evaluation.run, evaluation.score] : evaluation.guards;
    const command = wanted?.trim() || steps.flatMap((step) => (step ? `(${step}\n)` : [])).join(" && ");

    const current = this.#perform(command, used);
    this.#current = current.catch(() => {});
    try {
      const { ending, seconds, log } = await current;
      return { ending, seconds, trialsLeft: agent.trials - used - 1, output: log };
    } finally {
      this.#current = null;
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#current;
  }

  async #perform(command: string, used: number): Promise<TrialRecord> {
    const { job, base, journal } = this;
    const { checkout, task } = job;
    const { secrets, context } = checkout;
    const scope = await scopeOf(checkout, task, base, true);
    if (scope.kind === "rejected") throw new Error(`The round would be rejected. ${scope.reason}`);
    const earlier = journal.entry.trials;
    const note = ({ ending, seconds, log }: Omit<TrialRecord, "command">): TrialRecord => {
      const record = { command: secrets.mask(command), ending, seconds, log: tail(secrets.mask(log), OUTPUT_BYTES) };
      journal.update({ trials: [...earlier, record] });
      return record;
    };
    note({ ending: "was cut short", seconds: 0, log: "" });
    const spec = {
      commit: base.commit,
      edits: readEdits(checkout.workspace.dirs.checkout, scope.changes),
      command,
      // A seed of its own, so that trials cannot be used to fit the one that the verdict uses.
      seed: seedFor(task.id, "trial", 1000 * (roundOf(task) - 1) + used),
      timeout: task.settings.agent["trial-timeout"],
    };
    const { ending, seconds, log } = await job.executor.trial(
      spec,
      AbortSignal.any([context.signal, this.#closing.signal]),
    );
    context.observer.phase("agent");
    return note({ ending: describeEnding(ending, spec.timeout), seconds: Number(seconds.toFixed(2)), log });
  }
}
