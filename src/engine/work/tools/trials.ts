import type { Round } from "../../agents/job.ts";
import { durationMs } from "../../base/duration.ts";
import { SILENT } from "../../base/system/host.ts";
import { tail } from "../../base/text/cut.ts";
import { applyEdits, readEdits } from "../../checkout/edits.ts";
import type { Hold } from "../../evaluation/devices/devices.ts";
import { Workbench } from "../../evaluation/workbench.ts";
import { describeEnding, shell } from "../../sandbox/step.ts";
import { roundOf } from "../../state/lane.ts";
import { seedFor } from "../../state/values.ts";
import { scopeOf } from "../candidate.ts";
import type { Journal, TrialRecord } from "../journal.ts";

const OUTPUT_BYTES = 8000;

/** Short runs that an agent asks for. Each gets a workspace of its own, so it cannot pass files to the agent or the evaluation. */
export class Trials {
  readonly #closing = new AbortController();
  #current: Promise<unknown> | null = null;

  constructor(
    private readonly round: Round,
    private readonly journal: Journal,
  ) {}

  get running(): boolean {
    return this.#current !== null;
  }

  async run(wanted: string | undefined): Promise<Record<string, unknown>> {
    const { agent, evaluation } = this.round.task.settings;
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
    const { bench, task, incumbent } = this.round;
    const scope = await scopeOf(bench, task, incumbent, true);
    if (scope.kind === "rejected") throw new Error(`The round would be rejected. ${scope.reason}`);
    const edits = readEdits(bench.workspace.dirs.checkout, scope.changes);

    const around = {
      ...bench.around,
      observer: SILENT,
      signal: AbortSignal.any([bench.around.signal, this.#closing.signal]),
    };
    const own = await Workbench.open(around, bench.project, task.settings, bench);
    const earlier = this.journal.entry.trials;
    const note = (trial: Omit<TrialRecord, "command">): TrialRecord => {
      const record = {
        command: bench.secrets.mask(command),
        ...trial,
        log: tail(bench.secrets.mask(trial.log), OUTPUT_BYTES),
      };
      this.journal.update({ trials: [...earlier, record] });
      return record;
    };
    let hold: Hold | undefined;
    try {
      note({ ending: "was cut short", seconds: 0, log: "" });
      if ((await own.prepare(incumbent.commit)).kind !== "ready")
        throw new Error("Setup failed in the trial's workspace.");
      applyEdits(own.workspace.dirs.checkout, edits);
      const timeout = task.settings.agent["trial-timeout"];
      // A seed of its own, so that trials cannot be used to fit the one that the verdict uses.
      const seed = seedFor(task.id, "trial", 1000 * (roundOf(task) - 1) + used);
      const env = { ...own.evaluationVariables, LOOPWRIGHT_SEED: String(seed), LOOPWRIGHT_TRIAL: "1" };
      hold = await own.devices.hold(around.signal);
      bench.around.observer.phase("trial run");
      const { ending, seconds, log } = await own.run({
        role: "evaluation",
        argv: shell(command),
        env,
        timeoutMs: durationMs(timeout),
      });
      bench.around.observer.phase("agent");
      return note({ ending: describeEnding(ending, timeout), seconds: Number(seconds.toFixed(2)), log });
    } finally {
      await hold?.release();
      await own.close();
    }
  }
}
