import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join, relative } from "node:path";
import type { Agent, AgentJob, Answer } from "../../engine/agents/agent.ts";
import { chooseReviewer } from "../../engine/agents/choose.ts";
import type { AgentFiles } from "../../engine/agents/connect/connection.ts";
import { editableBy } from "../../engine/config/globs.ts";
import { Recovery } from "../../engine/job/recovery.ts";
import type { Ledger } from "../../engine/ledger/ledger.ts";
import { HISTORY_FILE, NOTEBOOK_FILE, NOTES_FOLDER } from "../../engine/records/refs.ts";
import { roundOf } from "../../engine/state/state.ts";
import { drive, type Session } from "../session/drive.ts";
import { differingPaths, workingEdits } from "./working-changes.ts";

class Later<Value> {
  resolve: (value: Value) => void = () => {};
  readonly promise = new Promise<Value>((resolve) => {
    this.resolve = resolve;
  });
}

/** A round done by the person's own agent. The ordinary loop runs it, with an Agent that waits for `submit`. */
export class HandRound {
  readonly #brief = new Later<string>();
  readonly #note = new Later<string>();
  readonly #cancel = new AbortController();
  readonly brief = this.#brief.promise;
  submitted = false;
  /** Where the files that the brief names are, once there is a brief. */
  files: { rounds: string; notes: string; notebook: string | undefined } | undefined;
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
    const agents = (files: AgentFiles) => ({
      proposer,
      reviewer: chooseReviewer(session.repo.host, { ...idle, files }, session.terminal),
    });
    // Saved work from another agent or an earlier claim is dropped, so that it is not judged in place of this
    // submission.
    new Recovery(ledger.remote.cacheDir, idle.id).agent(idle).clear();
    this.ended = drive({ ...session, signal }, ledger, "round", { agents, todo }).finally(onEnd);
    this.ended.catch(() => {});
  }

  submit(note: string): void {
    this.submitted = true;
    this.#note.resolve(note);
  }

  async cancel(): Promise<void> {
    this.#cancel.abort();
    await this.ended.catch(() => {});
  }

  async #work({ prompt, meter, checkout: scratch, notebook }: AgentJob, signal: AbortSignal): Promise<Answer> {
    const { repo } = this.session;
    const task = this.ledger.state;
    const { sha: atClaim } = await repo.head();
    const dirty = (await differingPaths(repo, atClaim)).tracked;
    signal.throwIfAborted();
    signal.addEventListener("abort", () => this.#note.resolve(""));
    const notes = join(scratch.workspace.dirs.checkout, NOTES_FOLDER);
    const own = join(repo.remote.url, relative(".git", NOTES_FOLDER));
    // The other notes stay away, since they are how the command line knows that it is inside a round.
    const links = Object.entries({ rounds: scratch.roundsDir, [HISTORY_FILE]: join(notes, HISTORY_FILE) });
    mkdirSync(own, { recursive: true });
    for (const [name, target] of links) {
      rmSync(join(own, name), { force: true });
      if (target) symlinkSync(target, join(own, name));
    }
    this.files = { rounds: join(own, "rounds"), notes, notebook: notebook && join(notebook, NOTEBOOK_FILE) };
    this.#brief.resolve(scratch.secrets.mask(prompt));
    const note = await meter.whileIdle(this.#note.promise).finally(() => {
      for (const [name] of links) rmSync(join(own, name), { force: true });
    });
    signal.throwIfAborted();

    // If the person has checked out the incumbent since, as claim_task suggests, their changes are taken relative to
    // it.
    const shared = await repo.git.text(["merge-base", task.branch.head, (await repo.head()).sha], {
      accept: [1],
    });
    const sha = shared === task.branch.head ? task.branch.head : atClaim;
    const editable = editableBy(scratch.settings.evaluation.edit);
    const { tracked, untracked } = await differingPaths(repo, sha);
    // Files outside `edit` are ignored if untracked or already changed at the claim. One changed since is included, so
    // that the round is rejected.
    const paths = [...tracked.filter((path) => editable(path) || !dirty.includes(path)), ...untracked.filter(editable)];
    scratch.apply(await workingEdits(repo, sha, paths, scratch.workspace.dirs.checkout));
    return { kind: "finished", note: scratch.secrets.mask(note), verified: false, transcript: "" };
  }
}
