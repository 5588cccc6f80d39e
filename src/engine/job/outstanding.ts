import { join } from "node:path";
import { z } from "zod";
import { DAY_MS } from "../base/duration.ts";
import type { Remote } from "../base/git/git.ts";
import { loadJson, pathsIn, remove, saveJson } from "../base/system/disk.ts";
import type { Context } from "../base/system/host.ts";
import { settingsSchema } from "../config/settings.ts";
import { type Handle, handleSchema } from "../evaluation/executor.ts";
import { cancelRun } from "../evaluation/executors/open.ts";
import { type Lease, leaseSchema } from "../records/lease.ts";
import { isRound } from "../search/next.ts";
import { isRecorded, type LaneState, leaseOf, type TaskState } from "../state/state.ts";
import { Recovery } from "./recovery.ts";

const RETRY_MS = 10 * 60_000;
/** By then the job has ended by itself. */
const FORGET_MS = 15 * DAY_MS;

const ticketSchema = z.object({
  handle: handleSchema,
  settings: settingsSchema,
  /** The lease that last followed it, and the position of that lease's steps. */
  lease: leaseSchema,
  position: z.string(),
  /** What it was last heard to be doing. */
  doing: z.string().optional(),
  /** When it could not be cancelled. */
  triedMs: z.number().optional(),
});
type Ticket = z.infer<typeof ticketSchema>;

/** A task's runs that go on elsewhere, whatever becomes of this machine's processes. */
export class Outstanding {
  readonly #dir: string;

  constructor(
    private readonly remote: Remote,
    task: string,
  ) {
    this.#dir = join(remote.cacheDir, "outstanding", task);
  }

  note(task: LaneState & { lease: Lease }, handle: Handle, doing?: string): void {
    const { position } = new Recovery(this.remote.cacheDir, task.id).steps(task);
    this.#save({ handle, settings: task.settings, lease: task.lease, position, doing });
  }

  forget({ id }: Handle): void {
    remove(join(this.#dir, `${id}.json`));
  }

  get tickets(): Ticket[] {
    return pathsIn(this.#dir, /\.json$/).flatMap((file) => loadJson(file, ticketSchema) ?? []);
  }

  /** Whether an earlier lease has left a run of this lane's round. */
  isFor({ lease: own }: LaneState): boolean {
    return this.tickets.some(({ lease }) => lease.id !== own?.id && lease.holder?.round === own?.holder?.round);
  }

  /** Cancels the runs that nothing follows, and that no later lease will. It never fails. */
  async cancelStrays({ host, observer }: Pick<Context, "host" | "observer">, task: TaskState): Promise<void> {
    const isDue = ({ triedMs = 0 }: Ticket) => Date.now() - triedMs > RETRY_MS || task.status !== "running";
    const strays = this.tickets.filter((ticket) => !this.#isWanted(task, ticket) && isDue(ticket));
    const cancel = async (ticket: Ticket): Promise<void> => {
      const { handle, settings, triedMs } = ticket;
      try {
        await cancelRun(host, this.remote, settings, handle);
        this.forget(handle);
      } catch {
        const where = handle.far?.host ?? "Slurm";
        if (triedMs === undefined)
          observer.notice(
            `A run that is no longer needed could not be cancelled on ${where}. It ends by its own time limit.`,
          );
        if (Date.now() - (handle.far?.sinceMs ?? 0) > FORGET_MS) this.forget(handle);
        else this.#save({ ...ticket, triedMs: Date.now() });
      }
    };
    await Promise.allSettled(strays.map(cancel));
  }

  #isWanted(task: TaskState, { lease, position }: Ticket): boolean {
    const { status, stop, search } = task;
    if (status === "done" || stop?.cause?.code === "interrupted") return false;
    if (leaseOf(task, lease.id)) return true;
    const { purpose = null, round = null } = lease.holder ?? {};
    if ((round !== null && isRecorded(task, round)) || (isRound(purpose) && (search.stopping || search.ending?.cause)))
      return false;
    return new Recovery(this.remote.cacheDir, task.id).steps({ ...task, lease }).position === position;
  }

  #save(ticket: Ticket): void {
    saveJson(join(this.#dir, `${ticket.handle.id}.json`), ticket);
  }
}
