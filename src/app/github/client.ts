import { setTimeout as sleep } from "node:timers/promises";
import { Octokit } from "@octokit/rest";
import { z } from "zod";
import { InputError, messageOf, PassingFault } from "../../engine/base/errors.ts";
import { type Remote, remoteAt } from "../../engine/base/git/git.ts";
import type { Environment } from "../../engine/base/system/process.ts";
import { fetchFor } from "./proxy.ts";

const SERVER_ERROR_DELAYS_MS = [1000, 4000];
/** A lease whose dispatch is given up on waits for the poll, so that is tried for longer. */
const DISPATCH_DELAYS_MS = [...SERVER_ERROR_DELAYS_MS, 15_000, 40_000, 60_000];
const DEFAULT_LIMIT_WAIT_MS = 60_000;
const MOST_LIMIT_WAIT_MS = 5 * 60_000;
export const REQUEST_TIMEOUT_MS = 60_000;
/** The part of the hour's requests that is kept for starting rounds and hearing people. */
const RESERVE = 0.2;

/** How long a request may wait for a rate limit or a server error to pass. */
export interface Patience {
  readMs: number;
  writeMs: number;
}
export const PATIENT: Patience = { readMs: MOST_LIMIT_WAIT_MS, writeMs: MOST_LIMIT_WAIT_MS };

const errorSchema = z.object({
  status: z.number(),
  message: z.string(),
  response: z.object({ headers: z.record(z.string(), z.unknown()) }).optional(),
});

export const statusOf = (error: unknown): number | undefined => errorSchema.safeParse(error).data?.status;

/** Whether GitHub said no, as opposed to "not now". */
export const isRefusal = (error: unknown): boolean =>
  [403, 404, 422].includes(statusOf(error) ?? 0) && limitWaitMs(error) === null;

/** Whether trying again later is all that the error needs. The client gives a fault of the network the status 500. */
export const mayPass = (error: unknown): boolean =>
  error instanceof PassingFault || limitWaitMs(error) !== null || (statusOf(error) ?? 0) >= 500;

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

/** Undefined after a fault that may pass. Any other failure is thrown. */
export const unlessPassing = <Value>(request: Promise<Value>): Promise<Value | undefined> =>
  request.catch((error: unknown) => (mayPass(error) ? undefined : Promise.reject(error)));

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
 * POST again after a server error, which would make a second comment or pull request.
 */
export function createClient({ apiUrl, env, patience = PATIENT }: Site, token: string): Octokit {
  const quiet = () => {};
  const octokit = new Octokit({
    auth: token,
    baseUrl: apiUrl,
    userAgent: "loopwright",
    request: { fetch: fetchFor(apiUrl, env) },
    log: { debug: quiet, info: quiet, warn: quiet, error: quiet },
  });
  octokit.hook.wrap("request", (request, options) =>
    sendPatiently(options, patience, async () => {
      options.request = { ...options.request, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) };
      const response = await request(options);
      throwIfHiddenFault(response);
      return response;
    }),
  );
  return octokit;
}

const graphqlErrorsSchema = z.object({
  errors: z.array(z.object({ type: z.string().optional(), message: z.string() })),
});

/** GraphQL answers 200 when it is over its limit or has timed out. These get the status that they have in REST. */
function throwIfHiddenFault(response: { data: unknown }): void {
  for (const { type = "", message } of graphqlErrorsSchema.safeParse(response.data).data?.errors ?? []) {
    if (type.startsWith("RATE_LIMIT")) throw Object.assign(new Error(message), { status: 429, response });
    if (type === "SERVICE_UNAVAILABLE" || message.startsWith("Something went wrong"))
      throw Object.assign(new Error(message), { status: 502, response });
  }
}

/** Calls `send` again after a short rate limit, and after a server error if that is safe. */
export async function sendPatiently<Reply>(
  { method, url }: { method: string; url: string },
  { readMs, writeMs }: Patience,
  send: () => Promise<Reply>,
): Promise<Reply> {
  // Our few mutations only set a value, so they are treated as the queries are.
  const reads = method === "GET" || url.endsWith("/graphql");
  const repeatable = reads || method !== "POST";
  // A dispatch is safe to repeat, since a second job for the same lease exits at once.
  const delaysMs = [...(url.endsWith("/dispatches") ? DISPATCH_DELAYS_MS : repeatable ? SERVER_ERROR_DELAYS_MS : [])];
  const patienceMs = reads ? readMs : writeMs;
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
  patience?: Patience;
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
  /** Set by whatever request learns it first. */
  knownDefaultBranch: string | undefined;
  #isNearLimit = false;

  constructor(
    site: Site,
    fullName: string,
    token: string,
    /** The login of the hosted app, when that is who we are. */
    readonly bot: string | null,
  ) {
    const [owner = "", repo = ""] = fullName.split("/");
    this.name = { owner, repo };
    this.octokit = site.connection?.octokit ?? createClient(site, token);
    this.octokit.hook.after("request", ({ headers }) => {
      if (headers["x-ratelimit-resource"] === "core")
        this.#isNearLimit = Number(headers["x-ratelimit-remaining"]) < RESERVE * Number(headers["x-ratelimit-limit"]);
    });
    this.webUrl = `${site.serverUrl}/${fullName}`;
    this.remote = site.connection?.remote ?? remoteAt(`${this.webUrl}.git`, site.cacheRoot, site.env, token);
  }

  async defaultBranch(): Promise<string> {
    this.knownDefaultBranch ??= (await this.octokit.rest.repos.get(this.name)).data.default_branch;
    return this.knownDefaultBranch;
  }

  /** Whether the last reply said that little is left of the hour's requests. All jobs of a repository share them. */
  get isNearLimit(): boolean {
    return this.#isNearLimit;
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
