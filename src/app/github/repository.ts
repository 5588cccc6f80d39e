import type { Octokit } from "@octokit/rest";
import { InputError } from "../../engine/base/errors.ts";
import { type Remote, remoteAt } from "../../engine/base/git/remote.ts";
import type { Environment } from "../../engine/base/system/process.ts";
import { createClient, unlessMissing } from "./client.ts";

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
