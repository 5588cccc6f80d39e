import type { Effect } from "../core/decide.ts";
import { BlockedError, InputError, messageOf, type Obstacle } from "../core/errors.ts";
import { foldAll } from "../core/fold.ts";
import { type LedgerRecord, recordSchema } from "../core/records.ts";
import { pullBody, statusComment, stopNotice } from "../core/report/views.ts";
import type { TaskState } from "../core/state.ts";
import { REPORT_FILE } from "../ledger/layout.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { PushRefused } from "../ledger/remote.ts";
import { ensureCheck } from "./github/checks.ts";
import { isRefusal } from "./github/client.ts";
import { ensureComment } from "./github/comments.ts";
import { ensurePull, ensurePullBody, markReady, type Pull } from "./github/pulls.ts";
import type { Repository } from "./github/repository.ts";
import { repinFromDefaultBranch } from "./start.ts";

/** Gets the work of a fresh lease under way. */
export type Dispatch = (task: TaskState, lease: string) => Promise<void>;

/** Somebody else wrote to the ledger after we read it, so the decision is void. */
export class Outdated extends Error {}

/** Carries out one decision. What GitHub hands back is recorded with the next push, so a round costs few pushes. */
export class Applier {
  #receipts: LedgerRecord[] = [];
  #pullRefusal: string | null = null;
  #unrecorded: Obstacle | undefined;
  /** A view that cannot be written must not stop the loop, so these are raised at the end. */
  readonly #viewErrors: unknown[] = [];

  constructor(
    private readonly repository: Repository,
    private readonly ledger: Ledger,
    private pull: Pull | null,
    private readonly dispatch: Dispatch,
  ) {}

  async apply(effects: Effect[]): Promise<void> {
    for (const effect of effects) {
      if (this.#unrecorded && effect.kind !== "show") continue;
      // What stopped one would stop the rest, and each try counts against the rate limit.
      if (effect.kind === "post-check" && this.#viewErrors.length > 0) continue;
      try {
        await this.#apply(effect);
      } catch (error) {
        if (error instanceof Outdated) throw error;
        if (error instanceof BlockedError) await this.#block(error);
        else if (effect.kind === "record" || effect.kind === "repin") throw error;
        else this.#viewErrors.push(error);
      }
    }
    if (this.#viewErrors.length > 0) throw this.#viewErrors[0];
  }

  async #apply(effect: Effect): Promise<void> {
    const { repository, ledger } = this;
    const at = new Date().toISOString();
    switch (effect.kind) {
      case "open-pull":
        try {
          this.pull = await ensurePull(repository, ledger.state, pullBody(ledger.state, repository.webUrl));
          this.#receipts.push({ type: "pull-opened", at, number: this.pull.number, url: this.pull.url });
        } catch (error) {
          if (!isRefusal(error)) throw error;
          this.#pullRefusal = messageOf(error).replace(/ - https?:\S+$/, "");
        }
        return;
      case "post-check": {
        const { folder, title } = effect.check;
        const [report, stored] = await Promise.all(
          [REPORT_FILE, "record.json"].map((name) => ledger.commit.file(`${folder}/${name}`)),
        );
        const record = stored ? recordSchema.parse(JSON.parse(stored)) : null;
        const url = await ensureCheck(
          repository,
          effect.check,
          report ?? title,
          (record?.type === "round" && record.review?.findings) || [],
        );
        this.#receipts.push({ type: "check-posted", at, folder, url });
        return;
      }
      case "ready-pull":
        if (this.pull) await markReady(repository, this.pull);
        this.#receipts.push({ type: "pull-readied", at });
        return;
      case "record":
        return this.#record(effect.records);
      case "repin":
        try {
          return await repinFromDefaultBranch(repository, ledger, effect.fresh);
        } catch (error) {
          if (!(error instanceof InputError)) throw error;
          throw new BlockedError({
            reason: "The configuration cannot be used.",
            log: error.message,
            fix: "Correct it on the default branch.",
          });
        }
      case "dispatch":
        return ledger.state.lease?.id === effect.lease ? this.dispatch(ledger.state, effect.lease) : undefined;
      case "wait":
        // The sweep comes back to it.
        return;
      case "show":
        return this.#show(effect.unrecorded);
    }
  }

  async #record(records: LedgerRecord[]): Promise<void> {
    const all = [...this.#receipts, ...records];
    if (all.length > 0 && !(await this.ledger.append({ records: all }))) throw new Outdated();
    this.#receipts = [];
  }

  async #block(error: BlockedError): Promise<void> {
    const { obstacle } = error;
    if (error instanceof PushRefused) this.#unrecorded = obstacle;
    else
      await this.ledger.update(() => ({ records: [{ type: "blocked", at: new Date().toISOString(), ...obstacle }] }));
  }

  async #show(decided: Obstacle | undefined): Promise<void> {
    const { repository, ledger } = this;
    const unrecorded = decided ?? this.#unrecorded;
    if (!unrecorded) await this.#record([]);
    const stored = ledger.state;
    const task = foldAll(stored, [
      ...this.#receipts,
      ...(unrecorded ? [{ type: "blocked" as const, at: stored.startedAt, ...unrecorded }] : []),
    ]);
    const thread = { issue: Number(task.id), bot: task.bot };

    await ensureComment(repository, thread, "status", statusComment(task, repository.webUrl, this.#pullRefusal));
    if (this.pull) await ensurePullBody(repository, this.pull, pullBody(task, repository.webUrl));
    // A person who closed the task, or paused it, knows.
    const needsNotice =
      task.status === "blocked" || (task.status === "done" && !/(closed|merged)$/.test(task.stop?.reason ?? ""));
    if (!task.stop || !needsNotice) return;
    const since = new Date(Date.parse(task.stop.at) - 3_600_000).toISOString();
    await ensureComment(
      repository,
      thread,
      `stop-${unrecorded ? stored.records : task.stop.record}`,
      stopNotice(task),
      since,
    );
  }
}
