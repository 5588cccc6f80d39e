import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";
import manifest from "../../../package.json" with { type: "json" };
import { InputError } from "../../engine/base/errors.ts";
import { linesIn } from "../../engine/brief/pure/note-lines.ts";
import { ArtifactStore } from "../../engine/evaluation/artifacts/store.ts";
import type { Ledger } from "../../engine/ledger/ledger.ts";
import { isDriven, takeDriverLock } from "../../engine/local/driver.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import { resultLine, spendLine, waitLine } from "../../engine/report/parts/progress.ts";
import { foldAll } from "../../engine/state/fold.ts";
import { shownTodo } from "../../engine/state/parts/queue.ts";
import { isTaken } from "../../engine/state/state.ts";
import { addHistoryTools, reply, SERVER_NAME } from "../../engine/work/tools/history-tools.ts";
import { addTodo } from "../commands/plan.ts";
import { decideLocally, type Session } from "../session/drive.ts";
import { Terminal } from "../session/terminal.ts";
import { HandRound } from "./hand-round.ts";

const INSTRUCTIONS = `Loopwright measures changes and keeps those that help. For each round: should_run, claim_task, edit the working tree as the brief says, then complete_task. Only its measurement counts.`;
/** The default is under a minute, since many clients give up on a call after that long. */
const waitSeconds = z
  .number()
  .min(0)
  .max(86_400)
  .default(45)
  .describe("How long to wait before answering that the work goes on");
const STILL_WORKING = Symbol();

