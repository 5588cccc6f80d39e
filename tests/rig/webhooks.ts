import { createHmac, randomBytes, randomUUID } from "node:crypto";
import { INSTALLATION_ID } from "./github/tokens.ts";
import type { Json } from "./http.ts";

const ANSWER_WITHIN_MS = 10_000;

export interface Delivery {
  id: string;
  event: string;
  payload: Json;
  /** The app's HTTP status, or why there is none. */
  outcome: number | "pending" | "dropped" | "unanswered";
}

/** The app's webhooks: signed, sent once, and not waited for. */
export class Webhooks {
  readonly secret = randomBytes(16).toString("hex");
  readonly deliveries: Delivery[] = [];
  url: string | undefined;
  dropping = false;

  send(event: string, payload: Json): void {
    const installed = { ...payload, installation: { id: INSTALLATION_ID } };
    void this.deliver({ id: randomUUID(), event, payload: installed, outcome: "pending" });
  }

  /** Also sends an earlier delivery again, under the same id. */
  async deliver(original: Delivery): Promise<Delivery> {
    const delivery: Delivery = { ...original, outcome: this.dropping ? "dropped" : "pending" };
    this.deliveries.push(delivery);
    if (this.dropping) return delivery;
    const body = JSON.stringify(delivery.payload);
    try {
      const response = await fetch(this.url ?? "", {
        method: "POST",
        body,
        signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
        headers: {
          connection: "close",
          "content-type": "application/json",
          "x-github-delivery": delivery.id,
          "x-github-event": delivery.event,
          "x-hub-signature-256": `sha256=${createHmac("sha256", this.secret).update(body).digest("hex")}`,
        },
      });
      await response.arrayBuffer();
      delivery.outcome = response.status;
    } catch {
      delivery.outcome = "unanswered";
    }
    return delivery;
  }

  get busy(): boolean {
    return this.deliveries.some(({ outcome }) => outcome === "pending");
  }
}
