import { rmSync } from "node:fs";
import { join } from "node:path";
import { type Bill, Meter, readBill } from "../agents/meter.ts";
import { entriesOf } from "../base/system/paths.ts";
import { leaseOf } from "../state/lane.ts";
import type { TaskState } from "../state/state.ts";

/** What each of a task's leases has cost on this machine, for as long as the ledger may not know. */
export class Bills {
  readonly #dir: string;

  constructor(cacheDir: string, task: string) {
    this.#dir = join(cacheDir, "bills", task);
  }

  open({ startedAt }: TaskState, lease: string): Meter {
    return new Meter(join(this.#dir, `${lease}.json`), startedAt, lease);
  }

  /** Those of attempts that were killed. Once the ledger has counted a bill, its file goes. */
  owed(task: TaskState): Bill[] {
    return entriesOf(this.#dir).flatMap((name) => {
      const file = join(this.#dir, name);
      const bill = name.endsWith(".json") ? readBill(file) : null;
      if (!bill) return [];
      if (bill.startedAt === task.startedAt && !task.billed.includes(bill.lease))
        return leaseOf(task, bill.lease) ? [] : bill;
      rmSync(file, { force: true });
      return [];
    });
  }
}
