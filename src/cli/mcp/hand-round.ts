import type { Agent, AgentJob, Answer } from "../../engine/agents/agent.ts";
import { chooseReviewer } from "../../engine/agents/choose.ts";
import { editableBy } from "../../engine/config/globs.ts";
import { Recovery } from "../../engine/job/recovery.ts";
import type { Ledger } from "../../engine/ledger/ledger.ts";
import { roundOf } from "../../engine/state/state.ts";
import { drive, type Session } from "../session/drive.ts";
import { differingPaths, workingEdits } from "./working-changes.ts";

class Later<Value> {
  resolve: (value: Value) => void = () => {};
  readonly promise = new Promise<Value>((resolve) => {
    this.resolve = resolve;
  });
}

/** A round whose agent is the person's own. It is the ordinary loop, with an agent that waits to be told. */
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
    const idle = { ...ledger.state, lanes: { ...ledger.state.lanes, leases: [] } };
    this.number = roundOf(idle);
    const signal = AbortSignal.any([session.signal, this.#cancel.signal]);
    const proposer: Agent = {
      name: "mcp",
      settings: { ...idle.settings.agent, mode: "headless" },
      isOurs: false,
      needsVerifier: false,
      run: (job) => this.#work(job, signal),
    };
    const agents = () => ({ proposer, reviewer: chooseReviewer(session.checkout.host, idle, session.terminal) });
    // What another agent began, or finished for an earlier claim_task, is not what this one will submit.
    new Recovery(ledger.remote.cacheDir, idle.id).agent(idle).clear();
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

  async #work({ prompt, meter, checkout: scratch }: AgentJob, signal: AbortSignal): Promise<Answer> {
    const { checkout } = this.session;
    const task = this.ledger.state;
    const { sha: atClaim } = await checkout.head();
    const dirty = (await differingPaths(checkout, atClaim)).tracked;
    this.#brief.resolve(scratch.secrets.mask(prompt));
    signal.throwIfAborted();
    signal.addEventListener("abort", () => this.#note.resolve(""));
    const note = await meter.whileIdle(this.#note.promise);
    signal.throwIfAborted();

    // The person may have moved onto the incumbent since, as the claim suggests.
    const shared = await checkout.git.text(["merge-base", task.branch.head, (await checkout.head()).sha], {
      accept: [1],
    });
    const sha = shared === task.branch.head ? task.branch.head : atClaim;
    const editable = editableBy(scratch.settings.evaluation.edit);
    const { tracked, untracked } = await differingPaths(checkout, sha);
    // Files that were lying around are the person's business. A protected file changed since the claim rejects the round.
    const paths = [...tracked.filter((path) => editable(path) || !dirty.includes(path)), ...untracked.filter(editable)];
    scratch.apply(await workingEdits(checkout, sha, paths, scratch.workspace.dirs.checkout));
    return { kind: "finished", note: scratch.secrets.mask(note), verified: false, transcript: "" };
  }
}
