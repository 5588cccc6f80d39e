import type { LedgerRecord } from "../core/records.ts";
import { drive, EXIT, type Session, tryDriverLock } from "./drive.ts";
import { openLedger } from "./plan.ts";

/** Ends the search. Pruning and the claim are run by whoever drives the task, or here if nobody does. */
export async function stop(session: Session, wanted: string | undefined): Promise<number> {
  const { checkout, terminal } = session;
  const ledger = await openLedger(checkout, await checkout.findTask(wanted));
  const unlock = ledger.state.issue === null ? await tryDriverLock(checkout, ledger.task) : null;
  try {
    const at = new Date().toISOString();
    const stopping = await ledger.update(({ status }) => {
      const resumed: LedgerRecord[] = unlock && status !== "running" ? [{ type: "resumed", at, by: "stop" }] : [];
      return status === "done" ? null : { records: [...resumed, { type: "stopping", at, reason: "stopped by hand" }] };
    });
    if (stopping && unlock) return await drive(session, ledger, false);
    if (stopping) terminal.say(`Task ${ledger.task} will confirm its result and end, after the work in flight.`);
    else terminal.summary(ledger.state);
    return EXIT.ok;
  } finally {
    await unlock?.();
  }
}
