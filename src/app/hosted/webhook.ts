import type { IncomingMessage } from "node:http";
import type { Probot } from "probot";
import { LIMITS } from "../../engine/base/limits.ts";
import { formatBytes } from "../../engine/base/text/text.ts";

export const WEBHOOK_PATH = "/api/github/webhooks";

export type Webhook = Parameters<Probot["receive"]>[0];
export type Received = { kind: "signed"; webhook: Webhook } | { kind: "refused"; status: number; reason: string };

const refused = (status: number, reason: string): Received => ({ kind: "refused", status, reason });

/** Probot's own middleware reads a body of any size, and logs the whole of one that it refuses. */
export async function readWebhook(probot: Probot, request: IncomingMessage): Promise<Received> {
  const { "x-github-delivery": id, "x-github-event": name, "x-hub-signature-256": signature } = request.headers;
  if (request.method !== "POST") return refused(405, "Webhooks are sent with POST.");
  if (!id || !name) return refused(400, "The headers X-GitHub-Delivery and X-GitHub-Event are required.");
  if (!signature) return refused(400, "There is no signature. Set a webhook secret on the app's settings page.");

  const text = await readBody(request);
  if (text === null) return refused(413, `The body is over ${formatBytes(LIMITS.webhookBytes)}.`);
  if (!text || !(await probot.webhooks.verify(text, String(signature)).catch(() => false)))
    return refused(400, "The signature does not match. The webhook secret must be the one on the app's settings page.");
  try {
    // GitHub signed this payload for this event name.
    return { kind: "signed", webhook: { id, name, payload: JSON.parse(text) } as Webhook };
  } catch {
    return refused(400, "The body is not JSON.");
  }
}

/** Anyone can send a body, and it is held until its signature is checked. What is too much is read and dropped. */
async function readBody(request: IncomingMessage): Promise<string | null> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= LIMITS.webhookBytes) chunks.push(chunk);
  }
  return bytes <= LIMITS.webhookBytes ? Buffer.concat(chunks).toString() : null;
}
