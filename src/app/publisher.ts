// GitHub cannot create a comment or a check run "if absent", so a controller first takes the turn to create them, in
// the ledger. Once a repository has refused the pull request, later tries may be made without the turn. When it then
// allows them, two tries can race, and leave a second draft if a person closes the first within those seconds.

import type { Obstacle } from "../engine/base/errors.ts";
import { REPORT_FILE } from "../engine/ledger/layout.ts";
import type { Ledger } from "../engine/ledger/ledger.ts";
import type { LedgerRecord } from "../engine/records/records.ts";
import { withWorth } from "../engine/report/parts/credit.ts";
import type { MergeBar } from "../engine/report/parts/merge.ts";
import { pullBody, wantsHistory } from "../engine/report/pull.ts";
import { noticeText, statusComment, stopNotice } from "../engine/report/views.ts";
import { foldAll } from "../engine/state/fold.ts";
import { type Notice, type Publishing, TURN_MS, type UnpostedCheck } from "../engine/state/parts/publishing.ts";
import type { TaskState } from "../engine/state/state.ts";
import { createCheck, findCheckUrl } from "./github/checks.ts";
import { isRefusal, type Repository, refusalText, unlessRefused } from "./github/client.ts";
import { createComment, ensureComment, findComment, readComment, updateComment } from "./github/comments.ts";
import { react } from "./github/conversation.ts";
import type { Glance } from "./github/glance.ts";
import { readMergeBars } from "./github/merge.ts";
import { ensurePull, ensurePullBody, markDraft, markReady, type Pull } from "./github/pulls.ts";

/** Nothing is created later than this in a turn, since a request may wait five minutes for a rate limit. */
const CREATING_MS = TURN_MS * 0.3;
/** Allows for a runner's clock being ahead of GitHub's. */
const LOOK_BACK_MS = 3_600_000;

const lookBack = (at: string): string => new Date(Date.parse(at) - LOOK_BACK_MS).toISOString();

/** Writes a task's views on GitHub. Before it creates anything, it looks whether an earlier try did. */
export class Publisher {
  /** What GitHub has handed back, to be recorded with the next push. */
  receipts: LedgerRecord[] = [];
  /** The turn to create things on GitHub, if this decision took it. */
  turn: Publishing["turn"] = null;
  #pull: Pull | null;
  /** As read for the body, which is written before any notice. */
  #bars: MergeBar[] = [];
  #pullRefusal: string | null = null;
  /** GitHub neither gave nor refused the pull request, so it may exist. */
  #pullInDoubt = false;

  constructor(
    private readonly repository: Repository,
    private readonly ledger: Ledger,
    private readonly glance: Glance,
  ) {
    this.#pull = glance.pull;
  }

