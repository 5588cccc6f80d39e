import { setTimeout as sleep } from "node:timers/promises";
import { Octokit } from "@octokit/rest";
import { z } from "zod";
import { InputError, messageOf } from "../../engine/base/errors.ts";
import { type Remote, remoteAt } from "../../engine/base/git/git.ts";
import type { Environment } from "../../engine/base/system/process.ts";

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

/** Null if GitHub says no. Any other failure is thrown. */
export const unlessRefused = <Value>(request: Promise<Value>): Promise<Value | null> =>
  request.catch((error: unknown) => (isRefusal(error) ? null : Promise.reject(error)));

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

/** Which GitHub, and what this process has to work with. */
export interface Site {
  apiUrl: string;
  serverUrl: string;
  cacheRoot: string;
  env: Environment;
  /** How long a read may wait for a rate limit or a server error to pass. */
  readPatienceMs?: number;
  /** Takes the place of the API's client and of the git remote. */
  connection?: Pick<Repository, "octokit" | "remote">;
}

/** Either address is enough, so that a token for an Enterprise Server is never sent to github.com. */
export function siteOf(env: Environment, cacheRoot: string): Site {
  const api = addressIn(env, "GITHUB_API_URL");
  const serverUrl =
    addressIn(env, "GITHUB_SERVER_URL") ??
    (api?.endsWith("/api/v3") ? api.slice(0, -"/api/v3".length) : api?.replace("://api.", "://")) ??
    "https://github.com";
  const isCloud = /^https:\/\/(github\.com|[\w-]+\.ghe\.com)$/.test(serverUrl);
  const apiUrl = api ?? (isCloud ? serverUrl.replace("://", "://api.") : `${serverUrl}/api/v3`);
  return { apiUrl, serverUrl, cacheRoot, env };
}

function addressIn(env: Environment, name: string): string | undefined {
  const text = env[name]?.trim();
  if (!text) return undefined;
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text))
    throw new InputError(`${name} is "${text}". Write a whole address, such as https://github.example.org.`);
  return new URL(text).href.replace(/\/+$/, "");
}

/** One repository, through one token. It is made anew for each event, so what it remembers cannot go stale. */
export class Repository {
  readonly octokit: Octokit;
  readonly name: { owner: string; repo: string };
  readonly webUrl: string;
  readonly remote: Remote;
  readonly #writers = new Map<string, boolean>();
  #defaultBranch: string | undefined;

  constructor(
    site: Site,
    fullName: string,
    token: string,
    /** The login of the hosted app, when that is who we are. */
    readonly bot: string | null,
  ) {
    const [owner = "", repo = ""] = fullName.split("/");
    this.name = { owner, repo };
    this.octokit = site.connection?.octokit ?? createClient(site.apiUrl, token, site.readPatienceMs);
    this.webUrl = `${site.serverUrl}/${fullName}`;
    this.remote = site.connection?.remote ?? remoteAt(`${this.webUrl}.git`, site.cacheRoot, site.env, token);
  }

  async defaultBranch(): Promise<string> {
    this.#defaultBranch ??= (await this.octokit.rest.repos.get(this.name)).data.default_branch;
    return this.#defaultBranch;
  }

  /** Only people with write access steer. `author_association` is no right, so GitHub is asked. */
  async isWriter(user: { login: string; type?: string | undefined } | null | undefined): Promise<boolean> {
    if (!user || user.type === "Bot") return false;
    const known = this.#writers.get(user.login);
    if (known !== undefined) return known;
    const reply = await unlessMissing(
      this.octokit.rest.repos.getCollaboratorPermissionLevel({ ...this.name, username: user.login }),
    );
    const writes = reply?.data.permission === "admin" || reply?.data.permission === "write";
    this.#writers.set(user.login, writes);
    return writes;
  }
}
