import { setTimeout as sleep } from "node:timers/promises";
import { Octokit } from "@octokit/rest";
import { z } from "zod";
import { messageOf } from "../../engine/base/errors.ts";

const SERVER_ERROR_DELAYS_MS = [1000, 4000];
const DEFAULT_LIMIT_WAIT_MS = 60_000;
/** A longer rate limit is left to the next poll, so that no runner stands idle. */
export const MOST_LIMIT_WAIT_MS = 5 * 60_000;
export const REQUEST_TIMEOUT_MS = 60_000;

const errorSchema = z.object({
  status: z.number(),
  message: z.string(),
  response: z.object({ headers: z.record(z.string(), z.unknown()) }).optional(),
});

export const statusOf = (error: unknown): number | undefined => errorSchema.safeParse(error).data?.status;

/** Whether GitHub said no, as opposed to "not now". */
export const isRefusal = (error: unknown): boolean =>
  [403, 404, 422].includes(statusOf(error) ?? 0) && limitWaitMs(error) === null;

/** GitHub's own words, without the link to its documentation. */
export const refusalText = (error: unknown): string => messageOf(error).replace(/ - https?:\S+$/, "");

/** Null if GitHub says that the thing does not exist. Any other failure is thrown. */
export async function unlessMissing<Value>(request: Promise<Value>): Promise<Value | null> {
  try {
    return await request;
  } catch (error) {
    if (statusOf(error) === 404 || statusOf(error) === 410) return null;
    throw error;
  }
}

/** How long GitHub asks us to wait, if the error is a rate limit. */
export function limitWaitMs(error: unknown): number | null {
  const { status, message = "", response } = errorSchema.safeParse(error).data ?? {};
  if (status !== 403 && status !== 429) return null;
  const headers = response?.headers ?? {};
  if (headers["retry-after"]) return Number(headers["retry-after"]) * 1000;
  if (headers["x-ratelimit-remaining"] === "0")
    return Math.max(1000, Number(headers["x-ratelimit-reset"]) * 1000 - Date.now());
  return status === 429 || /rate limit/i.test(message) ? DEFAULT_LIMIT_WAIT_MS : null;
}

/**
 * A client that waits out short rate limits and repeats only what is safe to repeat. Probot's own client sends a
 * POST again after a server error, which would make a second comment or pull request. A read may be
 * given less patience than a write, which is in the middle of something.
 */
export function createClient(apiUrl: string, token: string, readPatienceMs = MOST_LIMIT_WAIT_MS): Octokit {
  const quiet = () => {};
  const octokit = new Octokit({
    auth: token,
    baseUrl: apiUrl,
    userAgent: "loopwright",
    log: { debug: quiet, info: quiet, warn: quiet, error: quiet },
  });
  octokit.hook.wrap("request", (request, options) =>
    sendPatiently(options, readPatienceMs, async () => {
      options.request = { ...options.request, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) };
      return request(options);
    }),
  );
  return octokit;
}

/** Calls `send` again after a short rate limit, and after a server error if that is safe. */
export async function sendPatiently<Reply>(
  { method, url }: { method: string; url: string },
  readPatienceMs: number,
  send: () => Promise<Reply>,
): Promise<Reply> {
  // A dispatch is safe to repeat, since a second job for the same lease exits at once.
  const repeatable = method !== "POST" || /\/(dispatches|graphql)$/.test(url);
  const delaysMs = repeatable ? [...SERVER_ERROR_DELAYS_MS] : [];
  const patienceMs = method === "GET" ? readPatienceMs : MOST_LIMIT_WAIT_MS;
  for (let waitedMs = 0; ; ) {
    try {
      return await send();
    } catch (error) {
      const waitMs = limitWaitMs(error) ?? ((statusOf(error) ?? 500) >= 500 ? delaysMs.shift() : undefined);
      waitedMs += Math.max(1000, waitMs ?? 0);
      if (waitMs === undefined || !(waitedMs <= patienceMs)) throw error;
      await sleep(waitMs);
    }
  }
}