  async openPull(): Promise<void> {
    const { repository, ledger } = this;
    try {
      this.#pull = await ensurePull(repository, ledger.state, await this.#pullBody(ledger.state));
      this.receipts.push({ type: "pull-opened", at: now(), number: this.#pull.number, url: this.#pull.url });
    } catch (error) {
      this.#pullInDoubt = !isRefusal(error);
      if (this.#pullInDoubt) throw error;
      this.#pullRefusal = refusalText(error);
    }
  }

  async readyPull(): Promise<void> {
    if (this.#pull) await markReady(this.repository, this.#pull);
    this.receipts.push({ type: "pull-readied", at: now() });
  }

  async draftPull(): Promise<void> {
    if (this.#pull) await markDraft(this.repository, this.#pull);
    this.receipts.push({ type: "pull-drafted", at: now() });
  }

  async acknowledge(commands: Publishing["unacknowledged"]): Promise<void> {
    for (const { key, source, ok } of commands) {
      // GitHub refuses if the comment is gone or its thread is locked. The reply still shows.
      await unlessRefused(react(this.repository, source, ok));
      this.receipts.push({ type: "acknowledged", at: now(), key });
    }
  }

  async postCheck(check: UnpostedCheck): Promise<void> {
    const { repository, ledger } = this;
    const { folder, title } = check;
    if (!this.#mayCreate()) return;
    const { commit } = ledger;
    const [report, record] = await Promise.all([commit.file(`${folder}/${REPORT_FILE}`), commit.recordIn(folder)]);
    const findings = (record?.type === "round" && record.review?.findings) || [];
    // A keep's worth is revised in the ledger, and a check run would go on showing the first figure.
    const text = report === null ? title : withWorth(report, "");
    const url =
      (check.turns === 1 ? null : await findCheckUrl(repository, check)) ??
      (this.#mayCreate() && (await createCheck(repository, check, text, findings)));
    if (url) this.receipts.push({ type: "check-posted", at: now(), folder, url });
  }

  async postNotice(notice: Notice): Promise<void> {
    const { repository } = this;
    const task = this.#task();
    const text = noticeText(task, notice, repository.webUrl, this.#bars);
    const thread = { issue: notice.thread, bot: task.bot };
    if (text !== null && !(await findComment(repository, thread, notice.key, lookBack(notice.at)))) {
      if (!this.#mayCreate()) return;
      await unlessRefused(createComment(repository, notice.thread, notice.key, text));
    }
    this.receipts.push({ type: "notice-posted", at: now(), key: notice.key });
  }

  async show(): Promise<void> {
    const { repository } = this;
    const task = this.#task();
    const text = statusComment(task, repository.webUrl, this.#pullRefusal);
    const known = task.publishing.statusComment;
    const thread = { issue: Number(task.id), bot: task.bot };
    // If the known one has been deleted, a controller that died may have made its successor.
    const comment =
      this.glance.onIssue.items.find(({ id }) => id === known) ??
      (known === null ? null : await readComment(repository, known)) ??
      (this.turn && (await findComment(repository, thread, "status")));
    if (comment) await updateComment(repository, comment, "status", text);
    const id =
      comment?.id ?? (this.#mayCreate() ? await createComment(repository, thread.issue, "status", text) : null);
    // The comment stays unrecorded while the pull request is in doubt, so that the next decision takes a turn and retries.
    const withheld = known === null && this.#pullInDoubt;
    if (id !== known && !withheld) this.receipts.push({ type: "status-posted", at: now(), comment: id });
    if (this.#pull) await ensurePullBody(repository, this.#pull, await this.#pullBody(task));
  }

  /** Shows a block that could not be pushed. It works without a turn, since taking one needs a push too. */
  async showUnrecorded(obstacle: Obstacle): Promise<void> {
    const { repository, ledger } = this;
    const at = now();
    const task = foldAll(this.#task(), [{ type: "blocked", at, ...obstacle }]);
    const thread = { issue: Number(task.id), bot: task.bot };
    await ensureComment(repository, thread, "status", statusComment(task, repository.webUrl, this.#pullRefusal));
    if (this.#pull) await ensurePullBody(repository, this.#pull, await this.#pullBody(task));
    await ensureComment(
      repository,
      thread,
      `unrecorded-${ledger.state.records}`,
      stopNotice(task),
      lookBack(task.startedAt),
    );
  }

  async #pullBody(task: TaskState): Promise<string> {
    const { commit } = this.ledger;
    const history = wantsHistory(task) ? await commit.history(task.progress.rounds) : undefined;
    this.#bars = await readMergeBars(this.repository, task, this.#pull, () => this.ledger.branchTip());
    return pullBody(task, { site: this.repository.webUrl, ledger: commit.sha }, history, this.#bars);
  }

  #task(): TaskState {
    return foldAll(this.ledger.state, this.receipts);
  }

  #mayCreate(): boolean {
    return this.turn !== null && Date.now() - Date.parse(this.turn.at) < CREATING_MS;
  }
}

const now = (): string => new Date().toISOString();
