import type { Obstacle } from "../base/errors.ts";
import type { Cause } from "./reasons.ts";
import type { Fault } from "./records.ts";

/** How leased work ends without a result. */
export type Setback = (
  | { kind: "fault"; fault: Fault }
  | { kind: "blocked"; obstacle: Obstacle }
  | { kind: "finished"; cause: Cause }
) & { transcript?: string };

/** Ends the work under a lease, from however deep the setback was met. */
export class SetbackError extends Error {
  constructor(readonly setback: Setback) {
    super(
      setback.kind === "fault"
        ? `${setback.fault.reason} ${setback.fault.fix}`
        : `The work ended without a result (${setback.kind}).`,
    );
  }
}

/** Nobody's failure. The work is simply leased again. */
export const INTERRUPTED: Setback = {
  kind: "fault",
  fault: { kind: "interrupted", reason: "The work was interrupted.", fix: "" },
};

export const failedWith = (obstacle: Obstacle): Setback => ({ kind: "fault", fault: { kind: "failed", ...obstacle } });

/** The fault, if it is the work's own. Null for what would stop any work, such as an outage or a missing key. */
export const ownFault = (setback: Setback): Fault | null =>
  setback.kind === "fault" && setback.fault.kind === "failed" ? setback.fault : null;
