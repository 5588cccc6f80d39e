import { existsSync } from "node:fs";
import { capitalized, oneLine, plural } from "../../engine/base/text/text.ts";
import { ArtifactStore } from "../../engine/evaluation/artifacts/store.ts";
import { Outstanding } from "../../engine/job/outstanding.ts";
import { type JournalEntry, journalEntry } from "../../engine/job/recovery.ts";
import { asItStands, logPath } from "../../engine/local/driver.ts";
import { lanesAtWork } from "../../engine/local/lanes.ts";
import { fateOf } from "../../engine/report/parts/changes.ts";
import { statusJson } from "../../engine/report/status.ts";
import { formatLevel, pinnedOf, roundOf } from "../../engine/state/state.ts";
import { mcpRegistrations } from "../mcp-hosts/index.ts";
import { EXIT, type Session, showSummary } from "../session/drive.ts";
import { ownBranchNotes } from "../session/own-branches.ts";

const SHOWN_ROUNDS = 30;

export interface StatusOptions {
  task?: string;
  json?: boolean;
}

/** The round in flight as its agent has it. Its keys are a public contract. */
export const hostJson = (round: JournalEntry | null) =>
  round && {
    driver: round.driver,
    mode: round.mode,
    state: round.state,
    thread: round.thread?.id ?? null,
    tokens: round.thread?.tokens ?? null,
  };

export async function status(session: Session, options: StatusOptions): Promise<number> {
  const { repo, terminal } = session;
  const { commit, remoteName } = await repo.findTask(options.task);
  const task = await asItStands(repo, await commit.state());
  const history = await commit.history(task.progress.rounds);
  const lane = { ...task, lease: task.lanes.leases.find(({ holder }) => holder?.round) };
  const host = hostJson(journalEntry(repo.remote.cacheDir, lane));
  const mcp = await mcpRegistrations(repo.dir, repo.host.env);
  const elsewhere = new Outstanding(repo.remote, task.id).tickets.flatMap(({ lease: { holder }, doing }) =>
    doing ? [{ work: holder?.purpose ?? null, round: holder?.round ?? null, doing }] : [],
  );
  if (options.json) {
    const filesAt = new ArtifactStore(repo.remote.cacheDir).resultFolder(task);
    process.stdout.write(
      `${JSON.stringify({ ...statusJson(task, history, filesAt), host, mcp, elsewhere }, null, 2)}\n`,
    );
    return EXIT.ok;
  }

  terminal.say(`Task ${task.id}: ${task.title}`);
  if (history.length > SHOWN_ROUNDS) terminal.say(`The last ${SHOWN_ROUNDS} rounds; --json lists all.`);
  for (const round of history.slice(-SHOWN_ROUNDS).sort((a, b) => a.number - b.number)) {
    const { number, verdict, metric, idea, valid } = round;
    const value = task.settings.evaluation.metric ? (metric === null ? "-" : formatLevel(task, metric)).padEnd(12) : "";
    terminal.say(`${String(number).padStart(5)}  ${fateOf(task, round).padEnd(12)}${value}${oneLine(idea, 90)}`);
    const reason = task.progress.recent.find((row) => row.number === number)?.reason;
    if (reason && !valid && verdict !== "kept") terminal.say(`       ${oneLine(reason, 420)}`);
  }
  await showSummary(session, task, remoteName);
  for (const { work, doing, left } of await lanesAtWork(task, remoteName === null ? repo : null))
    if (doing) terminal.say(`${capitalized(work)}: ${doing}${left && `, ${left}`}.`);
  if (existsSync(logPath(repo, task.id))) terminal.say(`The log of its detached runs: ${logPath(repo, task.id)}`);
  for (const note of await ownBranchNotes(repo, task.id)) terminal.notice(note);
  if (host)
    terminal.say(
      `The agent of round ${roundOf(lane)} (${host.driver}, ${host.mode}): ${host.state}${host.thread ? `, in thread ${host.thread}` : ""}.`,
    );
  for (const { host, name, where, state } of mcp)
    terminal.say(`MCP server "${name}" with ${host}, in ${where}: ${state === "ours" ? "registered" : state}.`);
  for (const [index, { text }] of pinnedOf(task).entries()) terminal.say(`Pinned ${index + 1}: ${oneLine(text, 200)}`);
  if (task.queue.todos.length > 0)
    terminal.say(`Queued: ${plural(task.queue.todos.length, "idea")}. See them with: loopwright plan`);
  if (remoteName !== null && task.status !== "done")
    terminal.say(`This is the task as it was last fetched. For news: git fetch ${remoteName}`);
  return EXIT.ok;
}
