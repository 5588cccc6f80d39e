import type { Round } from "../agents/job.ts";
import { messageOf } from "../base/errors.ts";
import type { Remote } from "../base/git/remote.ts";
import type { Host, Observer } from "../base/system/host.ts";
import { readSkill } from "../base/system/skills.ts";
import { byteLength } from "../base/text/cut.ts";
import { oneLine } from "../base/text/inert.ts";
import type { BriefPart } from "../brief/pure/brief.ts";
import { driverOf } from "../config/agent.ts";
import type { MemorySettings } from "../config/memory.ts";
import type { CapabilitySearch, MemoryUse } from "../records/memory.ts";
import { startsPivot } from "../state/ladder.ts";
import type { TaskState } from "../state/state.ts";
import { bestOf } from "../state/values.ts";
import { searchCapabilities } from "./capabilities.ts";
import { borrow } from "./elsewhere.ts";
import { Draft } from "./pure/entries/draft.ts";
import { booksSchema, type Entry } from "./pure/entries/schema.ts";
import { MEMORY_BYTES, queryOf, recall, recallable } from "./pure/recall/recall.ts";
import { readUse } from "./pure/recall/use.ts";
import { MemoryBranch } from "./store/branch.ts";

export interface Recalled {
  parts: BriefPart[];
  entries: Entry[];
  search?: CapabilitySearch | undefined;
}

/** All that may be recalled. An unreadable memory gives a notice, and the round goes on. */
export async function readRecallable(
  remote: Remote,
  { also }: MemorySettings,
  host: Host,
  observer: Observer,
): Promise<Entry[]> {
  const at = new Date().toISOString();
  const orEmpty = (name: string, reading: Promise<Draft>) =>
    reading.catch((error: unknown) => {
      observer.notice(`Going on without ${name}. ${oneLine(messageOf(error), 400)}`);
      return new Draft([], booksSchema.parse({}), at);
    });
  const [own, others] = await Promise.all([
    orEmpty("the memory", new MemoryBranch(remote).read(at, { inbox: false })),
    Promise.all(
      also.map(async (name) => ({
        name,
        draft: await orEmpty(`the memory of ${name}`, borrow(name, remote, host, at)),
      })),
    ),
  ]);
  return recallable(own, others);
}

/** Memory's part of a brief, opened by `method`. It fetches one branch, and writes nothing. */
export async function memoryPart({ bench, task, intent, history }: Round, method: string, idea?: string | null) {
  const { memory } = task.settings;
  const { host, observer } = bench.around;
  const query = queryOf(task, intent, history, idea ?? "");
  const known = memory.enabled ? await readRecallable(bench.project.remote, memory, host, observer) : [];
  const { text, given } = recall(known, query, MEMORY_BYTES - byteLength(method) - 2);
  const opening = `${method}\n\n`.trimStart();
  const items = given.map(({ id, end }) => ({ id, end: opening.length + end }));
  const part: BriefPart = { title: "Memory", body: opening + text, maxBytes: MEMORY_BYTES, items };
  return { part, given, query };
}

/** What a proposing agent is given: the memory, and a skill if no route fits or the task is stuck. */
export async function recallFor(round: Round, idea: string | undefined): Promise<Recalled> {
  const { bench, task, history } = round;
  if (!task.settings.memory.enabled) return { parts: [], entries: [] };
  const { part, given, query } = await memoryPart(round, await readSkill("capture-memory"), idea);
  const lacksRoute = task.rounds === 0 && !given.some(({ kind }) => kind === "route");
  const trigger = lacksRoute ? "no route fits" : startsPivot(task) ? "stuck" : null;
  if (!trigger || driverOf(task.settings.agent) === "tune") return { parts: [part], entries: given };

  const tried = history.flatMap(({ memory }) => memory?.search?.chosen?.name ?? []);
  const found = await searchCapabilities(bench.project, task, { trigger, query: query.text, tried });
  return { parts: found.part ? [part, found.part] : [part], entries: given, search: found.search };
}

export interface Answered {
  note: string;
  idea: string;
  /** Given only for a kept round. */
  hypothesis: string | null;
  /** The entries of the brief that the agent really had, which after an interruption is an earlier one. */
  given: string[];
  /** The proposal's files. */
  logs: Record<string, string>;
}

/** For the round's record. */
export function useOf(
  task: TaskState,
  { search }: Recalled,
  { given, logs, ...said }: Answered,
): MemoryUse | undefined {
  if (!task.settings.memory.enabled) return undefined;
  const seen = [task.lastFailure?.log, task.incumbent?.failureLog, logs["trials.log"]].map((log) => log ?? "");
  return {
    given,
    ...readUse(given, { ...said, logs: seen }),
    level: bestOf(task),
    search,
  };
}
