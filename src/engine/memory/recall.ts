import { messageOf } from "../base/errors.ts";
import type { Remote } from "../base/git/git.ts";
import { type Host, type Observer, readSkill } from "../base/system/host.ts";
import { byteLength, oneLine } from "../base/text/text.ts";
import type { Briefed } from "../brief/briefing.ts";
import type { BriefPart } from "../brief/pure/brief.ts";
import type { MemorySettings } from "../config/schema.ts";
import type { CapabilitySearch, MemoryUse } from "../records/memory.ts";
import { bestOf, startsPivot, type TaskState } from "../state/state.ts";
import { searchCapabilities } from "./capabilities.ts";
import { borrow } from "./elsewhere.ts";
import { notYetIn } from "./in-code.ts";
import { booksSchema, Draft, type Entry } from "./pure/entries/draft.ts";
import { MEMORY_BYTES, queryOf, recall, recallable } from "./pure/recall/recall.ts";
import { type AgentNote, readUse } from "./pure/recall/use.ts";
import { MemoryBranch } from "./store/branch.ts";

type Recalled = { parts: BriefPart[]; search?: CapabilitySearch | undefined };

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

/** Memory's part of a brief, opened by `method`. It writes nothing. */
export async function memoryPart({ checkout, task, intent, history }: Briefed, method: string, idea?: string | null) {
  const { memory } = task.settings;
  const { host, observer } = checkout.context;
  const query = queryOf(task, intent, history, idea ?? "");
  const known = memory.enabled ? await readRecallable(checkout.project.remote, memory, host, observer) : [];
  const open = await notYetIn(checkout.project, task.branch.head, known, query);
  const { text, given } = recall(open, query, MEMORY_BYTES - byteLength(method) - 2);
  const opening = `${method}\n\n`.trimStart();
  const items = given.map(({ id, end }) => ({ id, end: opening.length + end }));
  const part: BriefPart = { title: "Memory", body: opening + text, maxBytes: MEMORY_BYTES, items };
  return { part, given, query };
}

/** What a proposing agent is given: the memory, and a skill if no route fits or the task is stuck. */
export async function recallFor(subject: Briefed, idea: string | undefined): Promise<Recalled> {
  const { checkout, task, history } = subject;
  if (!task.settings.memory.enabled) return { parts: [] };
  const { part, given, query } = await memoryPart(subject, readSkill("capture-memory"), idea);
  const lacksRoute = task.progress.rounds === 0 && !given.some(({ kind }) => kind === "route");
  const trigger = lacksRoute ? "no route fits" : startsPivot(task) ? "stuck" : null;
  if (!trigger) return { parts: [part] };

  const tried = history.flatMap(({ memory }) => memory?.search?.chosen?.name ?? []);
  const found = await searchCapabilities(checkout.project, task, { trigger, query: query.text, tried });
  return { parts: found.part ? [part, found.part] : [part], search: found.search };
}

/** `trials` is the output of the agent's trial runs. */
type Answered = Omit<AgentNote, "logs"> & { trials?: string | undefined; search?: CapabilitySearch | undefined };

/** For the round's record. `given` are the entries that its brief held. */
export function useOf(task: TaskState, given: string[], { trials, search, ...said }: Answered): MemoryUse | undefined {
  if (!task.settings.memory.enabled) return undefined;
  const seen = [task.progress.lastFailure?.log, task.branch.incumbent?.failureLog, trials].map((log) => log ?? "");
  return { given, ...readUse(given, { ...said, logs: seen }), level: bestOf(task), search };
}
