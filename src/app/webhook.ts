import type { IncomingMessage } from "node:http";
import type { Probot } from "probot";

export const WEBHOOK_PATH = "/api/github/webhooks";
/** Anyone can send a body, and it is held until its signature is checked. Our events are far smaller than this. */
const MOST_BYTES = 5 * 2 ** 20;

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
  if (text === null) return refused(413, `The body is larger than ${MOST_BYTES} bytes.`);
  if (!text || !(await probot.webhooks.verify(text, String(signature)).catch(() => false)))
    return refused(400, "The signature does not match. The webhook secret must be the one on the app's settings page.");
  try {
    // GitHub signed this payload for this event name.
    return { kind: "signed", webhook: { id, name, payload: JSON.parse(text) } as Webhook };
  } catch {
    return refused(400, "The body is not JSON.");
  }
}

/** What is too much is read and dropped, so that the sender still gets its answer. */
async function readBody(request: IncomingMessage): Promise<string | null> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= MOST_BYTES) chunks.push(chunk);
  }
  return bytes <= MOST_BYTES ? Buffer.concat(chunks).toString() : null;
}
