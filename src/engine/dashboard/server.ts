import { createHash } from "node:crypto";
import { createServer, type IncomingMessage, type Server } from "node:http";
import { InputError, messageOf } from "../base/errors.ts";

export interface Reply {
  status?: number;
  type: string;
  body: string | Buffer;
  headers?: Record<string, string>;
}

/** A site whose name was pointed at 127.0.0.1 still sends that name. Any port will do, since a tunnel changes it. */
const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?$/i;

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  "cross-origin-opener-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-cache",
};

const refusal = (status: number, reason: string, headers = {}): Reply => ({
  status,
  type: "text/plain; charset=utf-8",
  body: `${reason}\n`,
  headers,
});

/** A server that only reads, and only for the browser of this machine. */
export function readOnlyServer(answer: (url: URL) => Promise<Reply>): Server {
  async function replyTo({ method, headers, url = "/" }: IncomingMessage): Promise<Reply> {
    if (!LOOPBACK_HOST.test(headers.host ?? ""))
      return refusal(403, "The dashboard answers only as localhost or 127.0.0.1. From elsewhere, use ssh -L.");
    if (method !== "GET" && method !== "HEAD") return refusal(405, "The dashboard only reads.", { allow: "GET, HEAD" });
    // Another site may link to the page, but not make us work or fetch.
    if (/^(cross|same)-site$/.test(String(headers["sec-fetch-site"])) && url !== "/")
      return refusal(403, "The dashboard does not answer other sites.");
    try {
      return await answer(new URL(`http://localhost${url.startsWith("/") ? url : `/${url}`}`));
    } catch (error) {
      return refusal(error instanceof InputError ? 404 : 500, messageOf(error));
    }
  }

  return createServer(async (request, response) => {
    const { status = 200, type, body, headers } = await replyTo(request);
    const etag = `"${createHash("sha256").update(body).digest("base64url")}"`;
    const isKnown = status === 200 && request.headers["if-none-match"] === etag;
    response.writeHead(isKnown ? 304 : status, { ...HEADERS, "content-type": type, etag, ...headers });
    response.end(isKnown ? undefined : body);
  });
}
