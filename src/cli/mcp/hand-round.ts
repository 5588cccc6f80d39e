import { type Agents, chooseReviewer } from "../../engine/agents/choose.ts";
import type { Answer, Job } from "../../engine/agents/drivers/driver.ts";
import type { Meter } from "../../engine/agents/meter.ts";
import { applyEdits } from "../../engine/checkout/edits.ts";
import { editableBy } from "../../engine/config/globs.ts";
import type { Ledger } from "../../engine/ledger/ledger.ts";
import { NO_USAGE } from "../../engine/records/spend.ts";
import { roundOf } from "../../engine/state/lane.ts";
import { Journal } from "../../engine/work/journal.ts";
import { drive, type Session } from "../session/drive.ts";
import { differingPaths, workingEdits } from "./working-changes.ts";

class Later<Value> {
  resolve: (value: Value) => void = () => {};
  readonly promise = new Promise<Value>((resolve) => {
    this.resolve = resolve;
  });
}

/** A round whose agent is the person's own. It is the ordinary loop, with a driver that waits to be told. */
export class HandRound {
  readonly #brief = new Later<string>();
  readonly #note = new Later<string>();
  readonly #cancel = new AbortController();
  #submitted = false;
  /** Settles when the round is recorded or given up. */
  readonly ended: Promise<unknown>;
  readonly number: number;

  constructor(
    private readonly session: Session,
    readonly ledger: Ledger,
    todo: number | null | undefined,
    onEnd: () => Promise<void>,
  ) {
    this.number = roundOf({ ...ledger.state, leases: [] });
    const signal = AbortSignal.any([session.signal, this.#cancel.signal]);
    const agents = (meter: Meter): Agents => {
      const settings = { ...ledger.state.settings.agent, mode: "headless" as const };
      const driver = { inProcess: true, run: (job: Job) => this.#work(job, meter, signal) };
      return {
        proposer: { name: "mcp", driver, settings, env: {}, loginFile: null },
        reviewer: chooseReviewer(session.checkout.host, ledger.state, session.terminal),
      };
    };
    // What another agent began, or an earlier claim finished, is not what this claim will submit.
    Journal.discard(ledger.remote.cacheDir, { ...ledger.state, leases: [] });
    this.ended = drive({ ...session, signal }, ledger, "round", { agents, todo }).finally(onEnd);
    this.ended.catch(() => {});
  }

  get brief(): Promise<string> {
    return this.#brief.promise;
  }

  get submitted(): boolean {
    return this.#submitted;
  }

  submit(note: string): void {
    this.#submitted = true;
    this.#note.resolve(note);
  }

  async cancel(): Promise<void> {
    this.#cancel.abort();
    await this.ended.catch(() => {});
  }

  async #work({ prompt, round: { bench, task }, noteUsage }: Job, meter: Meter, signal: AbortSignal): Promise<Answer> {
    const { checkout } = this.session;
    // The person's agent is paid for by the person, outside the task's budget.
    noteUsage(NO_USAGE);
    const { sha: atClaim } = await checkout.head();
    const dirty = (await differingPaths(checkout, atClaim)).tracked;
    this.#brief.resolve(prompt);
    signal.throwIfAborted();
    signal.addEventListener("abort", () => this.#note.resolve(""));
    const note = await meter.whileIdle(this.#note.promise);
    signal.throwIfAborted();

    // The person may have moved onto the incumbent since, as the claim suggests.
    const shared = await checkout.git.text(["merge-base", task.head, (await checkout.head()).sha], { accept: [1] });
    const sha = shared === task.head ? task.head : atClaim;
    const editable = editableBy(bench.settings.evaluation.edit);
    const { tracked, untracked } = await differingPaths(checkout, sha);
    // Files that were lying around are the person's business. A protected file changed since the claim rejects the round.
    const paths = [...tracked.filter((path) => editable(path) || !dirty.includes(path)), ...untracked.filter(editable)];
    const workspace = bench.workspace.dirs.checkout;
    applyEdits(workspace, await workingEdits(checkout, sha, paths, workspace));
    return { kind: "finished", note };
  }
}
