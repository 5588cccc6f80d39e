import { createHash } from "node:crypto";
import { createServer, type IncomingMessage, type Server } from "node:http";
import { InputError, messageOf } from "../base/errors.ts";
import { type DashboardSecret, SECRET_PARAMETER } from "./secret.ts";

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
  "cache-control": "private, no-cache",
};

const refusal = (status: number, reason: string, headers = {}): Reply => ({
  status,
  type: "text/plain; charset=utf-8",
  body: `${reason}\n`,
  headers,
});

const NO_SECRET =
  'The dashboard needs its secret, once for each browser. Open the whole address that "loopwright dashboard" printed, with its ?secret= part. Through a tunnel, change only the port.';

/** A server that only reads, and only for a browser of this machine that has been given `secret`. */
export function readOnlyServer(secret: DashboardSecret, answer: (url: URL) => Promise<Reply>): Server {
  async function replyTo({ method, headers, url: target = "/" }: IncomingMessage): Promise<Reply> {
    if (!LOOPBACK_HOST.test(headers.host ?? ""))
      return refusal(403, "The dashboard answers only as localhost or 127.0.0.1. From elsewhere, use ssh -L.");
    if (method !== "GET" && method !== "HEAD") return refusal(405, "The dashboard only reads.", { allow: "GET, HEAD" });
    try {
      const url = new URL(`http://localhost${target.startsWith("/") ? target : `/${target}`}`);
      const isPage = url.pathname === "/";
      // Another site may link to the page, but not make us work or fetch.
      if (/^(cross|same)-site$/.test(String(headers["sec-fetch-site"])) && !isPage)
        return refusal(403, "The dashboard does not answer other sites.");
      if (!secret.isAmong(headers.cookie) && !(isPage && secret.isIn(url))) return refusal(403, NO_SECRET);
      if (!isPage) return await answer(url);
      const cookie = { "set-cookie": secret.setCookie };
      // A browser carries the part after # over to the new address.
      if (url.searchParams.has(SECRET_PARAMETER))
        return { status: 303, type: "text/plain", body: "", headers: { ...cookie, location: "./" } };
      const page = await answer(url);
      return { ...page, headers: { ...page.headers, ...cookie } };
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
