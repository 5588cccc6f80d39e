import { on } from "node:events";
import { BlockedError, InputError, messageOf, type Obstacle } from "../../engine/base/errors.ts";
import type { Observer } from "../../engine/base/system/host.ts";
import { Ledger } from "../../engine/ledger/ledger.ts";
import { type Done, Worker } from "../../engine/work/worker.ts";
import type { Session } from "./drive.ts";

export type LaneMessage =
  | { kind: "started"; work: string }
  | { kind: "phase"; name: string }
  | { kind: "notice"; text: string }
  | { kind: "output"; title: string; text: string }
  | { kind: "done"; done: Done }
  | { kind: "refused"; obstacle: Obstacle }
  | { kind: "failed"; message: string };

/** The child's side of a lane: works on each lease that the driver sends, until the driver is gone. */
export async function serveLane(open: () => Promise<Session>, task: string): Promise<void> {
  if (!process.send) throw new InputError('This command is for "loopwright run --lanes N", which starts it.');
  const orphaned = new AbortController();
  process.once("disconnect", () => orphaned.abort());
  const leases = on(process, "message", { signal: orphaned.signal });
  const send = (message: LaneMessage) => void process.send?.(message, () => {});
  const observer: Observer = {
    phase: (name) => send({ kind: "phase", name }),
    notice: (text) => send({ kind: "notice", text }),
    output: (title, text) => send({ kind: "output", title, text }),
  };

  const { repo, signal } = await open();
  const ledger = new Ledger(repo.remote, task);
  await ledger.refresh();
  const context = { host: repo.host, observer, signal: AbortSignal.any([signal, orphaned.signal]) };
  const worker = new Worker(ledger, context, null);
  const work = async (lease: string): Promise<LaneMessage> => {
    await ledger.refresh();
    return { kind: "done", done: await worker.work(lease, { onStart: (work) => send({ kind: "started", work }) }) };
  };
  try {
    for await (const [lease] of leases) send(await work(String(lease)).catch(failureOf));
  } catch (error) {
    if (!orphaned.signal.aborted) throw error;
  } finally {
    await worker.close();
  }
}

const failureOf = (error: unknown): LaneMessage =>
  error instanceof BlockedError
    ? { kind: "refused", obstacle: error.obstacle }
    : { kind: "failed", message: messageOf(error) };