/** `loopwright mcp`: lets a person's own agent take rounds of a task. It serves until its input ends. */
export async function serveMcp(outer: Session, wanted: string | undefined): Promise<void> {
  // Standard output belongs to the protocol.
  const artifacts = new ArtifactStore(outer.repo.remote.cacheDir);
  const session = { ...outer, terminal: new Terminal(process.stderr, { env: outer.repo.host.env, artifacts }) };
  const { repo } = session;
  const server = new McpServer({ name: SERVER_NAME, version: manifest.version }, { instructions: INSTRUCTIONS });
  let round: HandRound | null = null;
  const find = () => repo.findTask(round?.ledger.task ?? wanted);
  const within = <Value>(seconds: number, ...promises: Promise<Value>[]) =>
    Promise.race([...promises, sleep(seconds * 1000, STILL_WORKING, { ref: false })]);

  addHistoryTools(server, async () => {
    const { commit } = await find();
    return { task: await commit.state(), stored: commit };
  });

  server.registerTool(
    "should_run",
    { description: "Whether a round can be claimed now, and if not, why.", annotations: { readOnlyHint: true } },
    async () => {
      try {
        const ledger = await repo.openLedger(await find());
        const busy = round
          ? `Round ${round.number} is yours. Complete or release it.`
          : "Another process is running the task.";
        const reason = round || (await isDriven(repo, ledger.task)) ? busy : await whyNotRun(repo, ledger);
        return reply({
          run: reason === null,
          reason,
          task: ledger.task,
          result: resultLine(ledger.state),
          spent: spendLine(ledger.state),
        });
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        return reply({ run: false, reason: error.message });
      }
    },
  );

  server.registerTool(
    "add_todo",
    { description: "Queues an idea for a later round.", inputSchema: { text: z.string() } },
    async ({ text }) => reply({ added: await addTodo(repo, await repo.openLedger(await find()), text, "agent") }),
  );

  async function claim(todo: number | null | undefined): Promise<HandRound> {
    const ledger = await repo.openLedger(await find());
    const unlock = await takeDriverLock(repo, ledger.task);
    try {
      const reason = await whyNotRun(repo, ledger);
      if (reason) throw new InputError(reason);
      if (todo && !ledger.state.queue.todos.some(({ id }) => id === todo))
        throw new InputError(`The queue has no idea ${todo}. See list_todos.`);
      await ledger.update(({ status }) =>
        status === "paused" ? { records: [{ type: "resumed", at: new Date().toISOString(), by: "mcp" }] } : null,
      );
      return new HandRound(session, ledger, todo, unlock);
    } catch (error) {
      await unlock();
      throw error;
    }
  }

  server.registerTool(
    "claim_task",
    {
      description:
        "Claims the next round and returns its brief. The first claim waits for the baseline; call it again while it says preparing.",
      inputSchema: {
        todo_id: z
          .int()
          .nullish()
          .describe("A queued idea, or null for your own. The default is the first in the queue"),
        wait_seconds: waitSeconds,
      },
    },
    async ({ todo_id: todo, wait_seconds: seconds }) => {
      if (round?.submitted)
        throw new InputError(`Round ${round.number} is being evaluated. Call complete_task for its verdict.`);
      round ??= await claim(todo);
      const claimed = round;
      const brief = await within<unknown>(
        seconds,
        claimed.brief,
        claimed.ended.finally(() => forget(claimed)),
      );
      const task = claimed.ledger.state;
      if (brief === STILL_WORKING) return reply({ status: "preparing", round: claimed.number });
      if (typeof brief !== "string")
        throw new InputError([task.stop?.reason, task.stop?.log, task.stop?.fix].filter(Boolean).join("\n"));
      const where = `Work in ${repo.dir}, which is the person's own checkout and not the scratch copy that the brief speaks of, then give your note to complete_task. Your changes since HEAD are applied to the incumbent, ${task.branch.head}; to start from it exactly, run: git checkout --detach ${task.branch.head}`;
      const files =
        "`rounds` has the earlier rounds' folders, `notes` the brief's other files, and `notebook` is what the brief calls $LOOPWRIGHT_NOTEBOOK.";
      return reply({
        status: "claimed",
        round: claimed.number,
        todo: task.queue.todos.map(shownTodo).find(({ id }) => isTaken(task, id)) ?? null,
        where: `${where}\n${files}`,
        ...claimed.files,
        brief,
      });
    },
  );

  /**
   * A submitted round is remembered until complete_task has reported its verdict. Any other is forgotten when it ends.
   */
  function forget(ended: HandRound): void {
    if (round === ended && !ended.submitted) round = null;
  }

  server.registerTool(
    "complete_task",
    {
      description:
        "Submits the working tree's changes to the harness's evaluation, and returns the verdict. Call it again while it says evaluating. The working tree is not changed.",
      inputSchema: {
        note: z.string().default("").describe("Its first line states the idea"),
        wait_seconds: waitSeconds,
      },
    },
    async ({ note, wait_seconds: seconds }) => {
      const claimed = round;
      if (!claimed) throw new InputError("No round is claimed. Call claim_task first.");
      const { sweep } = linesIn(note);
      if (sweep && "problem" in sweep)
        throw new InputError(`Nothing was submitted, since the note's "Sweep:" line cannot be used. ${sweep.problem}`);
      claimed.submit(repo.mask(note, claimed.ledger.state.settings));
      const outcome = await within(seconds, claimed.ended).catch((error: unknown) => {
        round = null;
        throw error;
      });
      if (outcome === STILL_WORKING) return reply({ status: "evaluating", round: claimed.number });
      round = null;
      const task = claimed.ledger.state;
      const row = task.progress.recent.find(({ number }) => number === claimed.number);
      if (!row) throw new InputError(`The round was not recorded. ${task.stop?.reason ?? ""} ${task.stop?.fix ?? ""}`);
      const { verdict, metric, commit, reason } = row;
      const log = task.progress.lastFailure?.round === row.number ? task.progress.lastFailure.log : null;
      return reply({
        status: "recorded",
        round: row.number,
        verdict,
        metric,
        commit,
        reason,
        log,
        result: resultLine(task),
      });
    },
  );

  server.registerTool(
    "release_task",
    { description: "Gives up the claimed round. It is not spent, and its idea stays queued." },
    async () => {
      const claimed = round;
      await claimed?.cancel();
      round = null;
      return reply({ released: claimed !== null });
    },
  );

  await server.connect(new StdioServerTransport());
  await once(process.stdin, "end", { signal: session.signal }).catch(() => {});
  // The cast is needed because TypeScript does not see that the tools' callbacks assign `round`.
  await (round as HandRound | null)?.cancel();
  await server.close();
}

/**
 * Why no round can start, or null if one can. A paused task counts as resumed. Call it only while no process drives the
 * task.
 */
async function whyNotRun(repo: LocalRepository, ledger: Ledger): Promise<string | null> {
  const now = new Date().toISOString();
  const stored = ledger.state;
  if (stored.issue !== null)
    return `Task ${stored.id} belongs to an issue, and its rounds run on the repository's runners. You can queue ideas for it.`;
  const task = stored.status === "paused" ? foldAll(stored, [{ type: "resumed", at: now, by: "mcp" }]) : stored;
  const { effects, after } = await decideLocally(repo, ledger, task);
  if (effects.some(({ kind }) => kind === "dispatch")) return null;
  return waitLine(after) || `The task is ${after.status}: ${after.stop?.reason} ${after.stop?.fix ?? ""}`.trim();
}
